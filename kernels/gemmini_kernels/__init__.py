"""Tuned Gemmini operators on numpy arrays, and a runner for whole networks."""

from gemmini_kernels._operators.add import add
from gemmini_kernels._operators.average_pool import average_pool2d, global_average_pool2d
from gemmini_kernels._operators.conv.operator import conv2d
from gemmini_kernels._operators.matmul.operator import matmul
from gemmini_kernels._operators.max_pool import max_pool2d
from gemmini_kernels._operators.normalize import igelu, layernorm, softmax
from gemmini_kernels._runner.result import NetworkResult
from gemmini_kernels._runner.run import load_network, run_network

__all__ = [
    "NetworkResult",
    "add",
    "average_pool2d",
    "conv2d",
    "global_average_pool2d",
    "igelu",
    "layernorm",
    "load_network",
    "matmul",
    "max_pool2d",
    "run_network",
    "softmax",
]
