"""The matmul operator."""

from math import prod
from typing import Any

from numpy.typing import DTypeLike, NDArray

from gemmini_compiler._ir import types_of
from gemmini_kernels._operators import arguments as check
from gemmini_kernels._operators.arguments import Shape
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, solve
from gemmini_sim import Config, GemminiError, Machine, Report


def matmul(
    a: NDArray[Any],
    b: NDArray[Any],
    *,
    bias: NDArray[Any] | None = None,
    scale: float = 1.0,
    relu: bool = False,
    dtype: DTypeLike | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    dataflow: str | None = None,
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """Compile `a @ b + bias`, and run it on `machine` or on a new default one.

    The operands have the configuration's element type. As in numpy, either may be a vector or a
    stack of matrices. `transpose_a` and `transpose_b` say that an operand is given with its last
    two dimensions swapped. `bias` is a row or one whole matrix, of the accumulator's type.

    With the accumulator's type as `dtype`, the sums are the result. Otherwise they go through ReLU
    if asked, are scaled, and are rounded to the element type. `dataflow` is "ws" or "os".
    """
    machine = check.machine_or_new(machine)
    narrow, wide = types_of(machine.config)
    problem, shape = describe_matmul(
        check.shape_of("A", a, narrow),
        check.shape_of("B", b, narrow),
        machine.config,
        bias=None if bias is None else check.shape_of("the bias", bias, wide),
        scale=scale,
        relu=relu,
        dtype=dtype,
        transposed="a" * bool(transpose_a) + "b" * bool(transpose_b),
        dataflow=dataflow,
    )
    result, report = solve(problem, [a, b] if bias is None else [a, b, bias], machine, budget)
    return result.reshape(shape), report


def describe_matmul(
    a: Shape,
    b: Shape,
    config: Config,
    *,
    bias: Shape | None = None,
    scale: float = 1.0,
    relu: bool = False,
    dtype: DTypeLike | None = None,
    transposed: str = "",
    dataflow: str | None = None,
) -> tuple[Matmul, Shape]:
    """Check the shapes and options. Returns the problem, and the result's shape as in numpy."""
    transposed = "".join(
        name for name, shape in (("a", a), ("b", b)) if name in transposed and len(shape) > 1
    )
    m, k = (1, *a)[-2:][:: -1 if "a" in transposed else 1]
    rows, n = (b[-2:] if len(b) > 1 else (*b, 1))[:: -1 if "b" in transposed else 1]
    if k != rows:
        raise GemminiError(f"A is {m}x{k} and B is {rows}x{n}; B needs a row for each column of A")
    stack, batched = _stack(a[:-2], b[:-2])
    own = (m,) * (len(a) > 1) + (n,) * (len(b) > 1)
    biases = {(n,): (n,), (m, n): (m, n)} | ({own: (m, n)} if own not in ((), (n,)) else {})
    if bias is not None and bias not in biases:
        raise GemminiError(f"the bias has shape {bias}; it must be {' or '.join(map(str, biases))}")
    bias = None if bias is None else biases[bias]
    batch = prod(stack)
    if batched == "a" and "a" not in transposed and bias != (m, n):
        # Matrices that share their weights are one tall matrix.
        batch, m = 1, batch * m
    scale = check.as_scale(scale)
    problem = Matmul(
        m=m,
        n=n,
        k=k,
        batch=batch,
        batched=batched if batch > 1 else "ab",
        transposed=transposed,
        bias_shape=bias,
        scale=scale,
        relu=bool(relu),
        dtype=check.result_type(dtype, scale, relu, config),
        dataflow=_check_dataflow(dataflow, config),
    )
    return problem, (*stack, *own)


def _stack(a: Shape, b: Shape) -> tuple[Shape, str]:
    """The result's leading dimensions, and which operands have more than one matrix."""
    a, b = ((1,) * (max(len(a), len(b)) - len(shape)) + shape for shape in (a, b))
    batched = "a" * (prod(a) > 1) + "b" * (prod(b) > 1)
    if batched == "ab" and a != b:
        raise GemminiError(
            f"A is a stack of {a} matrices and B of {b}; "
            "the two must be the same, unless one is a single matrix"
        )
    return (a if "a" in batched else b), batched


def _check_dataflow(dataflow: str | None, config: Config) -> str | None:
    if dataflow not in (None, "ws", "os"):
        raise GemminiError(f"dataflow is {dataflow!r}; it must be 'ws' or 'os'")
    if dataflow and config.dataflow not in ("both", dataflow):
        raise GemminiError(
            f"dataflow is {dataflow!r}, and this configuration has only {config.dataflow!r}"
        )
    return dataflow
