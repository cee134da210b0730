"""Seeded random networks, in floats or with each result quantised as a QDQ file has it."""

import numpy as np

from gemmini_kernels._graph import ir as g


class Maker:
    def __init__(self, seed, quantizes):
        self.random, self.quantizes = np.random.default_rng(seed), quantizes
        shape = self.pick(1, 1, 2), self.pick(3, 8, 20), self.pick(5, 8, 11), self.pick(6, 9)
        self.x = g.placeholder("x", shape, "float32")
        self.data = self.random.standard_normal(shape, np.float32)
        self.quantized = []
        """The quantised result of each layer."""

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def normal(self, *shape, scale=1.0):
        return g.constant(self.random.standard_normal(shape) * scale, "float32")

    def value(self, x):
        return g.evaluate([x], {self.x: self.data})[0]

    def rounded(self, x):
        if not self.quantizes:
            return x
        values, dtype = self.value(x), self.pick("int8", "uint8")
        low, high = min(values.min(), 0), max(values.max(), 1e-3)
        scale = (high - low) / 255 * self.pick(1, 1, 0.7)
        zero = int(np.clip(round(-low / scale), 0, 255)) + np.iinfo(dtype).min
        q = g.Quantization.of(scale, zero)
        if self.random.random() < 0.3:
            ends = np.iinfo(dtype).min, np.iinfo(dtype).max
            steps = g.apply("round", x / q.scale) + zero
            integers = g.apply("min", g.apply("max", steps, ends[0]), ends[1]).astype(dtype)
            self.quantized.append(integers)
            return (integers.astype("int32") - zero).astype("float32") * q.scale
        self.quantized.append(q.quantize(x, dtype))
        return q.dequantize(self.quantized[-1])

    def weights(self, shape, axis):
        w = self.normal(*shape, scale=(np.prod(shape) / shape[axis]) ** -0.5)
        if not self.quantizes:
            return w
        others = tuple(n for n in range(len(shape)) if n != axis)
        most = (
            np.abs(w.data).max(others, keepdims=True) if self.pick(0, 1) else np.abs(w.data).max()
        )
        q = g.Quantization.of(most / 127, self.pick(0, 0, 0, 9))
        return q.dequantize(g.constant(q.quantize(w).data))

    def slide(self, x, dilates=False):
        size = [min(self.pick(1, 2, 3, 3), n) for n in x.shape[2:]]
        pairs = zip(size, x.shape[2:], strict=True)
        dilation = [2 if dilates and 2 * k <= n and self.pick(0, 0, 1) else 1 for k, n in pairs]
        pads = [[self.pick(0, k // 2) for k in size] for _ in "ab"]
        stride = self.pick((1, 1), (1, 1), (2, 2), (1, 2))
        return g.Slide(x.shape[2:], *map(tuple, (size, stride, dilation, *pads)))

    def activated(self, x):
        return self.pick(x, g.clip(x, 0), g.apply("max", x, 0), g.clip(x, 0, 1.5))

    def conv(self, x):
        channels, slide = x.shape[1], self.slide(x, dilates=True)
        groups = self.pick(1, 1, channels, 2 - channels % 2)
        filters = groups * self.pick(1, 2) if groups > 2 else self.pick(4, 18)
        w = self.weights((filters, channels // groups, *slide.size), 0)
        if self.pick(0, 0, 1):
            x, slide = g.padded(x, (0, 0, *slide.before), (0, 0, *slide.after)), slide.unpadded()
        bias = self.normal(filters, 1, 1, scale=0.3)
        plain = g.conv(x, w, slide, groups)
        normalized = plain * (self.normal(filters, 1, 1, scale=0.1) + 1) + bias
        return self.activated(self.pick(plain, g.conv(x, w, slide, groups, bias), normalized))

    def dense(self, x):
        columns = self.pick(5, 17)
        y = g.matmul(g.channels_last(x), self.weights((x.shape[1], columns), 1))
        return self.activated(g.channels_first(y + self.normal(columns, scale=0.3)))

    def attention(self, x):
        return g.matmul(x, g.transposed(x, (0, 1, 3, 2))) / 4

    def residual(self, x):
        same = g.Slide(x.shape[2:], (1, 1), (1, 1), (1, 1), (0, 0), (0, 0))
        y = self.rounded(g.conv(x, self.weights((x.shape[1], x.shape[1], 1, 1), 0), same))
        return self.activated(self.pick(x + y, x - y))

    def pool(self, x):
        slide = self.slide(x)
        mean = g.pool("add", x, slide) / int(np.prod(slide.size))
        return self.pick(g.pool("max", x, slide), g.pool("max", x, slide), mean, g.mean(x, (2, 3)))

    def function(self, x):
        gate = g.apply(self.pick("sigmoid", "tanh", "erf"), x)
        return self.pick(gate, gate * x, g.where(x < 0, x * 0.1, x), x * g.mean(gate, (2, 3)))

    def move(self, x):
        n, c, h, w = x.shape
        return self.pick(
            g.transposed(x, (0, 1, 3, 2)),
            g.reshaped(x, (n, c, w, h)),
            g.sliced(x, {1: range(0, c, 2), 3: range(w - 1, -1, -1)}),
            g.padded(x, (0, 1, 0, 1), (0, 0, 1, 0)),
            g.joined([x, self.rounded(-x)], self.pick(1, 2)),
            g.gathered(x, g.constant([c - 1, 0, -1]), 1),
        )

    def graph(self, layers):
        with g.labelled(g.Label("start", "Quantize")):
            x = self.rounded(self.x)
        kinds = [
            "conv",
            "conv",
            "conv",
            "dense",
            "attention",
            "residual",
            "pool",
            "pool",
            "function",
            "move",
            "move",
        ]
        for number in range(layers):
            kind = self.pick(*kinds) if number else "conv"
            with g.labelled(g.Label(f"layer{number}", kind)):
                x = self.rounded(getattr(self, kind)(x))
        return g.Graph({"x": self.x}, {"y": x})
