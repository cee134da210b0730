"""What a run cost and found, as a `Report`, and as text and HTML."""

from gemmini_sim._report.report import Report, combine_reports, make_report, until_host_ends

__all__ = ["Report", "combine_reports", "make_report", "until_host_ends"]
