"""Running whole networks, and reporting what each layer cost."""

from gemmini_kernels._graph.assemble import assemble
from gemmini_kernels._graph.header import header
from gemmini_kernels._graph.network import Network
from gemmini_kernels._graph.options import Options
from gemmini_kernels._runner.connected import as_argument, check_inputs
from gemmini_kernels._runner.memory import check_memory
from gemmini_kernels._runner.result import timeline_of
from gemmini_kernels._runner.run import run_with

__all__ = [
    "Network",
    "Options",
    "as_argument",
    "assemble",
    "check_inputs",
    "check_memory",
    "header",
    "run_with",
    "timeline_of",
]
