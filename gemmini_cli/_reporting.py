"""What `options.reporting` asks for: a profile, a table of costs, a trace and a page."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gemmini_sim._trace import Timeline


class Reporting:
    def __init__(
        self,
        trace: Path | None = None,
        html: Path | None = None,
        profile: bool = False,
        costs: Path | None = None,
    ) -> None:
        from gemmini_sim._report import Costs, checked_costs

        self.trace, self.html, self.is_traced = trace, html, bool(trace or html)
        self.settings: dict[str, Any] = {
            "trace": self.is_traced,
            "profile": profile or self.is_traced,
            "costs": checked_costs(Costs.load(costs) if costs else None),
        }
        """The arguments of a `Machine`, and of whatever makes one."""

    @property
    def by_option(self) -> dict[str, Path | None]:
        """The paths in the form that `check_outputs` takes."""
        return {"--trace": self.trace, "--html": self.html}

    def write(self, timeline: Timeline) -> None:
        from gemmini_sim._trace import write_html, write_trace

        if self.trace:
            write_trace(self.trace, timeline)
        if self.html:
            write_html(self.html, timeline)
