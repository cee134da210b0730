"""Rotate tiles through their copies, skip the loads of kept ones, and pipeline the moves.

A pipelined tile's loads run during the work on the tile before it, and its stores during the work
on the one after. The reservation station is too shallow to overlap batches, so they are spread
among the products. Nothing moves across a call or out of the loops that hold only each other.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Expr, Register, Var
from gemmini_compiler._ir.statements import Allocate, Assign, Block, For
from gemmini_compiler._ir.traversal import find, substitute, uses, when
from gemmini_compiler._passes.residence import Residence, residence_of, transfers_of
from gemmini_compiler._passes.streams import TICK, Stream, timer
from gemmini_compiler._passes.unclaimed import FENCE
from gemmini_sim import Config

# When, as fractions of a tile's work, each kind of move is issued. Commands wait about a dozen
# products before they run, so the ends are left free: there the array is still in the other bank.
# A tile's stores come before the loads that refill the same rows.
_LOADS = 0.02, 0.8
_STORES_ALONE = 0.06, 0.9
_STORES, _REFILLS = (0.06, 0.62), (0.63, 0.9)
_CALLS = s.Call, s.CallKernel, s.CallPacked


def schedule_buffers(function: s.Function, config: Config) -> s.Function:
    return replace(function, body=_walk(function.body, (), None))


@dataclass
class _Pipeline:
    """The loops from the outermost that can be pipelined down to the one that interleaves."""

    loops: list[For]
    clock: Register = field(default_factory=lambda: timer("clock"))
    before: list[s.Stmt] = field(default_factory=list)
    polls: list[s.Stmt] = field(default_factory=list)
    after: list[s.Stmt] = field(default_factory=list)
    missed: bool = False
    """Whether a tile moves again and again in these loops, and cannot overlap the work."""


def _walk(block: Block, loops: tuple[For, ...], pipeline: _Pipeline | None) -> Block:
    result: list[s.Stmt] = []
    for statement in block:
        match statement:
            case For():
                result += _loop(statement, loops, pipeline)
            case Allocate() if statement.layout:
                result += _Tile(statement, loops, pipeline).build()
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
        if not pipeline.polls and (pipeline.missed or any(each.var.extent > 1 for each in loops)):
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


def _following(register: Register) -> Assign:
    if register.extent == 2:
        return Assign(register, 1 - register)
    return Assign(register, x.select(x.less(register + 1, register.extent), register + 1, 0))


class _Tile:
    def __init__(self, home: Allocate, loops: tuple[For, ...], pipeline: _Pipeline | None) -> None:
        self._home, self._pipeline, self._loops = home, pipeline, loops
        self._stay: Residence = residence_of(home, loops)
        self._fill, self._work, self._drain = transfers_of(home)
        self._fence: Block = ()
        """What parts the loads from the work, if the reservation station would not."""
        if self._fill[-1:] == (FENCE,):
            self._fill, self._fence = self._fill[:-1], (FENCE,)
        self._copy = None if home.copy is None else Register(home.copy.name, home.copy.extent)
        path = pipeline.loops if pipeline else []
        self._outer = [loop for loop in path if _among(loop, loops) and loop.var.extent > 1]
        self._inner = [loop for loop in path if not _among(loop, loops)]

    def build(self) -> Block:
        overlaps = self._can_overlap()
        start, end = self._pipelined() if overlaps else self._in_place()
        if self._pipeline and self._stay.rotating and not overlaps:
            self._pipeline.missed = True
        body = (*self._rotate(), *start, *_walk(self._work, self._loops, self._pipeline), *end)
        return body if self._copy is None else substitute(body, {self._home.copy: self._copy})

    def _rotate(self) -> Block:
        """Take the next copy, at the start of a tile or of the loop through which it is kept."""
        if self._copy is None:
            return ()
        kept = (loop.var for loop in self._stay.distinct + self._stay.repeating)
        return when(_all_zero(list(kept)), (_following(self._copy),))

    def _in_place(self) -> tuple[Block, Block]:
        reuses_rows = self._copy is None and self._stay.rotating
        fill = (*(self._fence if reuses_rows else ()), *self._fill, *self._fence)
        return when(_all_zero([loop.var for loop in self._stay.repeating]), fill), self._drain

    def _can_overlap(self) -> bool:
        """Whether there is a next tile, and it always lies in other rows than the current one."""
        stay = self._stay
        if not any(_among(loop, self._outer) for loop in stay.rotating + stay.distinct):
            return False
        if not all(_among(loop, self._outer) for loop in stay.distinct + stay.repeating):
            return False
        several = any(x.bounds(loop.extent)[0] > 1 for loop in stay.distinct)
        rotates = any(_among(loop, self._outer) for loop in stay.rotating)
        return self._copy is not None or several or not rotates

    def _pipelined(self) -> tuple[Block, Block]:
        start: Block = ()
        end: Block = ()
        if self._drain:
            start, end = self._store_later(_STORES if self._fill else _STORES_ALONE)
        if self._fill:
            lasts = self._take_repeats()
            loads = self._load_earlier(_REFILLS if self._drain else _LOADS)
            start += when(_all_zero([loop.var for loop in lasts]), loads)
        return start, end

    def _take_repeats(self) -> tuple[For, ...]:
        """If one kept tile serves some loops throughout, the next has all of them to load in."""
        if self._copy is None or self._stay.distinct:
            return ()
        repeating = self._stay.repeating
        self._outer = [loop for loop in self._outer if not _among(loop, repeating)]
        self._inner = [*repeating, *self._inner]
        return tuple(repeating)

    def _stream(
        self, kind: str, moves: Block, window: tuple[float, float]
    ) -> tuple[Stream, Block, Expr]:
        """A stream, what sets its pace for the current tile, and when its first step is due."""
        pipeline, home = self._pipeline, self._home
        assert pipeline is not None
        outside = [loop.var for loop in pipeline.loops if _among(loop, self._loops)]
        outside += [] if home.copy is None else [home.copy]
        ticks = self._ticks()
        room = x.bounds(ticks)[1] * (window[1] - window[0])
        stream = Stream(f"{home.buffer.name}_{kind}", moves, outside, room)
        first, last = (int(fraction * TICK) for fraction in window)
        pace = stream.pace(ticks * ((last - first) * TICK // stream.steps) // TICK)
        pipeline.polls += stream.poll(pipeline.clock)
        return stream, pace, pipeline.clock + ticks * first

    def _ticks(self) -> Expr:
        """How often the pipelined loop's body runs for the current tile, at most."""
        variables: list[Var] = [loop.var for loop in self._inner]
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
        captured = [var for var in stream.registers if not _among_vars(var, self._drain)]
        capture = (Assign(stream.registers[var], var) for var in captured)
        start = *pace, *stream.if_started(stream.start(due))
        return start, (*stream.finish(), *capture, *stream.prepare, *stream.start())

    def _load_earlier(self, window: tuple[float, float]) -> Block:
        assert self._pipeline is not None
        stream, pace, due = self._stream("load", self._fill, window)
        rotate: Block = ()
        if self._copy is not None:
            ahead = stream.registers[self._home.copy]  # type: ignore[index]
            rotate = (_following(ahead),)
            self._pipeline.before += Assign(ahead, self._copy), *rotate
        self._pipeline.before += *stream.prepare, *stream.start()
        needed = _all_zero([stream.registers[loop.var] for loop in self._stay.repeating])
        begin = when(needed, stream.start(due))
        # After the last iteration the registers are 0 again, and there is nothing to load.
        advance = stream.advance(
            self._outer,
            (),
            lambda loop: (*(rotate if _among(loop, self._stay.rotating) else ()), *begin),
        )
        prepare = stream.if_started(tuple(stream.prepare))
        return *stream.finish(), *pace, *advance, *prepare, *self._fence


def _among(loop: For, loops: tuple[For, ...] | list[For]) -> bool:
    return any(loop is each for each in loops)


def _among_vars(var: Var, block: Block) -> bool:
    return any(loop.var is var for loop in find(block, For))


def _all_zero(variables: list[Var] | list[Register]) -> Expr:
    return x.less(x.affine((var, 1) for var in variables), 1)
