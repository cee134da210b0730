"""What a profile suggests: each cause of lost cycles, the tile or line behind it, and a remedy."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gemmini_sim._config import Config
from gemmini_sim._report.profile import Advice, Place
from gemmini_sim._site import TileSite
from gemmini_sim._timing.state.profile import Activity, Tally

_MOST_LINES = 3
_RELOADED = 1.9
"""Less than this can come from the overlap of a convolution's tiles."""


class Stretch(NamedTuple):
    """A tensor in DRAM."""

    name: str
    address: int
    size: int


class Counted(NamedTuple):
    tally: Tally
    place: Place
    tensor: Stretch | None
    site: TileSite | None


def advise(
    counted: Sequence[Counted], own: Sequence[Place], host: Sequence[Place], config: Config
) -> Iterator[Advice]:
    """`own` has the host's long runs without a command, and `host` its other cycles."""

    def groups(activity: Activity, key: Callable[[Counted], Hashable]) -> Iterable[list[Counted]]:
        """The members of each group, the costliest first."""
        found: dict[Hashable, list[Counted]] = defaultdict(list)
        for each in sorted(counted, key=lambda each: -each.tally.cycles):
            if each.tally.activity == activity:
                found[each.tally.call, key(each)].append(each)
        return found.values()

    def remaining(group: Sequence[Counted]) -> int:
        return round(sum(each.tally.cycles * kept.get(id(each), 1) for each in group))

    kept: dict[int, float] = {}
    taken_banks = [each for each in counted if each.tally.activity == Activity.TAKEN_BANK]
    moves = (Activity.LOAD, Activity.STORE)
    for group in (g for kind in moves for g in groups(kind, lambda x: x.tensor or x.place.where)):
        # Loads that need not happen also need not take the array's banks.
        if times := _reloads(group):
            loads = {id(each) for each in group}
            taken = [x for x in taken_banks if id(counted[x.tally.second]) in loads]
            yield _reload(group, times, _total([*group, *taken], "cycles"))
            kept |= {id(each): 1 / times for each in (*group, *taken)}
        yield _move(group, remaining(group), config)
    for group in groups(Activity.COMPUTE, lambda each: each.place.where):
        yield from _computes(group, counted, config)
    for activity in (Activity.SHARED_BANK, Activity.TAKEN_BANK):
        for group in groups(activity, lambda each: _pair(each, counted)):
            yield _conflict(group, remaining(group), counted)
    for group in groups(Activity.FENCE, lambda each: each.place.where):
        if (count := _total(group, "commands")) > 1:
            text = f"the fence {group[0].place.where or 'in the stream'} empties the pipeline"
            fix = "fence once, after the loop"
            yield Advice(
                cycles=_total(group, "gap"), kind="fence", text=f"{text} {count:,} times; {fix}"
            )
    late = {each.place.where for each in counted if each.tally.late}
    yield from _host([*own, *(each for each in host if each.where not in late)], sends=False)
    yield from _host([each for each in host if each.where in late], sends=True)


def _total(group: Sequence[Counted], field: str) -> int:
    return sum(getattr(each.tally, field) for each in group)


def _reloads(group: Sequence[Counted]) -> float:
    """How many times a tensor is loaded, if keeping it would help, and otherwise 0."""
    _, place, tensor, site = group[0]
    if tensor is None or place.activity != "load" or (site and not site.reloaded_by):
        return 0
    touched = max(each.tally.high for each in group) - min(each.tally.low for each in group)
    times = _total(group, "work") / max(min(tensor.size, touched), 1)
    return times if times >= _RELOADED else 0


def _reload(group: Sequence[Counted], times: float, cycles: int) -> Advice:
    _, place, tensor, site = group[0]
    fix = f"across {site.reloaded_by}" if site else "in the scratchpad, or use larger tiles"
    text = f"{tensor and tensor.name} is loaded {times:.0f} times {place.where}".rstrip()
    return Advice(
        cycles=round(cycles - cycles / times), kind="reload", text=f"{text}; keep it {fix}"
    )


def _move(group: Sequence[Counted], cycles: int, config: Config) -> Advice:
    (_, place, tensor, site), rows = group[0], _total(group, "rows")
    if tensor and (width := _total(group, "work") // max(rows, 1)) < config.dma_bus_bytes:
        fix = f"each row has only {width} bytes, so move wider tiles"
    elif tensor and rows < 2 * _total(group, "commands"):
        fix = "each moves a single row, so move several rows at once"
    elif site is None:
        fix = "send them among the computes of another tile"
    elif site.has_spare:
        fix = "pipeline them, or make the first and last tiles smaller"
    else:
        fix = "give it buffers=2, and pipeline them"
    text = f"the array waits for {place.activity}s of {place.tile or 'zeros'} {place.where}"
    return Advice(cycles=cycles, kind=place.activity, text=f"{text.rstrip()}; {fix}")


def _computes(
    group: Sequence[Counted], counted: Sequence[Counted], config: Config
) -> Iterator[Advice]:
    place, rows, count = group[0].place, _total(group, "rows"), max(_total(group, "commands"), 1)
    weights, cycles = _total(group, "weights"), _total(group, "cycles")
    products = (
        "the products"
        + (place.tile and f" into {place.tile}")
        + (place.where and f" {place.where}")
    )
    filled = _total(group, "work") / max(rows * config.dim**2, 1)
    text = f"{products} use {filled:.0%} of the array; make them {config.dim} wide and deep"
    yield Advice(cycles=round(rows * (1 - filled)), kind="padding", text=text)
    tile = next((_tile(counted[x.tally.tile]) for x in group if x.tally.tile), "the weights")
    text = f"{products} wait for preloads of {tile}; multiply more rows by each before changing it"
    yield Advice(cycles=weights, kind="weights", text=text)
    fix = (
        f"they have only {rows / count:.0f} rows each" if 0 < rows < count * config.dim / 2 else ""
    )
    text = f"the array fills and drains for {products}; {fix or 'put more of them in a row'}"
    yield Advice(cycles=cycles - rows - weights, kind="pipeline", text=text)


def _tile(writer: Counted) -> str:
    return writer.place.tile or f"the rows written {writer.place.where or 'earlier'}"


def _pair(conflict: Counted, counted: Sequence[Counted]) -> tuple[str, str]:
    return _tile(counted[conflict.tally.first]), _tile(counted[conflict.tally.second])


def _conflict(group: Sequence[Counted], cycles: int, counted: Sequence[Counted]) -> Advice:
    (one, other), (tally, place, _, site) = _pair(group[0], counted), group[0]
    numbers = sorted({each.tally.bank for each in group})
    banks = f"bank{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
    where, how = place.where and f" {place.where}", " with banks=" if site else ""
    if tally.activity == Activity.SHARED_BANK:
        both = f"two parts of {one}" if one == other else f"{one} and {other}"
        text = f"{both} share {banks}{where}; give each its own bank{how}"
    else:
        text = f"writes of {other} take {banks} while the array reads {one}{where}"
        text += f"; put them in another bank{how}"
    return Advice(cycles=cycles, kind="bank conflict", text=text)


def _host(places: Sequence[Place], *, sends: bool) -> Iterator[Advice]:
    """One piece of advice for each function, or else each line, which names its costliest lines."""
    groups: dict[str, Counter[Place]] = defaultdict(Counter)
    for place in (each for each in places if each.where):
        groups[place.function or place.where][replace(place, cycles=0)] += place.cycles
    for group in groups.values():
        (place, most), *others = group.most_common(_MOST_LINES)
        lines = [place.line, *(each.line for each, cycles in others if 2 * cycles >= most)]
        place = replace(place, line=", ".join(dict.fromkeys(filter(None, lines))))
        if sends:
            text = f"the host sends commands too slowly {place.where}; send fewer and larger ones"
        elif place.tile:
            text = f"the host computes {place.tile} {place.where}; give that work to the array"
        else:
            text = f"the array waits for the host's own code {place.where}"
            text += "; shorten it, or run it after sending commands"
        yield Advice(cycles=group.total(), kind="host", text=text)
