"""What a run cost and found, as a `Report`, and as text and HTML."""

from gemmini_sim._report.costs import (
    DEFAULT_TABLE,
    EVENTS,
    Costs,
    area_of,
    checked_costs,
    columns_of,
    cost_fields,
    nested,
)
from gemmini_sim._report.figures import ESTIMATES
from gemmini_sim._report.report import (
    Report,
    combine_reports,
    make_report,
    with_host,
)
from gemmini_sim._report.units import scaled_text, size_text

__all__ = [
    "DEFAULT_TABLE",
    "ESTIMATES",
    "EVENTS",
    "Costs",
    "Report",
    "area_of",
    "checked_costs",
    "columns_of",
    "combine_reports",
    "cost_fields",
    "make_report",
    "nested",
    "scaled_text",
    "size_text",
    "with_host",
]
