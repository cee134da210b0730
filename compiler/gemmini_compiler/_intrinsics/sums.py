"""Recognise the whole life of an accumulator tile: its bias, its reduction and its store.

A hardware loop does all three, so it replaces the accumulator's `Allocate` and not just a loop.
"""

from dataclasses import dataclass

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.finish import finish_of
from gemmini_compiler._intrinsics.pattern import single_statement
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Load, Var
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Allocate, For, Options, Stmt, Store, Transfer
from gemmini_compiler._ir.traversal import find, rewrite, substitute, uses
from gemmini_sim import Config

OFFSET_BYTES = 1 << 32
"""A hardware loop adds offsets of 32 bits to its pointers."""


@dataclass(frozen=True)
class Sum:
    """`result = finish(start + the sum of term.value over the loops that reduce)`."""

    loops: list[For]
    """The intrinsic's loops, with each reduction loop extended over its whole axis."""
    pieces: dict[Var, int]
    """For each loop, the number of steps that one hardware loop covers."""
    term: Store
    """The reduction's statement, rewritten to add to the result's element in the sum's type."""
    result: Load
    start: Load | None
    finish: Options


def whole_sum(home: Stmt, config: Config) -> Sum:
    if config.dataflow == "os":
        raise CompileError("a hardware loop is weight-stationary, and this configuration is not")
    if not isinstance(home, Allocate):
        raise CompileError("its sums are not in the accumulator; accumulate them at a loop outside")
    for tile in (inner.buffer for inner in find(home.body, Allocate)):
        raise CompileError(f"a hardware loop loads its own operands, so do not stage {tile.name}")
    body = rewrite(home.body, lambda each: each.body if isinstance(each, Transfer) else None)
    if len(body) not in (2, 3) or not isinstance(nest := body[-2], For):
        raise CompileError("its sums must be started, added to and stored, and nothing else")
    for loop in find(body, For):
        for name in loop.prologue + loop.epilogue:
            raise CompileError(f"it consumes loop {loop.var.name}, which carries the pragma {name}")
    loops, term = single_statement(nest)
    depth = next(n for n, loop in enumerate(loops) if loop.tensorize)
    _check_adds(term, loops, is_started=len(body) == 3)
    drain = _aligned(body[-1], term, loops[depth:])
    start = _start(_aligned(body[0], term, loops[depth:]).value) if len(body) == 3 else None
    total = Load(term.buffer, term.indices)
    result = Load(drain.buffer, drain.indices)
    merged, pieces, value = _merge(loops[:depth], loops[depth:], term)
    finish = finish_of(drain.value, total, drain.buffer, config)
    stand_in = x.Buffer(drain.buffer.name, drain.buffer.shape, total.dtype)
    term = Store(stand_in, drain.indices, value, x.ONE, term.site)
    return Sum(merged, pieces, term, result, start, finish)


def _check_adds(term: Store, loops: list[For], is_started: bool) -> None:
    summed = (loop.var for loop in loops if not uses(term.indices, loop.var))
    later = x.ONE if is_started else x.less(0, x.affine((var, 1) for var in summed))
    units = {loop.var: x.ZERO for loop in loops if loop.var.extent == 1}
    if term.op != "+" or substitute(term.adds, units) != substitute(later, units):
        raise CompileError("its body must add up every term")


def _aligned(copy: Stmt, term: Store, loops: list[For]) -> Store:
    """The statement that fills or drains the sums, rewritten in the variables of `loops`."""
    visit, store = single_statement(copy)
    accesses = Load(store.buffer, store.indices), store.value
    local = next((each for each in find(accesses, Load) if each.buffer is term.buffer), None)
    if local is None or store.adds != x.ZERO:
        raise CompileError("its sums must be started, added to and stored, and nothing else")
    places = dict(zip(local.indices, term.indices, strict=True))
    counts: dict[Expr, Expr] = {loop.var: loop.extent for loop in loops}
    for loop in visit:
        place = places.get(loop.var)
        if loop.var.extent > 1 and (place not in counts or counts[place] != loop.extent):
            raise CompileError(
                "it must compute the whole tile of sums, with one loop for each axis; "
                "accumulate just outside it and the loops that reduce"
            )
    return substitute(store, {loop.var: places.get(loop.var, x.ZERO) for loop in visit})


def _merge(
    outer: list[For], inner: list[For], term: Store
) -> tuple[list[For], dict[Var, int], Expr]:
    """Merge each reduction loop outside the intrinsic with the inner loop it was split from."""
    loops, value = list(inner), term.value
    pieces = {loop.var: loop.var.extent for loop in inner}
    for loop in reversed(outer):
        if uses(term.indices, loop.var) and loop.var.extent > 1:
            raise CompileError(f"loop {loop.var.name} is no reduction; accumulate at it")
        last = {loop.var: loop.extent - 1}
        for place, part in enumerate(loops):
            size = part.var.extent
            whole = Var(part.var.name, size * loop.var.extent, reduces=True)
            joined = substitute(value, {part.var: whole - size * loop.var})
            if uses(joined, loop.var) or uses(term.indices, part.var) or not uses(value, part.var):
                continue
            count = size * (loop.extent - 1) + substitute(part.extent, last)
            if part.extent not in (x.Const(size), x.minimum(size, count - size * loop.var)):
                continue
            loops[place], value = For(whole, count, ()), joined
            pieces[whole] = pieces[part.var]
            break
        else:
            loops.append(For(loop.var, loop.extent, ()))
            pieces[loop.var] = 1
    for loop in loops:
        if uses(loop.extent, *(each.var for each in outer)):
            raise CompileError(f"the pieces of loop {loop.var.name} are uneven; split it only once")
    return loops, pieces, value


def _start(value: Expr) -> Load | None:
    start = value.value if isinstance(value, x.Cast) else value
    if value == x.as_expr(0, value.dtype):
        return None
    if not isinstance(start, Load):
        raise CompileError(f"its sums must start from a tensor's elements, not from {show(value)}")
    return start


def check_halves(config: Config, left: int, right: int, sums: int) -> None:
    """Check the rows needed. Two hardware loops run at once, so each has half of each memory."""
    if sums > config.accumulator_rows // 2:
        raise CompileError(
            f"its sums need {sums} accumulator rows, and a hardware loop has "
            f"{config.accumulator_rows // 2}, half of them; use smaller tiles"
        )
    if left + right > config.scratchpad_rows // 2:
        raise CompileError(
            f"its operands need {left} + {right} = {left + right} scratchpad rows, and a hardware "
            f"loop has {config.scratchpad_rows // 2}, half of them; use smaller tiles"
        )
