"""Collects a `Profile` for a simulator, and puts the timing model's tallies in the user's terms."""

import re
import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from gemmini_sim._config import Config
from gemmini_sim._native import attach_zeros, bytes_of
from gemmini_sim._profile.advice import Counted, Stretch, advise
from gemmini_sim._report.profile import Place, Profile, Tensor, make_profile
from gemmini_sim._site import Site, TileSite
from gemmini_sim._timing import Timing
from gemmini_sim._timing.state.profile import Activity, Tally
from gemmini_sim._timing.state.station import Unit
from gemmini_sim._visibility.messages import Array, CodeSite

_WHERE = re.compile(r"(?:in loop (\S+)|at (.*)|(?:in )?(.*?))(?: \((.*)\))?", re.S)
"""A loop, a line or a function, and then perhaps a line."""
_ACTIVITIES = {
    Activity.LOAD: "load",
    Activity.STORE: "store",
    Activity.SHARED_BANK: "bank conflict",
    Activity.TAKEN_BANK: "bank conflict",
}


class Names(Protocol):
    def buffer_at(self, address: int, /) -> Array | None: ...
    def site(self, site: int, /) -> Site | None: ...


def place_of(site: Site | None) -> Place:
    """A site as a place of the host's, with no cycles."""
    place = Place(cycles=0, activity="host")
    if isinstance(site, CodeSite):
        return replace(place, function=site.function, line=site.line)
    found = _WHERE.fullmatch(site.where if site else "")
    assert found is not None
    loop, at, rest, line = found.groups("")
    tile = site.tile if isinstance(site, TileSite) else ""
    return replace(place, tile=tile, loop=loop, function=rest, line=line or at)


def _shares(weights: Mapping[Place, int], most: int) -> Counter[Place]:
    """The weights, scaled down if they come to over `most`."""
    total, shares, given, seen = sum(weights.values()), Counter[Place](), 0, 0
    for place, weight in weights.items():
        seen += weight
        shares[place] = seen * min(most, total) // max(total, 1) - given
        given += shares[place]
    return shares


class Profiler:
    def __init__(self, timing: Timing, config: Config) -> None:
        self._timing, self._config, self._counts = timing, config, timing.start_profile()
        self._calls: dict[tuple[str, tuple[tuple[str, Stretch], ...]], int] = {("", ()): 0}
        self._call: tuple[str, dict[str, Stretch]] = "", {}
        self.alone = Counter[Place]()
        """The host's cycles in long runs of its own code."""
        self.between = Counter[Place]()
        """Its cycles between commands, which the accelerator is likelier to hide."""

    def set_boundaries(self, addresses: Sequence[int]) -> None:
        """Tell apart the moves on either side of each address. They must be in rising order."""
        if len(addresses) != self._counts.boundaries.length:
            array = attach_zeros(self._counts.boundaries, len(addresses))
            bytes_of(array)[:] = struct.pack(f"{len(addresses)}q", *addresses)

    def enter(self, site: Site | None, tensors: Mapping[str, tuple[str, int, int]]) -> None:
        """Later commands are from this call. `tensors` has each buffer's name, address and size."""
        call = place_of(site).function
        arguments = {
            own: Stretch(f"{name} of {call}" if call and name == own else name, address, size)
            for own, (name, address, size) in tensors.items()
        }
        self._call = call, arguments
        self._counts.call = self._calls.setdefault(
            (call, tuple(arguments.items())), len(self._calls)
        )

    def add_function(self, site: Site, cycles: int) -> None:
        place, (call, arguments) = place_of(site), self._call
        tile = arguments[place.tile].name if place.tile in arguments else place.tile
        self.alone[replace(place, tile=tile, function=call or place.function)] += cycles

    def finished(self, names: Names, cycles: int) -> Profile:
        """The profile of a run of this many cycles. The machine does not advance."""
        counts = self._timing.finished_profile(self._counts)
        tallies = [counts.tallies[n] for n in range(counts.used + 1)]
        # A last preload, or a flush, can go on for a moment after the accelerator counts as idle.
        excess = sum(each.cycles for each in tallies) - cycles
        for tally in (tallies[counts.latest[Unit.EXECUTE]], *tallies):
            cut = min(max(excess, 0), tally.cycles)
            tally.cycles, excess = tally.cycles - cut, excess - cut
        unnamed = list(_unnamed(tallies, names))
        counted = [self._counted(each, names, unnamed) for each in tallies]
        places = [each.place for each in counted]
        own, others = self._host(counted, cycles - sum(each.cycles for each in places))
        advice = advise(counted, own, others, self._config)
        return make_profile(cycles, advice, [*places, *own, *others], _tensors(counted))

    def _counted(self, tally: Tally, names: Names, unnamed: Sequence[Stretch]) -> Counted:
        site, (call, arguments) = names.site(tally.site), [*self._calls][tally.call]
        place, tensor = place_of(site), None
        if tally.high:
            tensor = dict(arguments).get(site.tensor) if isinstance(site, TileSite) else None
            if tensor is None and (array := names.buffer_at(tally.low)):
                tensor = Stretch(array.name or "", array.address, array.nbytes)
            tensor = tensor or next(x for x in unnamed if 0 <= tally.low - x.address < x.size)
        place = replace(
            place,
            cycles=tally.cycles,
            activity=_ACTIVITIES.get(Activity(tally.activity), "compute"),
            tile=place.tile or (tensor.name if tensor else ""),
            function=call or place.function,
        )
        return Counted(tally, place, tensor, site if isinstance(site, TileSite) else None)

    def _host(self, counted: Sequence[Counted], cycles: int) -> list[list[Place]]:
        """Share out the host's cycles: those of its own long runs, and then the others."""
        late = Counter[Place]()
        for each in counted:
            late[replace(each.place, cycles=0, activity="host")] += each.tally.late
        own, others = _shares(self.alone, cycles), Counter[Place]()
        for weights in (self.between, late, {place_of(None): cycles}):
            others += _shares(weights, cycles - own.total() - others.total())
        return [[replace(x, cycles=n) for x, n in each.items()] for each in (own, others)]


def _unnamed(tallies: Sequence[Tally], names: Names) -> Iterator[Stretch]:
    """The runs of addresses that moves touch outside every array, as on a binary's heap."""
    runs: list[list[int]] = []
    for low, high in sorted(
        (x.low, x.high) for x in tallies if x.high and not names.buffer_at(x.low)
    ):
        if runs and low < runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], high)
        else:
            runs.append([low, high])
    return (Stretch(f"memory at {low % 2**64:#x}", low, high - low) for low, high in runs)


def _tensors(counted: Sequence[Counted]) -> Iterator[Tensor]:
    moved: dict[Stretch, Counter[str]] = {}
    for each in counted:
        if each.tensor is not None:
            moved.setdefault(each.tensor, Counter())[each.place.activity] += each.tally.work
    for (name, _, size), counts in moved.items():
        yield Tensor(
            name=name, size_bytes=size, loaded_bytes=counts["load"], stored_bytes=counts["store"]
        )
