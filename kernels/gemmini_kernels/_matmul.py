"""The matmul operator."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import gemmini_compiler as gc
from gemmini_compiler._backends.kernel import Kernel
from gemmini_kernels._matmul_schedule import Matmul, choose_tiling, define, schedule
from gemmini_sim import Config, GemminiError, Machine, Report


def matmul(
    a: NDArray[np.int8],
    b: NDArray[np.int8],
    *,
    bias: NDArray[np.int32] | None = None,
    scale: float = 1.0,
    relu: bool = False,
    dtype: DTypeLike = "int8",
    machine: Machine | None = None,
) -> tuple[NDArray[Any], Report]:
    """Compile `a @ b + bias`, and run it on `machine` or on a new default one.

    `bias` is a row or a whole matrix. The sums wrap at 32 bits. With `dtype="int32"` they are the
    result; otherwise they go through ReLU if asked, are scaled, rounded half to even and saturated.
    """
    problem = describe(a, b, bias=bias, scale=scale, relu=relu, dtype=dtype)
    machine = machine or Machine()
    result = run(compile_matmul(problem, machine.config), machine, a, b, bias, problem.dtype)
    return result, machine.report()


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
        _check_type(name, matrix, "int8")
        if matrix.ndim != 2 or not matrix.size:
            raise GemminiError(f"{name} has shape {matrix.shape}; it must be a non-empty matrix")
    (m, k), (rows, n) = a.shape, b.shape
    if k != rows:
        raise GemminiError(f"A is {m}x{k} and B is {rows}x{n}; B needs a row for each column of A")
    if bias is not None:
        _check_type("the bias", bias, "int32")
        if bias.shape not in ((n,), (m, n)):
            raise GemminiError(f"the bias has shape {bias.shape}; it must be {(n,)} or {(m, n)}")
    output = getattr(dtype, "__name__", str(dtype))
    if output not in ("int8", "int32"):
        raise GemminiError(f"the element type is {output}; it must be int8 or int32")
    if output == "int32" and (relu or scale != 1):
        raise GemminiError("an int32 result is the raw sum: the hardware applies no scale or ReLU")
    bias_shape = None if bias is None else bias.shape
    return Matmul(m=m, n=n, k=k, bias_shape=bias_shape, scale=scale, relu=relu, dtype=output)


def _check_type(name: str, array: object, dtype: str) -> None:
    if not isinstance(array, np.ndarray):
        raise GemminiError(f"{name} is a {type(array).__name__}; it must be a numpy array")
    if array.dtype.name != dtype:
        raise GemminiError(f"{name} holds {array.dtype}; it must hold {dtype}")


def compile_matmul(problem: Matmul, config: Config, fences: str = "auto") -> Kernel:
    tensors = define(problem)
    steps = schedule(tensors, choose_tiling(problem, config), config.dim)
    return gc.build(steps, tensors, config, fences=fences, name="matmul")


def run(
    kernel: Kernel,
    machine: Machine,
    a: NDArray[np.int8],
    b: NDArray[np.int8],
    bias: NDArray[np.int32] | None,
    dtype: str,
) -> NDArray[Any]:
    """Place the operands in DRAM, run the kernel, and read the result as the host."""
    inputs = [machine.array(a, "A"), machine.array(b, "B")]
    inputs += [] if bias is None else [machine.array(bias, "bias")]
    output = machine.alloc((len(a), b.shape[1]), dtype, "C")
    kernel(machine, *inputs, output)
    return output.numpy()
