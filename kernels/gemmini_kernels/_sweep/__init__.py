"""Timing one workload on many configurations."""

from gemmini_kernels._sweep.driver import sweep
from gemmini_kernels._sweep.grid import points, spelled
from gemmini_kernels._sweep.plot import EXTRAPOLATED, MARK
from gemmini_kernels._sweep.table import Row, Table
from gemmini_kernels._sweep.workload import Workload, network_workload, operator_workload

__all__ = [
    "EXTRAPOLATED",
    "MARK",
    "Row",
    "Table",
    "Workload",
    "network_workload",
    "operator_workload",
    "points",
    "spelled",
    "sweep",
]
