"""Find the DRAM accesses that the hardware leaves unordered, and put fences between them.

The accelerator never compares DRAM addresses, so each move is pending until a fence. A pending
move races with a later access to the same bytes if either writes, unless both are stores, or the
later one is a store that depends on the load through local rows.
"""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import FENCE
from gemmini_compiler._ir.expressions import Buffer, Var
from gemmini_compiler._ir.statements import Block, Call, For, If, Module, Stmt
from gemmini_compiler._passes.fence_trace import Event, Gap, Path, trace
from gemmini_compiler._passes.footprints import Access
from gemmini_sim._host import Site

MODES = ("auto", "manual", "none")


def fence_pragma(tensor: Buffer, loop: Var) -> str:
    """The schedule step that puts a fence after a loop of a tensor's nest."""
    return f's[{tensor.name}].pragma({loop.name}, "epilogue", "{FENCE}")'


def place_fences(module: Module, mode: str) -> Module:
    """Add the fewest fences that make a module safe. In mode "manual", raise if any is needed.

    Each goes inside as few loops and calls as possible, and then as late as possible, so that it
    also covers the other pending moves. A fence that later ones make redundant is removed.
    """
    if mode == "none":
        return module
    events = trace(module)
    chosen: dict[Path, None] = {}
    for first, second in _races(events, range(len(events)), chosen):
        if mode == "manual":
            raise _refusal(events[first], events[second])
        chosen[_best_gap(events, first, second)] = None
    _prune(events, chosen)
    touched = {path[:length] for path in chosen for length in range(1, len(path))}
    functions = (
        replace(f, body=_insert(f.body, (f.name,), chosen, touched)) for f in module.functions
    )
    return Module(tuple(functions))


def _races(events: list[Event], span: range, chosen: dict[Path, None]) -> Iterator[tuple[int, int]]:
    """The positions of each racing pair. Before the next, add a gap between them to `chosen`."""
    pending = _Pending()
    for position in span:
        event = events[position]
        if isinstance(event, Gap):
            if event.path is None or event.path in chosen:
                pending.forget(event.since, position)
            continue
        while (first := pending.latest_race(event, position)) is not None:
            yield first, position
            for between in range(first, position):
                if isinstance(gap := events[between], Gap) and gap.path in chosen:
                    pending.forget(gap.since, between)
        if event.tile is not None:
            pending.add(event, position)


class _Pending:
    """The unfenced moves and their positions, keyed by memory block and by whether they write."""

    def __init__(self) -> None:
        self._moves: dict[tuple[object, bool], list[tuple[int, Access]]] = defaultdict(list)

    def add(self, move: Access, position: int) -> None:
        self._moves[move.place.block, move.writes].append((position, move))

    def forget(self, start: int, end: int) -> None:
        for key, moves in list(self._moves.items()):
            moves[:] = [each for each in moves if not start <= each[0] < end]
            if not moves:
                del self._moves[key]

    def latest_race(self, access: Access, position: int) -> int | None:
        block, is_store = access.place.block, access.writes and access.tile is not None
        stores = [] if is_store else self._moves.get((block, True), [])
        loads = self._moves.get((block, False), []) if access.writes else []
        if is_store:
            loads = [(at, load) for at, load in loads if position < load.ordered_from]
        races = (
            next((at for at, move in reversed(moves) if move.overlaps(access)), -1)
            for moves in (stores, loads)
        )
        return latest if (latest := max(races)) >= 0 else None


def _best_gap(events: list[Event], first: int, second: int) -> Path:
    gaps = (each for each in reversed(events[first:second]) if isinstance(each, Gap))
    usable = [(gap.depth, gap.path) for gap in gaps if gap.path and gap.since <= first]
    return min(usable, key=lambda each: each[0])[1]


def _prune(events: list[Event], chosen: dict[Path, None]) -> None:
    """Remove each redundant fence. Only the span between the neighbouring fences is checked."""
    occurrences: dict[Path | None, list[int]] = defaultdict(list)
    barriers = [-1, len(events)]
    for position, event in enumerate(events):
        if isinstance(event, Gap) and (event.path is None or event.path in chosen):
            occurrences[event.path].append(position)
            if event.since == 0:
                insort(barriers, position)
    for path in list(chosen):
        del chosen[path]
        own = set(occurrences[path])
        others = [at for at in barriers if at not in own]
        after = {bisect(others, position) for position in own}
        spans = (range(others[n - 1] + 1, others[n]) for n in sorted(after))
        if any(next(_races(events, span, chosen), None) for span in spans):
            chosen[path] = None
        else:
            barriers = others


def _insert(
    block: Block, path: Path, chosen: dict[Path, None], touched: set[Path], first: int = 0
) -> Block:
    if path not in touched:
        return block
    result: list[Stmt] = []
    for number, statement in enumerate(block, first):
        here = (*path, number)
        if here in touched:
            body = statement.body  # type: ignore[attr-defined]
            parts = {"body": _insert(body, here, chosen, touched)}
            if isinstance(statement, If):
                parts["otherwise"] = _insert(statement.otherwise, here, chosen, touched, len(body))
            statement = replace(statement, **parts)  # type: ignore[type-var]
        result += _fenced(statement) if here in chosen else (statement,)
    return tuple(result)


def _fenced(statement: Stmt) -> Block:
    if isinstance(statement, For):
        return (replace(statement, epilogue=(*statement.epilogue, FENCE)),)
    name = getattr(statement, "name", None)
    return statement, Call(FENCE, Site(f"after {name}") if name else None)


def _refusal(first: Event, second: Event) -> CompileError:
    assert isinstance(first, Access)
    assert isinstance(second, Access)
    fix = first.site.fence_after if first.site else None
    earlier, later = first.place.buffer, second.place.buffer
    shared = "" if earlier is later else f", which shares memory with {earlier.name},"
    return CompileError(
        f"{second.actor} {'writes' if second.writes else 'reads'} {later.name}{shared} before the "
        f"accelerator's {'write is visible' if first.writes else 'read is done'}\n"
        f"  {first}\n  {second}" + (f"\n  fix    {fix}" if fix else "")
    )
