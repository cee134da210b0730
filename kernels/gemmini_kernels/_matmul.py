"""The matmul operator."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gemmini_kernels._matmul_schedule import Matmul
from gemmini_kernels._problem import DEFAULT_BUDGET, check_array, machine_or_new, solve
from gemmini_sim import GemminiError, Machine, Report


def matmul(
    a: NDArray[np.int8],
    b: NDArray[np.int8],
    *,
    bias: NDArray[np.int32] | None = None,
    scale: float = 1.0,
    relu: bool = False,
    dtype: DTypeLike = "int8",
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """Compile `a @ b + bias`, and run it on `machine` or on a new default one.

    `bias` is a row or a whole matrix. The sums wrap at 32 bits. With `dtype="int32"` they are the
    result; otherwise they go through ReLU if asked, are scaled, rounded half to even and saturated.
    """
    problem = describe(a, b, bias=bias, scale=scale, relu=relu, dtype=dtype)
    operands: list[NDArray[Any]] = [a, b] if bias is None else [a, b, bias]
    return solve(problem, operands, machine_or_new(machine), budget)


def describe(
    a: NDArray[Any],
    b: NDArray[Any],
    *,
    bias: NDArray[Any] | None,
    scale: float,
    relu: bool,
    dtype: DTypeLike,
) -> Matmul:
    """The problem that these operands pose, if they pose one."""
    for name, matrix in (("A", a), ("B", b)):
        check_array(name, matrix, "int8")
        if matrix.ndim != 2 or not matrix.size:
            raise GemminiError(f"{name} has shape {matrix.shape}; it must be a non-empty matrix")
    (m, k), (rows, n) = a.shape, b.shape
    if k != rows:
        raise GemminiError(f"A is {m}x{k} and B is {rows}x{n}; B needs a row for each column of A")
    if bias is not None:
        check_array("the bias", bias, "int32")
        if bias.shape not in ((n,), (m, n)):
            raise GemminiError(f"the bias has shape {bias.shape}; it must be {(n,)} or {(m, n)}")
    output = getattr(dtype, "__name__", str(dtype))
    if output not in ("int8", "int32"):
        raise GemminiError(f"the element type is {output}; it must be int8 or int32")
    if output == "int32" and (relu or scale != 1):
        raise GemminiError("an int32 result is the raw sum: the hardware applies no scale or ReLU")
    bias_shape = None if bias is None else bias.shape
    return Matmul(m=m, n=n, k=k, bias_shape=bias_shape, scale=scale, relu=relu, dtype=output)
