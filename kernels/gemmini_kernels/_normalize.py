"""iGELU, layernorm and softmax, on a build that has the normaliser."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._intrinsics import finish
from gemmini_compiler._intrinsics.normalizer import normalization
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES
from gemmini_compiler._ir.statements import Module
from gemmini_compiler._tuner import Candidate
from gemmini_kernels._arguments import Shape, as_scale, machine_or_new, shape_of
from gemmini_kernels._problem import DEFAULT_BUDGET, Problem, solve
from gemmini_sim import Config, GemminiError, Machine, Report

_INPUT_SCALES = {"igelu": (2**-10, 1.0), "softmax": (2**-10, 0.5)}
"""Beyond these the integer constants are too coarse, or sums of them no longer fit 32 bits."""


def igelu(
    x: NDArray[Any],
    *,
    input_scale: float,
    output_scale: float | None = None,
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """I-BERT's integer GELU of each int8 or int32 element, as an int8.

    The scales are the real values of one step. `output_scale` is `input_scale` unless given.
    """
    output_scale = input_scale if output_scale is None else output_scale
    return _solve(Normalize.igelu(*_kind(x), input_scale, output_scale), x, machine, budget)


def layernorm(
    x: NDArray[Any],
    *,
    output_scale: float = 1 / 32,
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """`(x - mean) / deviation` along the last axis of an int8 or int32 array, as int8.

    `output_scale` is the real value of one step of the result.
    """
    return _solve(Normalize.layernorm(*_kind(x), output_scale), x, machine, budget)


def softmax(
    x: NDArray[Any],
    *,
    input_scale: float,
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """I-BERT's softmax along the last axis of an int8 or int32 array, as int8 in which 127 is 1.

    `input_scale` is the real value of one step of `x`.
    """
    return _solve(Normalize.softmax(*_kind(x), input_scale), x, machine, budget)


def _kind(x: NDArray[Any]) -> tuple[Shape, str]:
    return shape_of("x", x, "int8", "int32"), x.dtype.name


def _solve(
    problem: Normalize, x: NDArray[Any], machine: Machine | None, budget: int
) -> tuple[NDArray[Any], Report]:
    machine = machine_or_new(machine, Config(has_normalizations=True))
    finish.check_normalizer(machine.config)
    result, report = solve(problem, [x], machine, budget)
    return result.reshape(x.shape), report


def _step(kind: str, input_scale: float) -> float:
    least, most = _INPUT_SCALES[kind]
    if not least <= as_scale(input_scale, "input_scale") <= most:
        raise GemminiError(f"input_scale is {input_scale}; {kind} takes from {least} to {most}")
    return float(input_scale)


@dataclass(frozen=True)
class OnlyChoice:
    """The intrinsic sizes its own tiles."""


@dataclass(frozen=True)
class Normalize(Problem[OnlyChoice]):
    """Each row along the last axis goes through the accumulator, and out by the normaliser."""

    kind: str
    shape: Shape
    dtype: str
    scale: float
    constants: tuple[tuple[str, int], ...] = ()

    name = "normalize"
    choice_type = OnlyChoice

    @classmethod
    def igelu(cls, shape: Shape, dtype: str, input_scale: float, output_scale: float) -> Normalize:
        step = _step("igelu", input_scale)
        qb, qc = int(-1.769 * math.sqrt(2) / step), int(-2 / (0.2888 * step**2))
        # The polynomial gives qc * (1 + erf), and GELU is x * (1 + erf) / 2.
        scale = step / as_scale(output_scale, "output_scale") / (2 * qc)
        return cls("igelu", shape, dtype, scale, (("qb", qb), ("qc", qc)))

    @classmethod
    def layernorm(cls, shape: Shape, dtype: str, output_scale: float) -> Normalize:
        return cls("layernorm", shape, dtype, 1 / as_scale(output_scale, "output_scale"))

    @classmethod
    def softmax(cls, shape: Shape, dtype: str, input_scale: float) -> Normalize:
        step = _step("softmax", input_scale)
        qb, qc, qln2 = int(1.353 / step), int(0.344 / (0.3585 * step**2)), int(0.693147 / step)
        constants = ("qb", qb), ("qc", qc), ("qln2", qln2), ("qln2_inv", 65536 // qln2)
        return cls("softmax", shape, dtype, 1.0, constants)

    @property
    def macs(self) -> int:
        return 0

    def bound(self, config: Config) -> int:
        return math.prod(self.shape) * ELEMENT_BYTES[self.dtype] // config.dram_bus_bytes

    def candidates(self, config: Config) -> list[Candidate[OnlyChoice]]:
        return [Candidate(OnlyChoice(), self.bound(config))]

    def define(self, choice: OnlyChoice, config: Config) -> Module:
        matrix, constants = (math.prod(self.shape[:-1]), self.shape[-1]), dict(self.constants)
        source = gc.placeholder(matrix, self.dtype, "x")
        if self.kind != "igelu":
            return Module((normalization(self.kind, source, self.scale, None, **constants),))
        out = gc.compute(
            matrix,
            lambda i, j: gc.requantize(
                finish.igelu(source[i, j].astype("int32"), **constants), self.scale
            ),
            "out",
        )
        s = gc.create_schedule(out)
        s[out].tensorize(s[out].axes[0], "igelu")
        return to_module(s, [source, out], "igelu_rows")
