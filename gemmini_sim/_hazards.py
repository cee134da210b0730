"""Findings, as users see them."""

from collections.abc import Sequence
from typing import Literal

from gemmini_sim._errors import GemminiError
from gemmini_sim._frozen import Frozen, field, replace

LONG_AGO = -1
"""The first cycle of a forgotten move, whose last is then only an upper bound."""


class Hazard(Frozen):
    """A finding: a race, or a legal command that is probably a mistake."""

    kind: str
    """A short name that scripts can match, such as "host-read"."""
    severity: Literal["error", "warning"]
    message: str
    """A headline, then an indented line for each access and for the fix."""
    count: int = 1
    """How often it happened. The message describes the first time."""
    _command: int = field(default=-1, is_hidden=True)
    """A timeline marks the finding at this command, or at `_cycle` if that is known."""
    _cycle: int = field(default=-1, is_hidden=True)
    _brief: bool = field(default=False, is_hidden=True)
    """Whether it prints as one line: its headline and its kind."""

    def to_dict(self) -> dict[str, str | int]:
        """The finding as `--json` prints it."""
        return {
            "kind": self.kind,
            "severity": self.severity,
            "message": self.message,
            "count": self.count,
        }

    def __str__(self) -> str:
        headline, newline, details = self.message.partition("\n")
        repeats = f" ({self.count:,} times)" if self.count > 1 else ""
        if self._brief:
            return f"{self.severity}: {headline}{repeats} [{self.kind}]"
        return f"{self.severity}: {headline}{repeats}{newline}{details}"


def position_of(hazard: Hazard) -> tuple[int, int]:
    """The index of a finding's command, and the cycle of its host access or else -1."""
    return hazard._command, hazard._cycle  # noqa: SLF001


def paragraphs(hazards: Sequence[Hazard], *, verbose: bool) -> list[str]:
    """The findings as text. Unless `verbose`, the brief ones come last, a line each."""
    brief = [] if verbose else [each for each in hazards if each._brief]  # noqa: SLF001
    full = [str(replace(each, _brief=False)) for each in hazards if each not in brief]
    return [*full, "\n".join(map(str, brief))] if brief else full


class HazardError(GemminiError):
    """A finding of severity "error", under `hazards="raise"`."""

    hazard: Hazard

    def __init__(self, hazard: Hazard) -> None:
        # Pickle rebuilds an exception from its `args`.
        super().__init__(hazard)
        self.hazard = hazard

    def __str__(self) -> str:
        return self.hazard.message
