"""A linalg operation as loops, an access for each operand, and a body."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import affine

from gemmini_compiler import _ir as ir
from gemmini_compiler._ir import Const, Expr, Var
from gemmini_kernels._frontends.mlir.syntax import MOST_DIMENSIONS
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

REDUCTIONS = {
    **dict.fromkeys(("arith.addi", "arith.addf"), "add"),
    **{f"arith.{op}{kind}": op for op in ("max", "min") for kind in ("si", "f", "imumf", "numf")},
}
_AFFINE: dict[affine.AffineBinaryOpKind, Callable[..., Expr]] = {
    affine.AffineBinaryOpKind.Add: operator.add,
    affine.AffineBinaryOpKind.Mul: operator.mul,
    affine.AffineBinaryOpKind.Mod: operator.mod,
    affine.AffineBinaryOpKind.FloorDiv: operator.floordiv,
    affine.AffineBinaryOpKind.CeilDiv: lambda a, b: ir.ceil_div(a, b.value),
}


@dataclass(frozen=True)
class Access:
    data: g.Node
    at: tuple[Expr, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape


@dataclass(frozen=True)
class Nest:
    """The loops for one result. Each iteration's `term` is stored, or reduced into `out`."""

    loops: tuple[Var, ...]
    reads: Mapping[g.Node, Access]
    """A scalar placeholder for each element that an iteration reads."""
    out: Access
    term: g.Node
    combine: str | None = None
    """One of `REDUCTIONS`."""

    def __post_init__(self) -> None:
        if (dtype := self.term.dtype) != self.out.data.dtype:
            raise GemminiError(f"it computes {dtype}, and its result holds {self.out.data.dtype}")
        written = [i for i, size in zip(self.out.at, self.out.shape, strict=True) if size > 1]
        parallel = [loop for loop in self.loops if not loop.reduces and loop.extent > 1]
        if len(written) != len(parallel) or set(written) != set(parallel):
            raise GemminiError("the map of its result must be a permutation of the parallel loops")

    @staticmethod
    def bound(term: g.Node, tensors: Mapping[g.Node, g.Node]) -> g.Node:
        """`term`, with whole tensors in place of its placeholders."""
        new = dict(tensors)
        for node in parts(term):
            inputs = [new.get(each, each) for each in node.inputs]
            if tuple(inputs) == node.inputs:
                continue
            if isinstance(node.op, g.Gather):
                new[node] = g.gathered(inputs[0], inputs[1])
            else:
                new[node] = g.elementwise(node.op, inputs, node.dtype)
        return new.get(term, term)

    def everywhere(self, term: g.Node) -> g.Node:
        """`term` for each iteration: the result's axes, and then one for each reduction."""
        axes = [*self.out.at, *(loop for loop in self.loops if loop.reduces)]
        shape = [*self.out.shape, *(loop.extent for loop in self.loops if loop.reduces)]
        used = {term, *(each for node in parts(term) for each in node.inputs)}
        tensors = {x: _spread(each, axes, shape) for x, each in self.reads.items() if x in used}
        return g.broadcast(self.bound(term, tensors), shape)


def parts(term: g.Node) -> list[g.Node]:
    """The nodes of the operation that made `term`, but none that it took from earlier ones."""
    return g.ordered([term], _Others(term.label))


@dataclass(frozen=True)
class _Others:
    label: g.Label

    def __contains__(self, node: object) -> bool:
        return isinstance(node, g.Node) and node.label.number < self.label.number


def _spread(access: Access, axes: Sequence[Expr], shape: Sequence[int]) -> g.Node:
    """The elements that `access` reads, shaped to broadcast against loops along `axes`."""
    data, used = access.data, set(ir.find(access.at, Var))
    shape = [size if axis in used else 1 for axis, size in zip(axes, shape, strict=True)]
    kept = [index for index, size in zip(access.at, data.shape, strict=True) if size > 1]
    if len(set(kept)) == len(kept) and all(isinstance(i, Var) and i in axes for i in kept):
        places = [axes.index(i) if i in axes else -1 for i in access.at]
        return g.reshaped(
            g.transposed(data, sorted(range(data.rank), key=places.__getitem__)), shape
        )

    def source(index: g.Index) -> g.Index:
        given = {axis: i for axis, i in zip(axes, index, strict=True) if axis in used}
        return ir.substitute(access.at, dict.fromkeys(used, ir.ZERO) | given)

    return g.remapped(data, shape, source)


def accesses(
    operands: Sequence[g.Node], maps: object, reduces: Sequence[bool]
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
