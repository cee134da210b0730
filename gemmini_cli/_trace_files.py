"""The files that `--trace` and `--html` write."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gemmini_sim._trace import Timeline


class TraceFiles:
    """The paths from `options.trace_files`. An instance is true if either was given."""

    def __init__(self, trace: Path | None, html: Path | None) -> None:
        self.trace, self.html = trace, html

    def __bool__(self) -> bool:
        return bool(self.trace or self.html)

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
