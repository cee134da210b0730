"""Timing workloads on many configurations, and choosing among them."""

from gemmini_kernels._sweep.driver import Plan, complete
from gemmini_kernels._sweep.grid import points
from gemmini_kernels._sweep.plot import MARK, caveats, cells_of, check_plot, write_plot
from gemmini_kernels._sweep.reader import read_sweep
from gemmini_kernels._sweep.result import Limits, SweepResult, settings_of
from gemmini_kernels._sweep.table import Table
from gemmini_kernels._sweep.workload import Workload, network_workload, operator_workload

__all__ = [
    "MARK",
    "Limits",
    "Plan",
    "SweepResult",
    "Table",
    "Workload",
    "caveats",
    "cells_of",
    "check_plot",
    "complete",
    "network_workload",
    "operator_workload",
    "points",
    "read_sweep",
    "settings_of",
    "write_plot",
]
