"""A module's DRAM accesses and fences in program order, and the gaps where a fence could go.

Calls are traced through. A loop that cannot race with itself contributes each of its moves once,
for all iterations. Any other loop is traced one iteration at a time, so that a dependence is seen
only where two iterations really share a byte.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import is_fence
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.effects import effects_of, module_effects
from gemmini_compiler._ir.expressions import Buffer, Expr, Scope, Var
from gemmini_compiler._ir.iterations import Context, Points, Unknown, negation
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._passes.footprints import Access, Place
from gemmini_sim._host import Site

MAX_ITERATIONS = 1024
"""The most iterations of a nest that are traced singly. Beyond it, any two may overlap."""
MAX_EVENTS = 1 << 20
_LOADS, _STORES = ("mvin", "zero"), ("mvout", "pool")
_RETURN = Site("on return")

Path = tuple[str | int, ...]
"""A statement's position: its function's name, then its index in each `body + otherwise`."""


@dataclass(frozen=True)
class Gap:
    """A possible fence after the statement at `path`. With no path, an existing fence."""

    path: Path | None
    depth: int
    since: int
    """A fence here covers only the accesses from this position on, since it may be skipped."""


Event = Access | Gap


@dataclass
class _Local:
    """One lifetime of a local buffer. `used` and `written` count the computations so far."""

    used: int = 0
    written: int = 0
    stored: int = -1
    """The position in the trace of the latest store from it."""
    is_live: bool = True


@dataclass(frozen=True)
class _Load:
    access: Access
    target: _Local
    position: int
    computations: int
    loops_with_gaps: int


@dataclass(frozen=True)
class _Frame:
    """The state of the trace at one statement."""

    places: dict[Buffer, Place]
    path: Path
    needs_gaps: dict[int, bool] = field(default_factory=dict)
    """The results of `_needs_gaps`, by the statement's id."""
    context: Context = ()
    fixed: dict[Var, int] = field(default_factory=dict)
    depth: int = 0
    since: int = 0
    loops_with_gaps: int = 0
    """The number of enclosing loops in which a fence could go."""
    iterations: int = 1


def trace(module: s.Module) -> list[Event]:
    """The events end with host accesses to each argument, and to workspace for the next run."""
    tracer, entry = _Tracer(module), module.entry
    places = {buffer: Place(buffer, buffer) for buffer in entry.parameters + entry.workspace}
    for buffer, offset in zip(entry.workspace, entry.offsets, strict=False):
        places[buffer] = Place(buffer, entry.name, offset)
    tracer.block(entry.body, _Frame(places, (entry.name,)), has_gaps=True)
    last = (Access(p, writes, site=_RETURN) for writes in (False, True) for p in places.values())
    return [*tracer.events, *last]


class _Tracer:
    def __init__(self, module: s.Module) -> None:
        self.events: list[Event] = []
        self._callees = module_effects(module)
        self._locals: dict[Buffer, _Local] = {}
        self._unordered: list[_Load] = []
        self._computations = 0
        self._awaited = 0
        """How many computations the latest store, and so every later store, waits for."""

    def block(self, block: s.Block, frame: _Frame, has_gaps: bool, first: int = 0) -> None:
        for number, statement in enumerate(block, first):
            inner = frame
            if has_gaps:
                inner = replace(frame, path=(*frame.path, number), depth=frame.depth + 1)
            self._statement(statement, inner, has_gaps and _needs_gaps(statement, frame))
            if has_gaps:
                self.events.append(Gap(inner.path, frame.depth, frame.since))
        if len(self.events) > MAX_EVENTS:
            raise CompileError(
                f"the module makes more than {MAX_EVENTS:,} steps, too many to fence"
            )

    def _statement(self, statement: s.Stmt, frame: _Frame, has_gaps: bool) -> None:
        match statement:
            case s.For(prologue=prologue, epilogue=epilogue):
                self._calls(prologue, frame)
                self._loop(statement, frame, has_gaps)
                self._calls(epilogue, frame)
            case s.If():
                self._branch(statement, frame, has_gaps)
            case s.While(_, body):
                loops = frame.loops_with_gaps + has_gaps
                inner = replace(frame, since=len(self.events), loops_with_gaps=loops)
                for _ in range(1 + has_gaps):
                    self.block(body, inner, has_gaps)
            case s.Allocate(buffer, body):
                self._locals[buffer] = local = _Local()
                self.block(body, frame, has_gaps)
                local.is_live = False
            case s.Transfer(body):
                self.block(body, frame, has_gaps)
            case s.Invoke():
                self._invoke(statement, frame)
            case s.Call(name):
                self._calls((name,), frame)
            case s.CallPacked(name, inputs, outputs, site):
                self._host(inputs, outputs, site or Site(f"in {name}"), frame)
                self._calls((name,), frame)
            case s.CallKernel():
                self._call_kernel(statement, frame)
            case s.Command():
                raise CompileError('fences cannot be placed among raw commands; use fences="none"')

    def _calls(self, names: tuple[str, ...], frame: _Frame) -> None:
        if any(map(is_fence, names)):
            self.events.append(Gap(None, frame.depth, frame.since))

    def _loop(self, loop: s.For, frame: _Frame, has_gaps: bool) -> None:
        steps = _value(loop.extent, frame) if has_gaps else None
        frame = replace(frame, loops_with_gaps=frame.loops_with_gaps + 1) if has_gaps else frame
        if steps is not None and steps * frame.iterations <= MAX_ITERATIONS:
            frame = replace(frame, iterations=steps * frame.iterations)
            for step in range(steps):
                self.block(loop.body, replace(frame, fixed={**frame.fixed, loop.var: step}), True)
            return
        # A second copy of the body stands for every later iteration.
        for _ in range(1 + has_gaps):
            self.block(loop.body, replace(frame, context=(*frame.context, loop)), has_gaps)

    def _branch(self, branch: s.If, frame: _Frame, has_gaps: bool) -> None:
        test = branch.condition
        outcome = _value(test, frame) if frame.fixed or has_gaps else None
        arms = (test, branch.body, 0), (negation(test), branch.otherwise, len(branch.body))
        if outcome is not None:
            _, body, first = arms[outcome == 0]
            self.block(body, frame, has_gaps, first)
            return
        for condition, body, first in arms:
            inner = replace(frame, context=(*frame.context, condition), since=len(self.events))
            self.block(body, inner, has_gaps, first)

    def _call_kernel(self, call: s.CallKernel, frame: _Frame) -> None:
        callee, effects = self._callees[call.name]
        pairs = list(zip(callee.parameters, call.arguments, strict=True))
        if callee.target == s.Target.HOST:
            inputs = tuple(actual for formal, actual in pairs if formal not in effects.writes)
            outputs = tuple(actual for formal, actual in pairs if formal in effects.writes)
            self._host(inputs, outputs, call.site or Site(f"in {call.name}"), frame)
            return
        places = {formal: frame.places[each] for formal, each in pairs if each in frame.places}
        path = (callee.name,)
        inner = replace(frame, places=places, path=path, needs_gaps={}, context=(), fixed={})
        self.block(callee.body, inner, has_gaps=True)

    def _host(
        self, inputs: tuple[Buffer, ...], outputs: tuple[Buffer, ...], site: Site, frame: _Frame
    ) -> None:
        for buffer in inputs + outputs:
            if place := frame.places.get(buffer):
                self.events.append(Access(place, buffer in outputs, site=site))

    def _invoke(self, call: s.Invoke, frame: _Frame) -> None:
        """Trace an intrinsic as loads of its DRAM inputs, a computation, and a store."""
        result, *sources = call.tiles
        target = self._locals.get(result.buffer) or _Local(is_live=False)
        touched = [self._locals.get(tile.buffer, target) for tile in call.tiles]
        for tile in sources:
            if load := self._access(call, tile, frame, writes=False):
                state = len(self.events), self._computations, frame.loops_with_gaps
                self._unordered.append(_Load(load, target, *state))
        if call.name not in _LOADS + _STORES:
            self._computations += 1
            target.written = self._computations
            for local in touched:
                local.used = self._computations
        if result.buffer.scope == Scope.DRAM:
            for local in touched:
                local.stored, self._awaited = len(self.events), max(self._awaited, local.written)
            self._unordered = [each for each in self._unordered if not self._orders(each, frame)]
            self._access(call, result, frame, writes=True)

    def _orders(self, load: _Load, frame: _Frame) -> bool:
        """Whether the next store depends on `load` through local rows. If so, record it.

        Computations issue in order, and so do stores. A tile's users are assumed to need all of it,
        except inside a loop that began after the load, which may have used only part so far.
        """
        target = load.target
        if target.is_live and frame.loops_with_gaps > load.loops_with_gaps:
            return False
        if target.stored < load.position and not load.computations < target.used <= self._awaited:
            return False
        load.access.ordered_from = len(self.events)
        return True

    def _access(self, call: s.Invoke, tile: s.Tile, frame: _Frame, writes: bool) -> Access | None:
        """Add a move to the trace, unless it is of a local buffer or a constant."""
        if (place := frame.places.get(tile.buffer)) is None:
            return None
        access = Access(place, writes, call.name, call.site, tile, frame.context, frame.fixed)
        self.events.append(access)
        return access


def _value(index: Expr, frame: _Frame) -> int | None:
    with suppress(Unknown):
        return int(Points(1, {}, frame.fixed).of(index)[0])
    return None


def _needs_gaps(statement: s.Stmt, frame: _Frame) -> bool:
    """Whether a statement holds a fence or a call, or reads and writes overlapping DRAM."""
    if id(statement) not in frame.needs_gaps:
        inner = getattr(statement, "body", ()) + getattr(statement, "otherwise", ())
        has_gaps = any(map(_fences_or_calls, find(inner, s.Stmt)))
        if not has_gaps:
            effects, places = effects_of(inner, {}), frame.places
            read = [places[buffer] for buffer in effects.reads if buffer in places]
            written = [places[buffer] for buffer in effects.writes if buffer in places]
            has_gaps = any(one.overlaps(other) for one in read for other in written)
        frame.needs_gaps[id(statement)] = has_gaps
    return frame.needs_gaps[id(statement)]


def _fences_or_calls(statement: s.Stmt) -> bool:
    match statement:
        case s.For(prologue=prologue, epilogue=epilogue):
            return any(map(is_fence, prologue + epilogue))
        case s.Call(name):
            return is_fence(name)
    return isinstance(statement, s.CallKernel | s.CallPacked)
