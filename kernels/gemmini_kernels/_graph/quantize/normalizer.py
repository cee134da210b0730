"""GELU and layernorm on the normaliser."""

from dataclasses import dataclass, field

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.quantize.calibrate import Channels, Extent, Observer
from gemmini_kernels._graph.quantize.equalize import has_weights
from gemmini_kernels._graph.quantize.plan import tabulated
from gemmini_kernels._graph.quantize.prepare import affine_of_norm
from gemmini_kernels._operators.normalize import Normalize

_VALUES = np.arange(-128, 128, dtype=np.int8)


def igelu(function: g.Node, argument: g.Node, step: float, unit: float) -> g.Normalizer | None:
    """iGELU from steps of `step` to those of `unit`, if that is within one of the function."""
    if not 2**-10 <= step <= 1:
        return None
    problem = Normalize.igelu(_VALUES.shape, "int8", step, unit)
    wanted = (tabulated(function, argument, _VALUES * step) / unit).clip(-128, 127).round()
    return g.Normalizer(problem) if np.abs(problem.evaluate(_VALUES) - wanted).max() <= 1 else None


@dataclass(frozen=True)
class ResidualNorm:
    """A layernorm of a product plus an earlier layernorm's result.

    Both terms are int8. The array multiplies each by a diagonal matrix, which gives every channel
    its own scale, and adds them in int32 for the normaliser.
    """

    product: g.Node
    earlier: g.Node
    gain: g.Node
    shift: g.Node
    channels: Channels = field(default_factory=lambda: Channels(-1))
    variances: Extent = field(default_factory=Extent)

    @classmethod
    def of(cls, graph: g.Graph, longest_row: int) -> dict[g.Node, "ResidualNorm"]:
        found, users = {}, graph.users()
        for node in graph.nodes:
            is_norm = isinstance(node.op, g.Normalize) and affine_of_norm(node)
            if not is_norm or not node.inputs[0].applies("add") or node.shape[-1] > longest_row:
                continue
            terms = node.inputs[0].inputs
            for product, other in terms, terms[::-1]:
                is_own = product.op == g.MatMul() and has_weights(product) and users[product] == 1
                if is_own and product.shape == other.shape and (affine := affine_of_norm(other)):
                    found[node] = cls(product, *affine)
        return found

    def observers(self, norm: g.Node) -> list[tuple[g.Node, Observer]]:
        x, last = norm.inputs[0], [norm.rank - 1]
        centred = x - g.mean(x, last)
        return [(self.product, self.channels), (g.mean(centred * centred, last), self.variances)]

    def integers(self, product: g.Node, earlier: g.Node, step: float) -> g.Node:
        """The layernorm in steps of `step`, from the new product and the rounded earlier norm."""
        found, width, room = g.origin(earlier), product.shape[-1], self.variances.room
        assert found
        gains, peaks = self.gain.data * found[1].scale.data, self.channels.peaks * room
        # Weights must fit int8, and a row's sum of squares int32.
        deviation = max(self.variances.high, 0) ** 0.5 * room
        unit = max(
            np.abs(gains).max() / 127, peaks.max() / 127**2, deviation * (width / 2**30) ** 0.5
        )
        factors = np.ceil(np.broadcast_to(peaks, width) / 127 / unit).clip(1, 127)
        rounded = g.Quantization.of(unit).quantize(product * g.constant(1 / factors, "float32"))
        sums = g.constant(np.rint(self.shift.data / unit), "int32")
        for integers, weights in (found[0], np.rint(gains / unit)), (rounded, factors):
            rows = g.reshaped(integers, (product.count // width, width))
            pair = rows, g.constant(np.diag(weights.astype(np.int8)))
            a, b = (g.Quantization.of().dequantize(each, "int32") for each in pair)
            sums = g.matmul(a, b, sums, counted=False)
        op = g.Normalizer(Normalize.layernorm(sums.shape, "int32", step))
        return g.reshaped(g.Node(op, (sums,), sums.shape, "int8"), product.shape)
