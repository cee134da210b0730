"""The sliding window of a convolution or a pool, over any number of dimensions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, Var
from gemmini_kernels._frontends.onnx.lazy import Index, check_shape
from gemmini_kernels._frontends.onnx.node import Node
from gemmini_kernels._operators.arguments import Shape
from gemmini_kernels._operators.windows import Pair, Window
from gemmini_sim import GemminiError


@dataclass(frozen=True)
class Slide:
    image: Shape
    size: Shape
    stride: Shape
    dilation: Shape
    before: Shape
    after: Shape

    @classmethod
    def of(cls, node: Node, size: Shape) -> Slide:
        """From a node's attributes, for its first input."""
        image = node[0].shape[2:]
        rank = len(image)
        stride, dilation = (tuple(node.get(key) or [1] * rank) for key in ("strides", "dilations"))
        pads = tuple(node.get("pads") or [0] * 2 * rank)
        if not rank or {len(size), len(stride), len(dilation), len(pads) / 2} != {rank}:
            raise GemminiError(f"its window does not suit an input of shape {node[0].shape}")
        if min(*size, *stride, *dilation) < 1 or min(pads) < 0:
            raise GemminiError("its sizes, strides and dilations must be >= 1, and its pads >= 0")
        slide = cls(image, size, stride, dilation, pads[:rank], pads[rank:])
        if tuple(node.get("kernel_shape") or size) != size:
            raise GemminiError(f"its kernel_shape is not that of its weights, {size}")
        mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
        if mode == "VALID" and any(pads):
            raise GemminiError("it has pads, and its auto_pad is VALID")
        if mode.startswith("SAME"):
            totals = [slide._padding(n, -(-image[n] // stride[n])) for n in range(rank)]
            halves = tuple(n // 2 for n in totals), tuple(n - n // 2 for n in totals)
            before, after = halves if mode == "SAME_UPPER" else halves[::-1]
            slide = replace(slide, before=before, after=after)
        check_shape([*map(sum, zip(slide.before, image, slide.after, strict=True))], "its image")
        return slide

    def span(self, n: int) -> int:
        return (self.size[n] - 1) * self.dilation[n] + 1

    def _padding(self, n: int, places: int) -> int:
        """The total padding that axis `n` needs for `places` positions of the window."""
        return max((places - 1) * self.stride[n] + self.span(n) - self.image[n], 0)

    def _room(self, n: int) -> int:
        return self.before[n] + self.image[n] + self.after[n] - self.span(n)

    @property
    def places(self) -> Shape:
        places = tuple(self._room(n) // step + 1 for n, step in enumerate(self.stride))
        if min(places) < 1:
            raise GemminiError(f"a window of {self.size} does not fit in an image of {self.image}")
        return places

    def rounded_up(self) -> Slide:
        """With the padding that a last, partial window needs, if that starts within the image."""
        after = []
        for n, step in enumerate(self.stride):
            last = min(-(-self._room(n) // step), (self.before[n] + self.image[n] - 1) // step)
            after.append(max(self.after[n], self._padding(n, last + 1) - self.before[n]))
        return replace(self, after=tuple(after))

    def taps(self) -> list[Var]:
        return [gc.reduce_axis(size, f"tap{n}") for n, size in enumerate(self.size)]

    def source(self, place: Index, taps: Index) -> list[Expr]:
        """The pixel that a tap reads, which may be outside the image."""
        parts = zip(place, self.stride, taps, self.dilation, self.before, strict=True)
        return [at * stride + tap * dilation - pad for at, stride, tap, dilation, pad in parts]

    @property
    def is_planar(self) -> bool:
        return len(self.image) <= 2

    def window(self) -> Window:
        """The accelerator's 2-D form of this window. A 1-D image is one pixel high."""
        padding = *as_pair(self.before, 0), *as_pair(self.after, 0)
        return Window(as_pair(self.size), as_pair(self.stride), padding, as_pair(self.dilation))


def as_pair(sizes: Shape, first: int = 1) -> Pair:
    return (first, *sizes)[-2], sizes[-1]
