"""The findings that a user has asked to drop. Compiled code tests each before it counts it."""

from collections.abc import Sequence

from gemmini_sim._errors import GemminiError
from gemmini_sim._native import Record, Span, attach_rows, compiled, items

_EVERYWHERE = -(2**63), 2**63 - 1


class IgnoredSites(Record):
    """A kind of finding, by its model's number for it, and a range of site ids to ignore it in."""

    kind: int
    first: int
    last: int


@compiled
def is_ignored(ignored: Span[IgnoredSites], kind: int, site: int) -> bool:
    for index in range(ignored.length):
        sites = items(ignored)[index]
        if sites.kind == kind and sites.first <= site <= sites.last:
            return True
    return False


def _parse(rule: str, known: list[str]) -> tuple[str, str]:
    kind, colon, function = (part.strip() for part in str(rule).partition(":"))
    if kind not in known:
        import difflib

        close = difflib.get_close_matches(kind, known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"they are {', '.join(sorted(known))}"
        raise GemminiError(f"no kind of finding is called {kind!r}; {hint}")
    if colon and not function:
        raise GemminiError(f"{rule!r} has no function after its colon")
    return kind, function


class Ignored:
    """Keeps one machine's tables of `IgnoredSites` up to date, as its sites become known.

    A rule is KIND or KIND:FUNCTION. Each of `tables` comes with the names of its model's kinds, in
    the order of their numbers; a model that is off has no span.
    """

    def __init__(
        self,
        rules: Sequence[str],
        tables: Sequence[tuple[Span[IgnoredSites] | None, Sequence[str]]],
    ) -> None:
        known = [kind for _, kinds in tables for kind in kinds]
        self._rules = [_parse(rule, known) for rule in rules]
        self._tables = [(span, kinds) for span, kinds in tables if span is not None]
        self._runs: list[tuple[str, int, int]] = []
        self.functions = sorted({function for _, function in self._rules if function})
        self.place("", [_EVERYWHERE])

    def place(self, function: str, runs: Sequence[tuple[int, int]]) -> None:
        """Apply the rules that name a function, given the (first, last) ranges of its site ids."""
        added = [(kind, *run) for kind, name in self._rules if name == function for run in runs]
        if not added:
            return
        self._runs += added
        for span, kinds in self._tables:
            rows = [(kinds.index(kind), *run) for kind, *run in self._runs if kind in kinds]
            attach_rows(span, rows)
