"""Lower multiple buffering, skip the loads of tiles that are kept, and pipeline the moves.

A pipelined tile's loads run during the work on the previous tile, and its stores during the work
on the next. The reservation station is too shallow to overlap batches of moves, so they are spread
among the computes. No move crosses a call, or leaves the nest that has only moves between loops.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Expr, Register, Var
from gemmini_compiler._ir.statements import Allocate, Assign, Block, For
from gemmini_compiler._ir.traversal import find, substitute, uses, when
from gemmini_compiler._passes.residence import residence_of, transfers_of
from gemmini_compiler._passes.streams import TICK, Stream, timer
from gemmini_compiler._passes.unclaimed import FENCE
from gemmini_sim import Config

# When each kind of move is issued, as fractions of a tile's work. A command waits about a dozen
# computes before it runs, so both ends are left free: the array is then still in the other bank.
# A tile's stores come before the loads that refill the same rows.
_LOADS = 0.02, 0.8
_STORES_ALONE = 0.06, 0.9
_STORES, _REFILLS = (0.06, 0.62), (0.63, 0.9)
_CALLS = s.Call, s.CallKernel, s.CallPacked


def schedule_buffers(function: s.Function, config: Config) -> s.Function:
    return replace(function, body=_walk(function.body, (), None))


@dataclass
class _Pipeline:
    """`loops` runs from the outermost loop that can be pipelined to the one that interleaves."""

    loops: list[For]
    clock: Register = field(default_factory=lambda: timer("clock"))
    before: list[s.Stmt] = field(default_factory=list)
    polls: list[s.Stmt] = field(default_factory=list)
    after: list[s.Stmt] = field(default_factory=list)
    has_unpipelined_tile: bool = False
    """Whether some tile is moved repeatedly in these loops without overlapping the work."""


def _walk(block: Block, loops: tuple[For, ...], pipeline: _Pipeline | None) -> Block:
    result: list[s.Stmt] = []
    for statement in block:
        match statement:
            case For():
                result += _loop(statement, loops, pipeline)
            case Allocate() if statement.layout:
                result += _Tile(statement, loops, pipeline).lower()
            case s.If(test, body, otherwise):
                result.append(s.If(test, _walk(body, loops, None), _walk(otherwise, loops, None)))
            case _:
                result.append(statement)
    return tuple(result)


def _loop(loop: For, loops: tuple[For, ...], pipeline: _Pipeline | None) -> Block:
    if not any(each.interleaves for each in find(loop, For)) and not any(find(loop, Allocate)):
        return (loop,)
    if pipeline is None and (path := _path(loop)):
        pipeline = _Pipeline(path)
        body = _loop(loop, loops, pipeline)
        is_repeated = pipeline.has_unpipelined_tile or any(each.var.extent > 1 for each in loops)
        if is_repeated and not pipeline.polls:
            raise CompileError(
                f"the pipeline at loop {path[-1].var.name} has no moves to spread: it needs a tile "
                "outside that loop with buffers=2, and no pragma or other nest in between"
            )
        return *pipeline.before, *body, *pipeline.after
    inside = (*loops, loop)
    if pipeline is None or loop is not pipeline.loops[-1]:
        return (replace(loop, body=_walk(loop.body, inside, pipeline)),)
    tick = (Assign(pipeline.clock, pipeline.clock + TICK),) if pipeline.polls else ()
    body = (*tick, *pipeline.polls, *_walk(loop.body, inside, None))
    return (replace(loop, body=body, interleaves=False),)


def _path(loop: For) -> list[For] | None:
    """The loops down to the one that interleaves, if only tiles' moves lie between them."""
    if loop.interleaves:
        return [loop]
    body = loop.body
    while len(body) == 1 and isinstance(body[0], Allocate):
        body = transfers_of(body[0])[1]
    if len(body) != 1 or not isinstance(body[0], For):
        return None
    if any(isinstance(each, _CALLS) for each in find(loop, s.Stmt)):
        return None
    rest = _path(body[0])
    return rest and [loop, *rest]


def _next_copy(register: Register) -> Assign:
    if register.extent == 2:
        return Assign(register, 1 - register)
    return Assign(register, x.select(x.less(register + 1, register.extent), register + 1, 0))


class _Tile:
    def __init__(self, alloc: Allocate, loops: tuple[For, ...], pipeline: _Pipeline | None) -> None:
        self._alloc, self._pipeline, self._loops = alloc, pipeline, loops
        self._residence = residence_of(alloc, loops)
        self._fill, self._work, self._drain = transfers_of(alloc)
        self._fence: Block = ()
        """A fence between the loads and the work, if the station would not order them."""
        if self._fill[-1:] == (FENCE,):
            self._fill, self._fence = self._fill[:-1], (FENCE,)
        self._copy = None if alloc.copy is None else Register(alloc.copy.name, alloc.copy.extent)
        path = pipeline.loops if pipeline else []
        self._outer = [loop for loop in path if loop in loops and loop.var.extent > 1]
        self._inner = [loop for loop in path if loop not in loops]

    def lower(self) -> Block:
        overlaps = self._can_overlap()
        start, end = self._pipelined() if overlaps else self._in_place()
        if self._pipeline and self._residence.rotating and not overlaps:
            self._pipeline.has_unpipelined_tile = True
        body = (*start, *_walk(self._work, self._loops, self._pipeline), *end)
        if self._copy is None:
            return body
        # Switch to the next copy at the start of the tile, or of the loop that keeps the tile.
        kept = self._residence.distinct + self._residence.repeating
        rotate = when(_all_zero(loop.var for loop in kept), (_next_copy(self._copy),))
        return substitute((*rotate, *body), {self._alloc.copy: self._copy})

    def _in_place(self) -> tuple[Block, Block]:
        reuses_rows = self._copy is None and self._residence.rotating
        fill = (*(self._fence if reuses_rows else ()), *self._fill, *self._fence)
        return when(_all_zero(loop.var for loop in self._residence.repeating), fill), self._drain

    def _can_overlap(self) -> bool:
        """Whether there is a next tile, and it never shares rows with the current one."""
        residence = self._residence
        if not any(loop in self._outer for loop in residence.rotating + residence.distinct):
            return False
        if not all(loop in self._outer for loop in residence.distinct + residence.repeating):
            return False
        several = any(x.bounds(loop.extent)[0] > 1 for loop in residence.distinct)
        rotates = any(loop in self._outer for loop in residence.rotating)
        return self._copy is not None or several or not rotates

    def _pipelined(self) -> tuple[Block, Block]:
        start: Block = ()
        end: Block = ()
        if self._drain:
            start, end = self._store_later(_STORES if self._fill else _STORES_ALONE)
        if self._fill:
            repeating: tuple[For, ...] = ()
            if self._copy is not None and not self._residence.distinct:
                # One kept tile serves these loops, so the next tile's loads spread over them all.
                repeating = self._residence.repeating
                self._outer = [loop for loop in self._outer if loop not in repeating]
                self._inner = [*repeating, *self._inner]
            loads = self._load_earlier(_REFILLS if self._drain else _LOADS)
            start += when(_all_zero(loop.var for loop in repeating), loads)
        return start, end

    def _stream(
        self, kind: str, moves: Block, window: tuple[float, float]
    ) -> tuple[Stream, Block, Expr]:
        """A stream of `moves`, the code that sets its pace, and the time of its first step."""
        pipeline, alloc = self._pipeline, self._alloc
        assert pipeline is not None
        outside = [loop.var for loop in pipeline.loops if loop in self._loops]
        outside += [] if alloc.copy is None else [alloc.copy]
        ticks = self._ticks()
        room = x.bounds(ticks)[1] * (window[1] - window[0])
        stream = Stream(f"{alloc.buffer.name}_{kind}", moves, outside, room)
        first, last = (int(fraction * TICK) for fraction in window)
        pace = stream.pace(ticks * ((last - first) * TICK // stream.steps) // TICK)
        pipeline.polls += stream.poll(pipeline.clock)
        return stream, pace, pipeline.clock + ticks * first

    def _ticks(self) -> Expr:
        """The most iterations of the interleaving loop during the current tile."""
        variables = [loop.var for loop in self._inner]
        counts = (
            x.Const(x.bounds(loop.extent)[1]) if uses(loop.extent, *variables) else loop.extent
            for loop in self._inner
        )
        return math.prod(counts, start=x.as_expr(1))

    def _store_later(self, window: tuple[float, float]) -> tuple[Block, Block]:
        assert self._pipeline is not None
        stream, pace, due = self._stream("store", self._drain, window)
        self._pipeline.before += stream.stop()
        self._pipeline.after += stream.finish()
        start = *pace, *stream.if_started(stream.start(due))
        return start, (*stream.finish(), *stream.capture, *stream.prepare, *stream.start())

    def _load_earlier(self, window: tuple[float, float]) -> Block:
        assert self._pipeline is not None
        stream, pace, due = self._stream("load", self._fill, window)
        rotate: Block = ()
        if self._copy is not None:
            ahead = stream.registers[self._alloc.copy]  # type: ignore[index]
            rotate = (_next_copy(ahead),)
            self._pipeline.before += Assign(ahead, self._copy), *rotate
        self._pipeline.before += *stream.prepare, *stream.start()
        needed = _all_zero(stream.registers[loop.var] for loop in self._residence.repeating)
        begin, rotating = when(needed, stream.start(due)), self._residence.rotating
        # After the last iteration the registers are 0 again, and there is nothing to load.
        advance = stream.advance(
            self._outer, (), lambda loop: (*rotate, *begin) if loop in rotating else begin
        )
        prepare = stream.if_started(tuple(stream.prepare))
        return *stream.finish(), *pace, *advance, *prepare, *self._fence


def _all_zero(variables: Iterable[Var]) -> Expr:
    return x.less(x.affine((var, 1) for var in variables), 1)
