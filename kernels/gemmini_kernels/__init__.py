"""Tuned Gemmini operators on numpy arrays, and a runner for whole networks."""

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
        },
    )
del TYPE_CHECKING, lazy_names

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
    "save_quantized",
    "softmax",
]
