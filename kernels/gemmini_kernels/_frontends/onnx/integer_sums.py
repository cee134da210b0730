"""From the array's sums to a result: by the store path if that is sound, else on the host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gemmini_kernels._frontends.onnx.lazy import Builder, Lazy
from gemmini_kernels._frontends.onnx.quantization import (
    SLACK,
    StorePath,
    Target,
    clip_codes,
    requantize,
    uniform,
)
from gemmini_kernels._graph.network import Array, Value


@dataclass(frozen=True)
class Store:
    """What an operator does with its sums. By default it gives them as they are."""

    bias: tuple[Value, ...] = ()
    """A row of int32, if there is one."""
    path: dict[str, Any] = field(default_factory=lambda: {"dtype": "int32", "scale": 1.0})
    """Fields of the operator's `Problem`."""
    counted: bool = True
    """Whether its MACs are the node's own, and not the price of a zero point."""


Run = Callable[[Store], Lazy]
"""Gives an array with the filters along its last axis."""


def _is_row(array: Lazy) -> bool:
    return array.is_constant and array.count == (1, *array.shape)[-1]


def _bias(builder: Builder, row: Array, filters: int, always: bool = False) -> tuple[Value, ...]:
    if not (always or row.any()):
        return ()
    whole = np.broadcast_to(row.astype(np.int64).astype(np.int32).ravel(), filters)
    return (builder.constant(whole).store(),)


def exact_sums(run: Run, filters: int, offset: Lazy, correction: Lazy | None = None) -> Lazy:
    """The sums plus `offset`, less `correction`."""
    if _is_row(offset):
        sums = run(Store(_bias(offset.builder, offset.data, filters)))
    else:
        sums = run(Store()) + offset
    return sums - correction if correction else sums


def _in_units(bias: Lazy, unit: Lazy, target: Target | None) -> Array | None:
    """A real bias as a whole number of units, if that loses nothing that matters."""
    if bias.builder.shapes_only and _is_row(bias):
        return np.zeros(1)
    if not (_is_row(bias) and _is_row(unit)):
        return None
    units = bias.data.astype(np.float64).ravel() / unit.data.ravel()
    numbers = target and target.quantization.numbers
    allowed = SLACK * numbers[0] / np.abs(unit.data.ravel()) if numbers else 1e-6 * np.abs(units)
    return units.round() if (np.abs(units - units.round()) <= allowed).all() else None


def settle(
    run: Run,
    filters: int,
    reach: int,
    unit: Lazy,
    offset: Lazy,
    target: Target | None,
    *,
    bias: Lazy | None = None,
    correction: Lazy | None = None,
) -> Lazy:
    """The real value `(sums + offset - correction) * unit + bias`.

    Each of the sums is at most `reach` codes, which tells what else an int32 has room for.
    """
    builder, room = unit.builder, 2**31 - 128 * reach
    has_bias = bias is not None
    if bias and _is_row(offset) and (units := _in_units(bias, unit, target)) is not None:
        total = offset.data.ravel() + units
        if np.abs(total).max() < room:
            offset, bias = builder.constant(total, "int32"), None
    if target and not bias and not correction and _is_row(offset) and (one := uniform(unit)):
        # Clipping int8 is the least work that can be left to the host.
        for goal in target, Target(target.quantization):
            path = StorePath.to(goal, one)
            if path and np.abs(row := offset.data.astype(np.int64) + path.offset).max() < room:
                fields = {"dtype": "int8", "scale": path.scale, "relu": path.relu}
                codes = run(Store(_bias(builder, row, filters, has_bias), fields))
                return target.real(codes if goal is target else clip_codes(codes, target).keep())
    sums = exact_sums(run, filters, offset, correction)
    if target and target.quantization.numbers:
        sums = sums.astype("float32") + bias / unit if bias else sums
        return target.real(requantize(sums, unit, target).keep())
    real = sums.astype("float32") * unit
    return real + bias if bias else real
