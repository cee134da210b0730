"""Operators for Gemmini, each a schedule in the compiler's language, on numpy arrays."""

from gemmini_kernels._add import add
from gemmini_kernels._conv import conv2d
from gemmini_kernels._matmul import matmul
from gemmini_kernels._networks.result import NetworkResult
from gemmini_kernels._networks.runner import load_network, run_network
from gemmini_kernels._normalize import igelu, layernorm, softmax
from gemmini_kernels._pool import average_pool2d, global_average_pool2d, max_pool2d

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
