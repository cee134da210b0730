"""Scaling int32 sums to a result: in mvout's store path if accurate enough, else on the host."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gemmini_kernels._frontends.onnx.lazy import Builder, Lazy
from gemmini_kernels._frontends.onnx.quantization import SLACK, StorePath, Target, uniform
from gemmini_kernels._graph.network import Array, Value
from gemmini_kernels._operators.tiling import ChannelScales

_MOST_OFFSET = 1 << 29


@dataclass(frozen=True)
class Store:
    """The bias and scaling that an operator applies to its sums. The default is raw int32 sums."""

    bias: tuple[Value, ...] = ()
    """A row of int32, if there is one."""
    path: dict[str, Any] = field(default_factory=lambda: {"dtype": "int32", "scale": 1.0})
    """Fields of the operator's `Problem`."""
    channels: ChannelScales | None = None
    """In place of the bias and the scale. Only a product with constant weights takes these."""
    counted: bool = True
    """Whether the MACs count as the node's. Those that correct for a zero point do not."""


Run = Callable[[Store], Lazy]
"""Adds the operator to the network. Its result has the filters along the last axis."""


def is_row(array: Lazy) -> bool:
    return array.is_constant and array.count == (1, *array.shape)[-1]


def _bias(builder: Builder, row: Array, filters: int, always: bool = False) -> tuple[Value, ...]:
    if not (always or row.any()):
        return ()
    whole = np.broadcast_to(row.astype(np.int64).astype(np.int32).ravel(), filters)
    return (builder.constant(whole).store(),)


def exact_sums(run: Run, filters: int, offset: Lazy, correction: Lazy | None = None) -> Lazy:
    """The sums plus `offset`, less `correction`."""
    if is_row(offset):
        sums = run(Store(_bias(offset.builder, offset.data, filters)))
    else:
        sums = run(Store()) + offset
    return sums - correction if correction else sums


def _in_units(bias: Lazy, unit: Lazy, target: Target | None) -> Array | None:
    """A real bias as whole multiples of `unit`, or None if rounding would move it too far."""
    if bias.builder.shapes_only and is_row(bias):
        return np.zeros(1)
    if not (is_row(bias) and is_row(unit)):
        return None
    units = bias.data.astype(np.float64).ravel() / unit.data.ravel()
    numbers = target and target.quantization.numbers
    allowed = SLACK * numbers[0] / np.abs(unit.data.ravel()) if numbers else 1e-6 * np.abs(units)
    return units.round() if (np.abs(units - units.round()) <= allowed).all() else None


def _scaling(
    target: Target, unit: Lazy, offset: Lazy, filters: int, room: int, has_bias: bool
) -> Store | None:
    """The store that quantises `(sums + offset) * unit`, if one is accurate enough."""
    units = [one] if (one := uniform(unit)) else unit.data.ravel().tolist()
    paths = [path for each in units if (path := StorePath.to(target, each))]
    if len(paths) < len(units):
        return None
    row = offset.data.astype(np.int64).ravel() + [path.offset for path in paths]
    if np.abs(row).max() >= room:
        return None
    fields = {"dtype": "int8", "scale": paths[0].scale if one else 1.0, "relu": paths[0].relu}
    if one:
        return Store(_bias(unit.builder, row, filters, has_bias), fields)
    scales = tuple(path.scale for path in paths)
    return Store((), fields, ChannelScales(tuple(row.tolist()), scales))


def coarseness(weights: Array, unit: Array, bias: Array, target: Target) -> Array:
    """For each filter, a divisor of its weights that lets its offset fit an int32.

    A filter that training left nearly zero has so fine a scale that its bias and the zero point are
    billions of units. Its weights then hardly count, and rounding them moves no result by `SLACK`.
    """
    step, zero = target.quantization.numbers or (1, 0)
    needed = np.ceil((np.abs(bias) + abs(zero) * step) / np.abs(unit) / _MOST_OFFSET).clip(1)
    lost = np.minimum(np.abs(weights, dtype=np.float32), needed / 2).reshape(-1, len(needed))
    return np.where(255 * lost.sum(0) * np.abs(unit) <= SLACK * step, needed, 1)


def scale_sums(
    run: Run,
    filters: int,
    reach: int,
    unit: Lazy,
    offset: Lazy,
    target: Target | None,
    *,
    bias: Lazy | None = None,
    correction: Lazy | None = None,
    by_channel: bool = False,
) -> Lazy:
    """The real value `(sums + offset - correction) * unit + bias`.

    No sum exceeds `128 * reach` in magnitude, which bounds the offset that an int32 has room for.
    `by_channel` says whether `run` takes a scale for each filter.
    """
    builder, room = unit.builder, 2**31 - 128 * reach
    has_bias = bias is not None
    if bias and is_row(offset) and (units := _in_units(bias, unit, target)) is not None:
        total = offset.data.ravel() + units
        if np.abs(total).max() < room:
            offset, bias = builder.constant(total, "int32"), None
    if target and not bias and not correction and is_row(offset) and is_row(unit):
        # If the store path cannot clip as asked, it can still scale, and the host clips int8.
        for goal in (target, Target(target.quantization)) if by_channel or uniform(unit) else ():
            if store := _scaling(goal, unit, offset, filters, room, has_bias):
                integers = run(store)
                return target.real(integers if goal is target else target.clip(integers).keep())
    sums = exact_sums(run, filters, offset, correction)
    if target and target.quantization.numbers:
        sums = sums.astype("float32") + bias / unit if bias else sums
        return target.real(target.requantize(sums, unit).keep())
    real = sums.astype("float32") * unit
    return real + bias if bias else real
