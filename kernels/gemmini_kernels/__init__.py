"""Tuned Gemmini operators on numpy arrays, a runner for whole networks, and sweeps."""

from typing import TYPE_CHECKING

from gemmini_sim._host import lazy_names

if TYPE_CHECKING:
    from gemmini_kernels._operators.add import add
    from gemmini_kernels._operators.average_pool import average_pool2d, global_average_pool2d
    from gemmini_kernels._operators.conv.operator import conv2d
    from gemmini_kernels._operators.matmul.operator import matmul
    from gemmini_kernels._operators.max_pool import max_pool2d
    from gemmini_kernels._operators.normalize import igelu, layernorm, softmax
    from gemmini_kernels._runner.result import NetworkResult
    from gemmini_kernels._runner.run import load_network, run_network
    from gemmini_kernels._runner.saving import save_quantized
    from gemmini_kernels._sweep.driver import sweep
    from gemmini_kernels._sweep.reader import read_sweep
    from gemmini_kernels._sweep.result import SweepResult
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "gemmini_kernels._operators.add": "add",
            "gemmini_kernels._operators.average_pool": "average_pool2d global_average_pool2d",
            "gemmini_kernels._operators.conv.operator": "conv2d",
            "gemmini_kernels._operators.matmul.operator": "matmul",
            "gemmini_kernels._operators.max_pool": "max_pool2d",
            "gemmini_kernels._operators.normalize": "igelu layernorm softmax",
            "gemmini_kernels._runner.result": "NetworkResult",
            "gemmini_kernels._runner.run": "load_network run_network",
            "gemmini_kernels._runner.saving": "save_quantized",
            "gemmini_kernels._sweep.driver": "sweep",
            "gemmini_kernels._sweep.reader": "read_sweep",
            "gemmini_kernels._sweep.result": "SweepResult",
        },
    )
del TYPE_CHECKING, lazy_names

__all__ = [
    "NetworkResult",
    "SweepResult",
    "add",
    "average_pool2d",
    "conv2d",
    "global_average_pool2d",
    "igelu",
    "layernorm",
    "load_network",
    "matmul",
    "max_pool2d",
    "read_sweep",
    "run_network",
    "save_quantized",
    "softmax",
    "sweep",
]
