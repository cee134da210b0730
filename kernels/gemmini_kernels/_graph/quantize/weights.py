"""Quantising a product's constants. Weights get a symmetric scale for each filter."""

from dataclasses import replace

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.quantize.calibrate import Channels
from gemmini_kernels._graph.quantize.equalize import by_channel
from gemmini_kernels._graph.quantize.plan import source_of
from gemmini_sim import GemminiError

_MOST_OFFSET = 1 << 28
_FINEST = 2.0**-12


def with_made_up_constants(node: g.Node) -> g.Node:
    """For timing alone, so that no weight is read."""
    zero, unit, bias = g.constant(0, "int8"), g.Quantization.of(), node.inputs[2]
    a, b = (
        unit.dequantize(g.broadcast(zero, x.shape)) if x.is_constant else x for x in node.inputs[:2]
    )
    return replace(node, inputs=(a, b, g.constant([0], "float32") if g.is_bias(bias) else bias))


def with_constants(node: g.Node, channels: Channels | None) -> g.Node:
    """`channels` has seen the left operand, if the right one is weights."""
    (a, b, bias), op = node.inputs, node.op
    assert isinstance(op, g.Product)
    if not all(np.isfinite(x.data).all() for x in node.inputs if x.is_constant):
        raise GemminiError("its weights hold infinity or NaN")
    found = g.origin(source_of(a))
    if not (channels and found and (step := found[1].scale.number)):
        a, b = (_symmetric(x, np.abs(x.data).max() / 127) if x.is_constant else x for x in (a, b))
        return replace(node, inputs=(a, b, bias))
    exact, added = by_channel(op, b.data), bias.data.ravel()
    scales = np.abs(exact).max((2, 3)).ravel() / 127
    # A filter that is nearly zero needs no fine scale, and its offset would not fit an int32.
    scales = np.maximum(scales, (scales.max() or 1) * _FINEST)
    scales = np.maximum(scales, np.abs(added) / step / _MOST_OFFSET).astype(np.float32)
    b = _symmetric(b, scales.reshape(-1, *[1] * (b.rank - 1 - op.weights_axis(b.rank))))
    # The bias takes back the mean error that rounding the weights makes.
    errors = (by_channel(op, b.data) - exact).sum(3)
    added = added - (errors @ channels.means.reshape(len(errors), -1, 1)).ravel()
    units = scales * np.float32(step)
    bias = g.Quantization.of(units).dequantize(g.constant(np.rint(added / units), "int32"))
    return replace(node, inputs=(a, b, g.along(bias, op.filter_axis(node.rank), node.rank)))


def _symmetric(x: g.Node, scales: g.Array) -> g.Node:
    q = g.Quantization.of(np.where(scales > 0, scales, 1))
    return q.dequantize(g.constant(q.quantize(x).data))
