"""An int8 convolution or matmul as a graph, with a scale that suits random data."""

from functools import lru_cache
from math import inf

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._operators.seeded import filling_scale


def _zeros(dtype: str, *shape: int) -> g.Node:
    """Stands for a constant. The runner gives each layer seeded data of its own."""
    return g.deferred(shape, dtype, lambda: np.broadcast_to(np.zeros((), dtype), shape))


def _quantized(sums: g.Node, relu: bool) -> g.Node:
    real = sums.astype("float32") * filling_scale(g.macs_of(sums) // sums.count)
    return g.Quantization.of().quantize(g.clip(real, 0 if relu else -inf))


@lru_cache
def dense(
    m: int, n: int, k: int, batch: int = 1, bias: bool = False, relu: bool = False
) -> g.Graph:
    with g.labelled(g.Label("", "matmul")):
        x, weights = g.placeholder("x", (batch, m, k), "int8"), _zeros("int8", batch, k, n)
        row = _zeros("int32", n) if bias else None
        sums = g.matmul(x.astype("int32"), weights.astype("int32"), row)
        return g.Graph({"x": x}, {"y": _quantized(sums, relu)})


@lru_cache
def conv(
    batch: int,
    channels: int,
    filters: int,
    slide: g.Slide,
    groups: int = 1,
    bias: bool = False,
    relu: bool = False,
    pool: g.Slide | None = None,
) -> g.Graph:
    kind = "conv2d" if groups == 1 else "depthwise" if groups == channels else "grouped"
    with g.labelled(g.Label("", kind)):
        x = g.placeholder("x", (batch, *slide.image, channels), "int8")
        weights = _zeros("int8", filters, channels // groups, *slide.size).astype("int32")
        row = _zeros("int32", filters, 1, 1) if bias else None
        y = _quantized(
            g.conv(g.channels_first(x).astype("int32"), weights, slide, groups, row), relu
        )
        return g.Graph({"x": x}, {"y": g.channels_last(g.pool("max", y, pool) if pool else y)})
