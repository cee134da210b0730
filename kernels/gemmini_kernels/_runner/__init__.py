"""Running whole networks, and reporting what each layer cost."""

from gemmini_kernels._graph.assemble import assemble
from gemmini_kernels._graph.header import header
from gemmini_kernels._graph.network import Model, Network
from gemmini_kernels._graph.options import Options
from gemmini_kernels._graph.program import Program, carrier
from gemmini_kernels._runner.inputs import checked_inputs
from gemmini_kernels._runner.memory import check_memory
from gemmini_kernels._runner.result import timeline_of
from gemmini_kernels._runner.run import calibrated_on, load_with, run_with

__all__ = [
    "Model",
    "Network",
    "Options",
    "Program",
    "assemble",
    "calibrated_on",
    "carrier",
    "check_memory",
    "checked_inputs",
    "header",
    "load_with",
    "run_with",
    "timeline_of",
]
