"""iGELU, layernorm and softmax, on a configuration that has the normaliser."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import ELEMENT_BYTES, Expr, Module, Var
from gemmini_compiler._language import (
    Tensor,
    check_normalizer,
    igelu_expression,
    meaning,
    softmax_constants,
)
from gemmini_compiler._tuning import Candidate
from gemmini_kernels._operators.arguments import Shape, as_scale, machine_or_new, shape_of
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, Problem, chained, solve
from gemmini_sim import Config, GemminiError, Machine, Report

_INPUT_SCALES = {"igelu": (2**-10, 1.0), "softmax": (2**-10, 0.5)}
_MOST_STEPS = 2
"""The largest error allowed against the real function, in quantisation steps."""
_KNEE, _CURVE = 1.769 * math.sqrt(2), 0.2888
"""I-BERT's erf(x / sqrt(2)) is 1 - CURVE / 2 * (KNEE - x)**2 from 0 to KNEE."""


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
    shape, dtype = _shape_and_type(x)
    step = _input_step("igelu", input_scale)
    unit = step if output_scale is None else as_scale(output_scale, "output_scale")
    # Beyond `limit` the result is 0 or saturates. Up to it, products fit 32 bits at step `finest`.
    limit = min(max(128 * abs(unit), _KNEE) + 0.1, _largest(x) * step + 0.1)
    finest = (1.1 * limit * 4 / _CURVE / 2**31) ** (1 / 3)
    rescaled = replace(
        Normalize.igelu(shape, dtype, finest, unit), rescaling=(step / finest, limit / finest)
    )
    real = x * step
    erf = np.sign(real) * (1 - _CURVE / 2 * np.maximum(_KNEE - np.abs(real), 0) ** 2)
    direct = Normalize.igelu(shape, dtype, step, unit)
    return _solve((direct, rescaled), x, real * (1 + erf) / 2 / unit, machine, budget)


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
    direct = Normalize.layernorm(*_shape_and_type(x), output_scale)
    centred = x - x.mean(-1, keepdims=True)
    variance = np.square(centred).mean(-1, keepdims=True)
    # The mean and the deviation are whole numbers, so the largest sums that fit are the most exact.
    room = 2**30 / x.shape[-1]
    factor = min(math.sqrt(room / max(variance.max(), 2**-20)), room / max(_largest(x), 1))
    real = centred / np.sqrt(np.maximum(variance, 2**-20)) * direct.scale
    return _solve((direct, replace(direct, rescaling=(factor, 2**30))), x, real, machine, budget)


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
    shape, dtype = _shape_and_type(x)
    step = _input_step("softmax", input_scale)
    # An exponential is at most 2.8 / step**2, and a row's sum of them must fit 32 bits.
    finest = max(2**-8, math.sqrt(3 * shape[-1] / 2**31))
    rescaled = replace(Normalize.softmax(shape, dtype, finest), rescaling=(step / finest, 2**21))
    powers = np.exp((x - x.max(-1, keepdims=True).astype(float)) * step)
    real = 127 * powers / powers.sum(-1, keepdims=True)
    direct = [Normalize.softmax(shape, dtype, step)] * (step >= math.sqrt(3 * shape[-1] / 2**31))
    return _solve((*direct, rescaled), x, real, machine, budget)


def _shape_and_type(x: NDArray[Any]) -> tuple[Shape, str]:
    return shape_of("x", x, "int8", "int32"), x.dtype.name


def _largest(x: NDArray[Any]) -> int:
    return max(int(x.max()), -int(x.min()))


def _solve(
    problems: tuple[Normalize, ...],
    x: NDArray[Any],
    real: NDArray[Any],
    machine: Machine | None,
    budget: int,
) -> tuple[NDArray[Any], Report]:
    """Run the first of `problems` whose integer arithmetic comes close to `real` on this input."""
    machine = machine_or_new(machine, Config(has_normalizations=True))
    check_normalizer(machine.config)
    wanted = np.clip(np.rint(real), -128, 127)
    for problem in problems:
        errors = np.abs(problem.evaluate(x) - wanted)
        if errors.max() <= _MOST_STEPS:
            result, report = solve(problem, [x], machine, budget)
            return result.reshape(x.shape), report
    place = ", ".join(map(str, np.unravel_index(errors.argmax(), x.shape)))
    raise GemminiError(
        f"the normaliser's 32-bit arithmetic cannot give {problem.kind} of x within {_MOST_STEPS} "
        f"steps: x[{place}] would be {errors.max():.0f} off; use a larger output_scale, or give "
        "rows of very different ranges separately"
    )


def _input_step(kind: str, input_scale: float) -> float:
    least, most = _INPUT_SCALES[kind]
    if not least <= as_scale(input_scale, "input_scale") <= most:
        raise GemminiError(f"input_scale is {input_scale}; {kind} takes from {least} to {most}")
    return float(input_scale)


@dataclass(frozen=True)
class OnlyChoice:
    """There is nothing to tune, because the intrinsic sizes its own tiles."""


@dataclass(frozen=True)
class Normalize(Problem[OnlyChoice]):
    """Loads each row of the last axis into the accumulator, and stores it via the normaliser."""

    kind: str
    shape: Shape
    dtype: str
    scale: float
    """For softmax, a step of the input. Otherwise the factor that the store applies."""
    constants: tuple[tuple[str, int], ...] = ()
    rescaling: tuple[float, float] | None = None
    """A factor by which the host first multiplies each element, and a limit on the product."""

    name = "normalize"
    choice_type = OnlyChoice
    macs = 0

    @classmethod
    def igelu(cls, shape: Shape, dtype: str, input_scale: float, output_scale: float) -> Normalize:
        qb, qc = int(-_KNEE / input_scale), int(-2 / (_CURVE * input_scale**2))
        # The polynomial gives qc * (1 + erf), and GELU is x * (1 + erf) / 2.
        scale = input_scale / output_scale / (2 * qc)
        return cls("igelu", shape, dtype, scale, (("qb", qb), ("qc", qc)))

    @classmethod
    def layernorm(cls, shape: Shape, dtype: str, output_scale: float) -> Normalize:
        return cls("layernorm", shape, dtype, 1 / as_scale(output_scale, "output_scale"))

    @classmethod
    def softmax(cls, shape: Shape, dtype: str, input_scale: float) -> Normalize:
        return cls("softmax", shape, dtype, input_scale, (*softmax_constants(input_scale).items(),))

    def bound(self, config: Config) -> int:
        return math.prod(self.shape) * ELEMENT_BYTES[self.dtype] // config.dram_bus_bytes

    def candidates(self, config: Config) -> list[Candidate[OnlyChoice]]:
        return [Candidate(OnlyChoice(), self.bound(config))]

    @property
    def _matrix(self) -> tuple[int, int]:
        return math.prod(self.shape[:-1]), self.shape[-1]

    def evaluate(self, x: NDArray[Any]) -> NDArray[np.int8]:
        """The kernel's exact result, computed without simulating it."""
        if self.rescaling:
            factor, limit = map(np.float32, self.rescaling)
            x = np.rint(np.clip(x.astype(np.float32) * factor, -limit, limit)).astype(np.int32)
        result = np.empty(self._matrix, np.int8)
        options = {"scale": 1.0 if self.kind == "softmax" else self.scale, **dict(self.constants)}
        meaning(self.kind)([result, x.reshape(self._matrix)], options)
        return result.reshape(self.shape)

    def define(self, choice: OnlyChoice, config: Config) -> Module:
        source = gc.placeholder(self._matrix, self.dtype, "x")
        if not self.rescaling:
            return self._normalizing(source, config)
        factor, limit = self.rescaling

        def element(i: Var, j: Var) -> Expr:
            product = source[i, j].astype("float32") * factor
            return gc.round(gc.maximum(gc.minimum(product, limit), -limit)).astype("int32")

        rescaled = gc.compute(self._matrix, element, "rescaled")
        first = to_module(gc.create_schedule(rescaled), [source, rescaled], "rescale").entry
        second = self._normalizing(gc.placeholder(self._matrix, "int32", "x"), config)
        return chained(first, second.entry)

    def _normalizing(self, source: Tensor, config: Config) -> Module:
        constants = dict(self.constants)

        def element(i: Var, j: Var) -> Expr:
            polynomial = igelu_expression(source[i, j].astype("int32"), **constants)
            return gc.requantize(polynomial, self.scale)

        if self.kind == "softmax":
            out = gc.softmax(source, self.scale)
        elif self.kind == "layernorm":
            out = gc.layernorm(source, 1 / self.scale)
        else:
            out = gc.compute(self._matrix, element, "out")
        s = gc.create_schedule(out)
        # Master's normaliser has no exponential, so the host computes what v0.7.2's does.
        if (self.kind, config.hardware_version) != ("softmax", "master"):
            s[out].tensorize(s[out].axes[0], self.kind)
        return to_module(s, [source, out], f"{self.kind}_rows")
