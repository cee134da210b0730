"""The findings that a user has asked to drop. Compiled code tests each before it counts it."""

from collections.abc import Sequence

import numpy as np

from gemmini_sim._native import Record, Span, attach, dtype_of, items, kernel

_EVERYWHERE = -(2**63), 2**63 - 1


class IgnoredSites(Record):
    """The findings of one kind, as their model numbers it, from a run of site ids."""

    kind: int
    first: int
    last: int


@kernel
def is_ignored(ignored: Span[IgnoredSites], kind: int, site: int) -> bool:
    for index in range(ignored.length):
        sites = items(ignored)[index]
        if sites.kind == kind and sites.first <= site <= sites.last:
            return True
    return False


class Ignored:
    """Keeps one machine's tables of `IgnoredSites` up to date, as its sites become known.

    `rules` pairs a kind with a function, or with "" for every place. Each of `tables` comes with
    the names of its model's kinds, in the order of their numbers.
    """

    def __init__(
        self,
        rules: Sequence[tuple[str, str]],
        tables: Sequence[tuple[Span[IgnoredSites], Sequence[str]]],
    ) -> None:
        self._rules, self._tables = rules, tables
        self._runs: list[tuple[str, int, int]] = []
        self.functions = {function for _, function in rules if function}
        self.place("", [_EVERYWHERE])

    def place(self, function: str, runs: Sequence[tuple[int, int]]) -> None:
        """Note that runs of site ids, each from a first to a last, are in a function."""
        added = [(kind, *run) for kind, name in self._rules if name == function for run in runs]
        if not added:
            return
        self._runs += added
        for span, kinds in self._tables:
            rows = [(kinds.index(kind), *run) for kind, *run in self._runs if kind in kinds]
            attach(span, np.array(rows, dtype_of(IgnoredSites)))
