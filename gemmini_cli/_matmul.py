"""`gemmini-sim matmul`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli import _workloads as workloads
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._status import Status

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gemmini_cli._operator import Job
    from gemmini_kernels._operators import Matmul
    from gemmini_sim import Config

matmul_options = options.together(
    click.argument("sizes", nargs=-1, metavar="[M N K]"),
    click.option("--a", type=options.INPUT, metavar="A.npy", help="Read the M x K matrix A."),
    click.option("--b", type=options.INPUT, metavar="B.npy", help="Read the K x N matrix B."),
    click.option("--bias", is_flag=True, help="Add a random bias row. Not with --a and --b."),
    workloads.relu,
    click.option(
        "--scale",
        type=float,
        help="Multiply the sums by this before rounding them.  "
        "[default: 1, but for random int8 operands the scale that fills the int8 range]",
    ),
    workloads.full,
    workloads.budget,
)


@click.command(cls=SimulatorCommand, context_settings={"ignore_unknown_options": True})
@matmul_options
@workloads.run_options
def matmul(**given: Any) -> Status:
    """Simulate C[M,N] = A[M,K] B[K,N], and check it against numpy.

    Give M N K for seeded random operands, or --a and --b for your own. Those must hold the
    configuration's element type: int8, float32, float16, or bfloat16 as uint16 bits.
    """
    from gemmini_cli._operator import run_job

    return run_job(matmul_job, **given)


def matmul_job(
    config: Config,
    sizes: tuple[str, ...],
    *,
    a: Path | None = None,
    b: Path | None = None,
    bias: bool = False,
    relu: bool = False,
    scale: float | None = None,
    full: bool = False,
    budget: int | None = None,
) -> Job:
    from gemmini_cli._operator import Job
    from gemmini_compiler._ir import types_of
    from gemmini_kernels._operators import describe_matmul, filling_scale, random_operands

    shape = [_size(text) for text in sizes]
    narrow, wide = types_of(config)
    dtype = wide if full else narrow
    if a and b and not shape:
        if bias:
            raise click.UsageError("--bias is random, so it goes with M N K, not with --a and --b")
        operands = [_read_matrix(path, narrow) for path in (a, b)]
    elif len(shape) == 3 and not (a or b):
        m, n, k = shape
        _check_memory(m, n, k, narrow, dtype)
        operands = random_operands([(m, k), (k, n)], narrow, k, n if bias else None)
        scale = filling_scale(k) if scale is None and dtype == "int8" else scale
    else:
        raise click.UsageError("give either the three sizes M N K, or both --a and --b")

    problem, _ = describe_matmul(
        operands[0].shape,
        operands[1].shape,
        config,
        bias=operands[2].shape if bias else None,
        scale=1.0 if scale is None else scale,
        relu=relu,
        dtype=dtype,
    )
    m, n, k = problem.m, problem.n, problem.k
    _check_memory(m, n, k, narrow, dtype)
    extras = (" + bias" if bias else "") + (", ReLU" if relu else "")
    return Job(
        title=f"matmul C[{m},{n}] = A[{m},{k}] B[{k},{n}]{extras}, {dtype} out",
        problem=problem,
        config=config,
        budget=budget,
        operands=operands,
        reference=lambda: _reference(problem, config, *operands),
    )


def _reference(
    problem: Matmul, config: Config, a: NDArray[Any], b: NDArray[Any], bias: Any = None
) -> NDArray[Any]:
    from gemmini_kernels._operators import reference_float_matmul, reference_matmul

    store: dict[str, Any] = {"scale": problem.scale, "relu": problem.relu, "dtype": problem.dtype}
    if config.element == "int8":
        return reference_matmul(a, b, bias=bias, **store)
    stationary = config.dataflow == "os"
    return reference_float_matmul(
        a, b, config.dim, bias=bias, output_stationary=stationary, **store
    )


def _read_matrix(path: Path, element: str) -> NDArray[Any]:
    from gemmini_cli._arrays import read_array
    from gemmini_compiler._ir import storage

    matrix = read_array(path, storage(element).name)
    if matrix.ndim != 2:
        raise click.UsageError(f"{path} has shape {matrix.shape}; it must be a non-empty matrix")
    return matrix.astype(storage(element), copy=False)


def _size(text: str) -> int:
    """Parse a size. click passes unknown options here, so that -5 is reported as a bad size."""
    try:
        size = int(text)
    except ValueError:
        size = 0
        if text.startswith("-") and not text[1:2].isdigit():
            raise click.NoSuchOption(text) from None
    if size < 1:
        raise click.UsageError(f"a size is {text!r}; M, N and K must be positive integers")
    return size


def _check_memory(m: int, n: int, k: int, element: str, result: str) -> None:
    from gemmini_compiler._ir import ELEMENT_BYTES

    size = (m * k + k * n) * ELEMENT_BYTES[element] + m * n * ELEMENT_BYTES[result]
    workloads.check_memory(f"a {m}x{n}x{k} matmul", size)
