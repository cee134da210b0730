"""`gemmini-sim matmul`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._status import Status

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gemmini_cli._operator import Job

_SEED = 0
_INT8_DEVIATION = 74
"""The standard deviation of a uniformly random int8."""
_RESULT_DEVIATION = 40
"""What random sums are scaled to: most of the int8 range is used, and a few saturate."""
_COPIES = 3
"""Of each array: the host's, the simulated DRAM's, and one in passing or for checking."""


matmul_options = options.together(
    click.argument("sizes", nargs=-1, metavar="[M N K]"),
    click.option("--a", type=options.FILE, metavar="A.npy", help="Your own int8 matrix, M x K."),
    click.option("--b", type=options.FILE, metavar="B.npy", help="Your own int8 matrix, K x N."),
    click.option(
        "--bias", is_flag=True, help="Add a random int32 row to random operands' product."
    ),
    click.option("--relu", is_flag=True, help="Clamp negative sums to zero."),
    click.option(
        "--scale",
        type=float,
        help="Multiply sums by this before rounding to int8.  "
        "[default: 1 for your own matrices; for random ones, what fills the range]",
    ),
    click.option("--full", is_flag=True, help="Give the int32 sums instead of int8."),
)
"""What `matmul_job` takes."""


@click.command(cls=SimulatorCommand, context_settings={"ignore_unknown_options": True})
@matmul_options
@click.option("-o", "--output", type=options.FILE, metavar="C.npy", help="Save the result.")
@click.option("--no-fence", is_flag=True, help="Leave the fences out, to show what happens.")
@options.configuration
@options.hazards(default="raise")
@options.record
@options.as_json
def matmul(**given: Any) -> Status:
    """Compile C[M,N] = A[M,K] B[K,N], simulate it, and compare with numpy.

    Give M N K for seeded random operands, or --a and --b for your own.
    """
    from gemmini_cli._operator import run_job

    config = options.load_config(given.pop("preset"), given.pop("settings"))
    shared = {key: given.pop(key) for key in ("hazards", "no_fence", "as_json", "record", "output")}
    return run_job(matmul_job(**given), config, **shared)


def matmul_job(
    sizes: tuple[str, ...],
    a: Path | None,
    b: Path | None,
    bias: bool,
    relu: bool,
    scale: float | None,
    full: bool,
) -> Job:
    from gemmini_cli._arrays import read_array
    from gemmini_cli._operator import Job
    from gemmini_kernels import _matmul as operator
    from gemmini_kernels import _reference as reference
    from gemmini_kernels._problem import compile_problem, run

    shape = [_size(text) for text in sizes]
    dtype = "int32" if full else "int8"
    if a and b and not shape:
        if bias:
            raise click.UsageError("--bias is random, so it goes with M N K, not with --a and --b")
        left, right, addend = read_array(a, "int8"), read_array(b, "int8"), None
    elif len(shape) == 3 and not (a or b):
        m, n, k = shape
        _check_memory(m, n, k, full)
        deviation = _INT8_DEVIATION**2 * math.sqrt(k)
        left, right, addend = _random_operands(m, n, k, deviation if bias else None)
        scale = _RESULT_DEVIATION / deviation if scale is None and not full else scale
    else:
        raise click.UsageError("give either the three sizes M N K, or both --a and --b")

    scale = 1.0 if scale is None else scale
    problem = operator.describe(left, right, bias=addend, scale=scale, relu=relu, dtype=dtype)
    m, n, k = problem.m, problem.n, problem.k
    _check_memory(m, n, k, full)
    extras = (" + bias" if bias else "") + (", ReLU" if relu else "")
    operands = [left, right] if addend is None else [left, right, addend]
    return Job(
        title=f"matmul C[{m},{n}] = A[{m},{k}] B[{k},{n}]{extras}, {dtype} out",
        macs=m * n * k,
        operands=operands,
        compile=lambda config, fences: compile_problem(problem, config, fences=fences).kernel,
        run=lambda kernel, machine: run(problem, kernel, machine, operands),
        reference=lambda: reference.matmul(
            left, right, bias=addend, scale=scale, relu=relu, dtype=dtype
        ),
    )


def _size(text: str) -> int:
    """Unknown options come here too, so that -5 is a bad size and not a bad option."""
    try:
        size = int(text)
    except ValueError:
        size = 0
        if text.startswith("-") and not text[1:2].isdigit():
            raise click.NoSuchOption(text) from None
    if size < 1:
        raise click.UsageError(f"a size is {text!r}; M, N and K must be positive integers")
    return size


def _check_memory(m: int, n: int, k: int, full: bool) -> None:
    from gemmini_sim._values import memory_limit

    need = _COPIES * (m * k + k * n + m * n * (4 if full else 1))
    if need > memory_limit():
        raise click.UsageError(
            f"a {m}x{n}x{k} matmul needs about {need >> 20:,} MiB of memory, "
            f"and this computer can give {memory_limit() >> 20:,}"
        )


def _random_operands(
    m: int, n: int, k: int, bias_limit: float | None
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
    import numpy as np

    random = np.random.default_rng(_SEED)
    left, right = (random.integers(-128, 128, shape, np.int8) for shape in ((m, k), (k, n)))
    if bias_limit is None:
        return left, right, None
    return left, right, random.integers(-int(bias_limit), int(bias_limit), n, np.int32)
