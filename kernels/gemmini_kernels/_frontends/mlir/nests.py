"""A linalg operation as loops, an access for each operand, and a body; and how the host runs it."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, nan, prod

from xdsl.ir import affine

import gemmini_compiler as gc
from gemmini_compiler import _ir as ir
from gemmini_compiler._ir import INDEX, ZERO, Binary, Const, Expr, Load, Var, substitute
from gemmini_kernels._frontends.mlir.scalars import BINARY, stored
from gemmini_kernels._frontends.mlir.syntax import MOST_DIMENSIONS
from gemmini_kernels._frontends.mlir.tensors import Data, Read, Splat, is_zero, on_host, spread
from gemmini_kernels._frontends.scalars import is_number
from gemmini_kernels._graph.network import Network, Value
from gemmini_sim import GemminiError

REDUCTIONS: dict[str, Callable[[Expr, Sequence[Var]], Expr]] = {
    **dict.fromkeys(("arith.addi", "arith.addf"), gc.sum),
    **{f"arith.max{kind}": gc.max for kind in ("si", "f", "imumf", "numf")},
    **{f"arith.min{kind}": lambda v, k: -gc.max(-v, k) for kind in ("f", "imumf", "numf")},
    "arith.minsi": lambda value, axes: -1 - gc.max(-1 - value, axes),
}
_IN_PLACE_OF_NAN = {"arith.maxnumf": -inf, "arith.minnumf": inf}
"""These reductions skip a NaN, unless every term is NaN."""
_AFFINE: dict[affine.AffineBinaryOpKind, Callable[..., Expr]] = {
    affine.AffineBinaryOpKind.Add: operator.add,
    affine.AffineBinaryOpKind.Mul: operator.mul,
    affine.AffineBinaryOpKind.Mod: operator.mod,
    affine.AffineBinaryOpKind.FloorDiv: operator.floordiv,
    affine.AffineBinaryOpKind.CeilDiv: lambda a, b: ir.ceil_div(a, b.value),
}


@dataclass(frozen=True)
class Access:
    data: Data
    at: tuple[Expr, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape


@dataclass(frozen=True)
class Nest:
    """The loops for one result. Each iteration's `term` is stored, or reduced into `out`."""

    loops: tuple[Var, ...]
    reads: tuple[Access, ...]
    out: Access
    term: Callable[[Sequence[Expr], Sequence[Expr]], Expr]
    """Takes an element of each of `reads`, and the loops' indices."""
    combine: str | None = None
    """One of `REDUCTIONS`."""

    @property
    def steps(self) -> int:
        return prod(loop.extent for loop in self.loops)

    def sample(self) -> tuple[Expr, dict[Expr, Access]]:
        """The term over placeholder loads, and the access that each load stands for."""
        loads = {gc.placeholder((1,), each.data.dtype)[0]: each for each in self.reads}
        return self.term(list(loads), self.loops), loads


def accesses(
    operands: Sequence[Data], maps: object, reduces: Sequence[bool]
) -> tuple[tuple[Var, ...], list[Access]]:
    """The loops, with extents from the operands' shapes, and each operand's access."""
    if not (isinstance(maps, list) and all(isinstance(m, affine.AffineMap) for m in maps)):
        raise GemminiError("it needs `indexing_maps`, as a list of affine maps")
    if len(maps) != len(operands):
        raise GemminiError(f"it has {len(operands)} operands and {len(maps)} indexing maps")
    if len(reduces) > MOST_DIMENSIONS:
        raise GemminiError(f"it has {len(reduces)} loops; the limit is {MOST_DIMENSIONS}")
    extents: dict[int, int] = {}
    for n, (data, each) in enumerate(zip(operands, maps, strict=True)):
        if (each.num_dims, len(each.results)) != (len(reduces), len(data.shape)):
            raise GemminiError(
                f"operand {n} has shape {data.shape}, which does not suit {each} "
                f"in {len(reduces)} loops"
            )
        for index, size in zip(each.results, data.shape, strict=True):
            if not isinstance(index, affine.AffineDimExpr):
                continue
            if (known := extents.setdefault(index.position, size)) != size:
                raise GemminiError(
                    f"operand {n} has shape {data.shape}, with {size} where "
                    f"an earlier one has {known}"
                )
    if len(extents) < len(reduces):
        raise GemminiError("its operands do not give the extent of every loop")
    loops = tuple(Var(f"d{n}", extents[n], each) for n, each in enumerate(reduces))
    found = [
        Access(data, tuple(_index(index, loops) for index in each.results))
        for data, each in zip(operands, maps, strict=True)
    ]
    for n, access in enumerate(found):
        for (low, high), size in zip(map(ir.bounds, access.at), access.shape, strict=True):
            if low < 0 or high >= size:
                reach = low if low < 0 else high
                raise GemminiError(
                    f"operand {n} has shape {access.shape}; an index reaches {reach}"
                )
    return loops, found


def _index(index: affine.AffineExpr, loops: Sequence[Var]) -> Expr:
    match index:
        case affine.AffineDimExpr():
            return loops[index.position]
        case affine.AffineConstantExpr():
            return Const(index.value)
        case affine.AffineBinaryOpExpr():
            left, right = _index(index.lhs, loops), _index(index.rhs, loops)
            if isinstance(right, Const) or index.kind == affine.AffineBinaryOpKind.Add:
                return _AFFINE[index.kind](left, right)
    raise GemminiError(f"the index {index} is not supported")


def check(nest: Nest) -> None:
    """Refuse a nest whose term does not suit its result, or that does not fill that result."""
    dtype = stored(nest.sample()[0]).dtype
    if dtype != nest.out.data.dtype:
        raise GemminiError(f"it computes {dtype}, and its result holds {nest.out.data.dtype}")
    sized = zip(nest.out.at, nest.out.shape, strict=True)
    written = [index for index, size in sized if size > 1]
    parallel = [loop for loop in nest.loops if not loop.reduces and loop.extent > 1]
    if len(written) != len(parallel) or set(written) != set(parallel):
        raise GemminiError("the map of its result must be a permutation of the parallel loops")


def as_view(nest: Nest) -> Data | None:
    """The result of a nest that only fills, transposes or broadcasts."""
    term, loads = nest.sample()
    if nest.combine or not isinstance(term, Load):
        return None
    data, at, out = loads[term].data, loads[term].at, nest.out
    if isinstance(data, Value):
        kept = [n for n, size in enumerate(data.shape) if size > 1]
        data, at = data.reshape([data.shape[n] for n in kept]), tuple(at[n] for n in kept)
    if isinstance(data, Splat):
        return spread(data, (), out.shape)
    if len(set(at)) == len(at) and all(isinstance(i, Var) and i in out.at for i in at):
        return spread(data, [out.at.index(index) for index in at], out.shape)
    return None


def multiplies(nest: Nest) -> bool:
    """Whether each iteration is a multiply-accumulate."""
    term = nest.sample()[0]
    adds = nest.combine in ("arith.addi", "arith.addf")
    return adds and isinstance(term, Binary) and term.op == "*" and term.dtype != INDEX


def run_on_host(network: Network, nest: Nest) -> Value:
    axes = [loop for loop in nest.loops if loop.reduces]

    def term(read: Read, at: Sequence[Expr]) -> Expr:
        place = {loop: ZERO for loop in nest.loops if not loop.reduces}
        place |= {i: new for i, new in zip(nest.out.at, at, strict=True) if i in place}  # type: ignore[misc]
        elements = [read(each.data, substitute(each.at, place)) for each in nest.reads]
        return stored(nest.term(elements, substitute(nest.loops, place)))

    def has_number(read: Read, at: Sequence[Expr]) -> Expr:
        return gc.max(stored(is_number(term(read, at))), axes)

    shape, combine = nest.out.shape, nest.combine
    if combine is None:
        return on_host(network, shape, term)
    numbers = on_host(network, shape, has_number) if combine in _IN_PLACE_OF_NAN else None

    def element(read: Read, at: Sequence[Expr]) -> Expr:
        reduce, value = REDUCTIONS[combine], term(read, at)
        if numbers is not None:
            value = gc.select(is_number(value), value, _IN_PLACE_OF_NAN[combine])
            value = gc.select(read(numbers, at) > 0, value, nan)
        total = reduce(value, axes)
        if reduce is gc.sum and is_zero(nest.out.data):
            return total
        return BINARY[combine](read(nest.out.data, at), total)

    return on_host(network, shape, element, nest.steps if multiplies(nest) else 0)
