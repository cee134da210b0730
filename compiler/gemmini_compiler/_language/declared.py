"""Intrinsics that users declare: a tensor expression, and a function that issues its commands."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError, identifier
from gemmini_compiler._intrinsics import INTRINSICS
from gemmini_compiler._intrinsics.commands import Expansion
from gemmini_compiler._intrinsics.intrinsic import Intrinsic
from gemmini_compiler._intrinsics.pattern import Pattern, is_transposed, match_nest, row_step
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Buffer, Load, Scope, Var
from gemmini_compiler._ir.interpreter import evaluate
from gemmini_compiler._ir.operands import element_stride, word
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Invoke, Stmt, Tile
from gemmini_compiler._ir.traversal import find, substitute, uses
from gemmini_compiler._language.tensors import Tensor
from gemmini_sim import Config, GemminiError
from gemmini_sim import _isa as isa

_BUILT_IN = frozenset((*INTRINSICS, "mvin", "mvout", "zero", "pool"))
_MOST_AXES = 6
"""Kept small because matching tries every permutation of the loops."""


def register_intrinsic(
    name: str, operands: Mapping[Tensor, str], emit: Callable[..., object]
) -> None:
    """Let `tensorize` put the commands of `emit` in place of loops that compute a tensor.

    `operands` gives the scope of that tensor, and then of each that it reads: "dram", "scratchpad"
    or "accumulator". Their shapes are the largest that the commands take. `emit(p, *operands)` gets
    each one's `address`, `shape` and `strides`, and calls the methods of `Program` on `p`.
    """
    if identifier(name) in _BUILT_IN:
        raise CompileError(f"{name} is built in and cannot be replaced")
    if not callable(emit):
        raise CompileError(f"{name} needs a function that issues its commands, not {emit!r}")
    pattern = _pattern(operands)
    INTRINSICS[name] = Intrinsic(
        partial(_match, name, pattern), partial(_emit, emit), partial(_meaning, pattern)
    )


def _pattern(operands: Mapping[Tensor, str]) -> Pattern:
    if not isinstance(operands, Mapping) or not all(isinstance(t, Tensor) for t in operands):
        raise CompileError(f"the operands are {operands!r}; they must map tensors to scopes")
    result, inputs = next(iter(operands), None), list(operands)[1:]
    if result is None or result.definition is None:
        raise CompileError("an intrinsic's first operand is its result, made by compute")
    value, axes = result.definition, result.axes
    if isinstance(value, x.Reduce) and value.op == "+":
        axes, value = axes + value.axes, value.value
        if operands[result] != Scope.ACCUMULATOR:
            raise CompileError(f"{result.name} is a sum, so it must be in the accumulator")
    if any(True for _ in find(value, x.Reduce)):
        raise CompileError(f"{result.name} must be just a sum, or have no reduction at all")
    if len(axes) > _MOST_AXES:
        raise CompileError(f"{result.name} has {len(axes)} axes; the limit is {_MOST_AXES}")
    loads = list(dict.fromkeys(find(value, Load)))
    if len(loads) != len(inputs) or {load.buffer for load in loads} != set(inputs):
        raise CompileError(
            f"{result.name} reads {', '.join(map(show, loads))}; "
            "the other operands must be just those tensors, each read in one place"
        )
    loads = [load for tensor in inputs for load in loads if load.buffer is tensor]
    accesses = Load(result, result.axes), *loads
    if unused := [axis.name for axis in axes if not uses(accesses, axis)]:
        raise CompileError(f"{result.name} sums over {unused[0]}, which indexes no operand")
    target, *reads = map(_in_scope, accesses, operands.values())
    return Pattern(axes, target, substitute(value, dict(zip(loads, reads, strict=True))), (*reads,))


def _in_scope(access: Load, scope: str) -> Load:
    tensor, indices = access.buffer, access.indices
    if scope not in tuple(Scope):
        raise CompileError(
            f"the scope of {tensor.name} is {scope!r}; it must be one of {', '.join(Scope)}"
        )
    if not all(isinstance(index, Var) for index in indices) or len(set(indices)) < len(indices):
        raise CompileError(f"{show(access)}: each index of an operand must be an axis of its own")
    if scope != Scope.DRAM and len(indices) != 2:
        raise CompileError(f"{tensor.name} is in the {scope}, so it must have rows and columns")
    return Load(Buffer(tensor.name, tensor.shape, tensor.dtype, Scope(scope)), indices)


def _match(name: str, pattern: Pattern, loop: Stmt, config: Config) -> Invoke:
    found = match_nest(pattern, loop)
    for tile in found.tiles:
        _check_layout(tile, config)
    options = (("adds", found.adds),) if found.adds != x.ZERO else ()
    return Invoke(name, found.tiles, options, found.site)


def _check_layout(tile: Tile, config: Config) -> None:
    name = tile.buffer.name
    if is_transposed(tile):
        raise CompileError(f"the intrinsic's columns of {name} are not adjacent in memory")
    if tile.buffer.scope == Scope.DRAM:
        if any(element_stride(tile, span) < 0 for span in range(len(tile.spans))):
            raise CompileError(f"it reads {name} backwards, which the DMA cannot do")
        return
    row_step(tile)
    if (columns := x.bounds(tile.columns.count)[1]) > config.dim:
        raise CompileError(f"a tile of {name} has {columns} columns, and a row holds {config.dim}")


def _emit(emit: Callable[..., object], p: Expansion, call: Invoke) -> None:
    result, *inputs = map(p.operand, call.tiles)
    adding = word((isa.ACCUMULATE, call.index_option("adds")))
    try:
        emit(p, replace(result, address=result.address + adding), *inputs)
    except GemminiError as reason:
        raise CompileError(f"in the commands of the intrinsic {call.name}: {reason}") from reason


def _meaning(pattern: Pattern, views: list[NDArray[Any]], options: dict[str, Any]) -> None:
    accesses = pattern.target, *pattern.reads
    scope: dict[Var | Buffer, Any] = {a.buffer: v for a, v in zip(accesses, views, strict=True)}
    sizes = {
        axis: size
        for access, view in zip(accesses, views, strict=True)
        for axis, size in zip(access.indices, view.shape, strict=True)
    }
    terms = np.empty([sizes[axis] for axis in pattern.axes], views[0].dtype)
    for point in np.ndindex(terms.shape):
        terms[point] = evaluate(pattern.value, scope | dict(zip(pattern.axes, point, strict=True)))
    if summed := tuple(range(views[0].ndim, terms.ndim)):
        terms = terms.sum(summed, terms.dtype) + (views[0] if options.get("adds") else 0)
    views[0][...] = terms
