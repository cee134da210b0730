"""Traces: where a run's time goes, as a Perfetto file or an HTML page.

`recorder` records each command's cycles as a simulator runs, and `tracer` makes a `Trace` of them.
`chain` joins the traces of several runs. `make_timeline` names the commands and lays them out, and
`write_trace` and `write_html` save the result.
"""

from gemmini_sim._report.panels import Layer, notebook_card
from gemmini_sim._report.profile import join_profiles
from gemmini_sim._trace.chrome import write_trace
from gemmini_sim._trace.page import page_head, write_html
from gemmini_sim._trace.timeline import Timeline, make_timeline
from gemmini_sim._trace.tracer import Trace, Tracer, chain

__all__ = [
    "Layer",
    "Timeline",
    "Trace",
    "Tracer",
    "chain",
    "join_profiles",
    "make_timeline",
    "notebook_card",
    "page_head",
    "write_html",
    "write_trace",
]
