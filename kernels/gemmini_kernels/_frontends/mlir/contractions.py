"""Matmuls, convolutions and pools, recognised by their accesses and not by their names."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from gemmini_compiler import _ir as ir
from gemmini_compiler._ir import Expr, Var
from gemmini_kernels._frontends.mlir.nests import Access, Nest, parts
from gemmini_kernels._graph import ir as g

_EXACT_DEPTH = 1 << 17
"""Fewer int8 products than this cannot overflow an int32."""


@dataclass(frozen=True)
class _Slide:
    """An index that is `stride * place + dilation * tap`."""

    index: Expr
    place: Var
    tap: Var
    stride: int
    dilation: int


@dataclass(frozen=True)
class _Factor:
    """A part of the body that depends on one operand's element."""

    term: g.Node
    slot: g.Node
    access: Access

    @property
    def loops(self) -> set[Var]:
        return set(ir.find(self.access.at, Var))

    def sizes(self, indices: Sequence[Expr]) -> g.Shape:
        return tuple(self.access.shape[self.access.at.index(each)] for each in indices)

    def over(self, *groups: Sequence[Expr]) -> g.Node:
        """Its value for the whole operand, with an axis for each group of indices."""
        axes = [self.access.at.index(index) for group in groups for index in group]
        shape = [prod(self.sizes(group)) for group in groups]
        arranged = g.reshaped(g.transposed(self.access.data, axes), shape)
        return Nest.bound(self.term, {self.slot: arranged})


def _factor(nest: Nest, term: g.Node) -> _Factor | None:
    slots = [each for each in parts(term) if each in nest.reads]
    return _Factor(term, slots[0], nest.reads[slots[0]]) if len(slots) == 1 else None


def _slide(index: Expr) -> _Slide | None:
    terms, offset = ir.linear(index)
    loops = sorted((term for term in terms if isinstance(term, Var)), key=lambda v: v.reduces)
    if offset or len(terms) != 2 or [loop.reduces for loop in loops] != [False, True]:
        return None
    steps = [terms[loop] for loop in loops]
    return _Slide(index, loops[0], loops[1], *steps) if min(steps) > 0 else None


def _window(image: _Factor, slides: Sequence[_Slide]) -> g.Slide:
    size, stride, dilation = zip(
        *((s.tap.extent, s.stride, s.dilation) for s in slides), strict=True
    )
    none = (0,) * len(slides)
    return g.Slide(image.sizes([s.index for s in slides]), size, stride, dilation, none, none)


def _are_permutations(*pairs: tuple[Sequence[Expr], Sequence[Expr]]) -> bool:
    return all(len(x) == len(y) == len(set(x)) and set(x) == set(y) for x, y in pairs)


def _as_result(nest: Nest, x: g.Node, plain: Sequence[Var], slides: Sequence[_Slide]) -> g.Node:
    """From the order of `plain` and `slides` to the result's. An image may give places to spare."""
    order = [*plain, *(each.place for each in slides)]
    x = g.sliced(x, {2 + n: range(each.place.extent) for n, each in enumerate(slides)})
    x = g.reshaped(x, [loop.extent for loop in order])
    return g.transposed(x, [order.index(index) for index in nest.out.at])  # type: ignore[arg-type]


def pool(nest: Nest, name: str) -> g.Node | None:
    image = _factor(nest, nest.term)
    slides = [s for index in image.access.at if (s := _slide(index))] if image else []
    if not (image and slides):
        return None
    plain, places = [i for i in image.access.at if isinstance(i, Var)], [s.place for s in slides]
    if not _are_permutations(
        (nest.loops, [*plain, *places, *(each.tap for each in slides)]),
        (image.access.at, [*plain, *(each.index for each in slides)]),
        (nest.out.at, [*plain, *places]),
    ):
        return None
    x = image.over(plain[:1], plain[1:], *([each.index] for each in slides))
    return _as_result(nest, g.pool(name, x, _window(image, slides)), plain, slides)


def product(nest: Nest) -> g.Node | None:
    a, b = [_factor(nest, x) for x in nest.term.inputs] if nest.term.applies("mul") else (None,) * 2
    return (_product(nest, a, b) or _product(nest, b, a)) if a and b else None


def _product(nest: Nest, a: _Factor, b: _Factor) -> g.Node | None:
    slides = [slide for index in a.access.at if (slide := _slide(index))]
    places, taps = [each.place for each in slides], [each.tap for each in slides]
    out = [index for index in nest.out.at if isinstance(index, Var) and index not in places]
    # In a convolution, the loops that both factors and the result have are the groups.
    batch = [loop for loop in out if loop in a.loops & b.loops]
    rows = [loop for loop in out if loop in a.loops - b.loops]
    columns = [loop for loop in out if loop in b.loops - a.loops]
    depth = [i for i in a.access.at if isinstance(i, Var) and i.reduces and i not in taps]
    if not _are_permutations(
        (nest.loops, [*batch, *rows, *columns, *depth, *places, *taps]),
        (a.access.at, [*batch, *rows, *depth, *(each.index for each in slides)]),
        (b.access.at, [*batch, *columns, *depth, *taps]),
        (nest.out.at, [*batch, *rows, *columns, *places]),
    ):
        return None
    terms, dtype = prod(loop.extent for loop in (*depth, *taps)), nest.term.dtype
    if slides:
        image = a.over(rows, [*batch, *depth], *([each.index] for each in slides))
        weights = b.over([*batch, *columns], depth, *([tap] for tap in taps))
        x, w = _widened(image, weights, terms)
        sums = g.conv(x, w, _window(a, slides), prod(loop.extent for loop in batch))
        return _as_result(nest, sums, [*rows, *batch, *columns], slides).astype(dtype)
    stack = [batch] if batch else []
    x, w = _widened(a.over(*stack, rows, depth), b.over(*stack, depth, columns), terms)
    return _as_result(nest, g.matmul(x, w), [*batch, *rows, *columns], ()).astype(dtype)


def _widened(a: g.Node, b: g.Node, terms: int) -> tuple[g.Node, g.Node]:
    """Factors of int32, if their sums convert to the same result."""
    if a.dtype == "int64" and terms < _EXACT_DEPTH:
        x, y = (each.inputs[0] if isinstance(each.op, g.Cast) else each for each in (a, b))
        a, b = (x, y) if x.dtype == y.dtype == "int8" else (a, b)
    return (a.astype("int32"), b.astype("int32")) if a.dtype in ("int8", "int16") else (a, b)
