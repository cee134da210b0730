"""The operators. This module exports what the command line needs of them."""

from gemmini_kernels._operators.arguments import check_int8
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.conv.operator import as_problem, describe_conv
from gemmini_kernels._operators.explain import explain_schedule
from gemmini_kernels._operators.matmul.operator import describe_matmul
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import (
    DEFAULT_BUDGET,
    Compiled,
    Problem,
    compile_problem,
    run,
)
from gemmini_kernels._operators.reference import conv2d as reference_conv2d
from gemmini_kernels._operators.reference import float_matmul as reference_float_matmul
from gemmini_kernels._operators.reference import matmul as reference_matmul
from gemmini_kernels._operators.seeded import filling_scale, random_operands
from gemmini_kernels._operators.windows import Window

__all__ = [
    "DEFAULT_BUDGET",
    "Compiled",
    "Conv",
    "Matmul",
    "Problem",
    "Window",
    "as_problem",
    "check_int8",
    "compile_problem",
    "describe_conv",
    "describe_matmul",
    "explain_schedule",
    "filling_scale",
    "random_operands",
    "reference_conv2d",
    "reference_float_matmul",
    "reference_matmul",
    "run",
]
