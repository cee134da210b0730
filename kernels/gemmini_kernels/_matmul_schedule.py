"""The matmul as a tensor expression, and its schedule."""

from dataclasses import dataclass

import gemmini_compiler as gc
from gemmini_compiler._ir.expressions import Expr, Var
from gemmini_compiler._language.schedule import Schedule
from gemmini_compiler._language.tensors import Tensor
from gemmini_sim import Config


@dataclass(frozen=True, kw_only=True)
class Matmul:
    """C[m, n] = A[m, k] B[k, n], with what the store path does to it."""

    m: int
    n: int
    k: int
    bias_shape: tuple[int, ...] | None = None
    scale: float = 1.0
    relu: bool = False
    dtype: str = "int8"


@dataclass(frozen=True)
class Placement:
    """The loop at which an operand is loaded, and the number of places that it rotates through."""

    loop: str
    buffers: int


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """The sizes are in blocks of DIM."""

    height: int
    width: int
    depth: int
    a: Placement
    b: Placement
    sum_buffers: int


def choose_tiling(problem: Matmul, config: Config) -> Tiling:
    """A tiling that fits any build. One operand stays where it can; the other streams past it."""
    dim = config.dim
    m, n, k = (-(-size // dim) for size in (problem.m, problem.n, problem.k))
    wide = max(config.dma_max_bytes // dim, 1)
    blocks = config.scratchpad_rows // dim
    b_room = max(blocks // 4, 1)
    a_room = max(blocks - b_room, 1)

    # While one half of the accumulator is stored, the array fills the other.
    sum_buffers = min(config.accumulator_rows // dim, 2)
    area = min(config.accumulator_rows // dim // sum_buffers, b_room)
    width = min(n, wide, area)
    tallest = area // width
    if n > width and a_room // k >= max(tallest // 2, 1):
        # A shorter tile is worth it if whole rows of A can then stay for all the columns.
        tallest = min(tallest, a_room // k)
    height = _even_share(m, tallest)
    width = min(n, max(area // height // wide * wide, width))
    # A batch of loads that fits in the reservation station does not hold up the products behind it.
    batch = max(config.load_station_entries // -(-width // wide) // wide, 1) * wide
    depth = min(k, batch, max(b_room // 2 // width, 1), a_room // height)

    if n > width and height * k <= a_room:
        a = Placement("rows", 2 if 2 * height * k <= blocks // 2 else 1)
    else:
        a = Placement("depth", min(a_room // (height * depth), 4))
    if m > 2 * height and k * n <= b_room:
        b = Placement("all", 1)
    elif height > 1:
        b = Placement("depth", min(b_room // (depth * width), 2))
    else:
        # With one block of rows the loads are all the work, so many stay in flight.
        b = Placement("block", min(b_room // width, 8))
    return Tiling(height=height, width=width, depth=depth, a=a, b=b, sum_buffers=sum_buffers)


def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most`, so that the last is no sliver."""
    return -(-total // -(-total // most))


def define(problem: Matmul) -> list[Tensor]:
    """A, B, the bias if there is one, and C."""
    a = gc.placeholder((problem.m, problem.k), "int8", "A")
    b = gc.placeholder((problem.k, problem.n), "int8", "B")
    bias = [gc.placeholder(problem.bias_shape, "int32", "bias")] if problem.bias_shape else []
    k = gc.reduce_axis(problem.k, "k")

    def element(y: Var, x: Var) -> Expr:
        total = gc.sum(a[y, k].astype("int32") * b[k, x].astype("int32"), k)
        for addend in bias:
            total += addend[y, x] if len(addend.shape) == 2 else addend[x]
        if problem.dtype == "int32":
            return total
        return gc.requantize(gc.maximum(total, 0) if problem.relu else total, problem.scale)

    return [a, b, *bias, gc.compute((problem.m, problem.n), element, "C")]


def schedule(tensors: list[Tensor], tiling: Tiling, dim: int) -> Schedule:
    a, b, *_, c = tensors
    s = gc.create_schedule(c)
    y, x, k = s[c].axes
    yo, yi = s[c].split(y, tiling.height * dim)
    xo, xi = s[c].split(x, tiling.width * dim)
    ko, ki = s[c].split(k, tiling.depth * dim)
    yio, yii = s[c].split(yi, dim)
    xio, xii = s[c].split(xi, dim)
    kio, kii = s[c].split(ki, dim)
    # With the rows innermost, the array keeps each block of weights for a whole column of A.
    s[c].reorder(yo, xo, ko, kio, xio, yio, yii, xii, kii)
    loops = {"depth": ko, "block": kio, "rows": yo}
    if tiling.b.loop == "all":
        loops["all"], loops["rows"] = s[c].split(yo, yo.extent)
    s[c].accumulate(xo, buffers=tiling.sum_buffers)
    s[c].stage(a, loops[tiling.a.loop], buffers=tiling.a.buffers)
    s[c].stage(b, loops[tiling.b.loop], buffers=tiling.b.buffers)
    if tiling.sum_buffers > 1 and yo.extent * xo.extent > 1:
        s[c].pipeline(xio)
    s[c].tensorize(yii)
    return s
