"""A window that slides over the height and width of an NHWC image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, Var
from gemmini_compiler._language import Tensor
from gemmini_sim import GemminiError

Pair = tuple[int, int]
Sizes = int | Sequence[int]


def integers(value: Any, name: str, least: int, counts: tuple[int, ...] = (2,)) -> tuple[int, ...]:
    """Check that `value` is one integer or one of `counts` many, and repeat it to `max(counts)`."""
    values = tuple(value) if isinstance(value, Sequence) or np.ndim(value) else (value,)
    whole = all(
        isinstance(each, int | np.integer) and not isinstance(each, bool) for each in values
    )
    if not whole or len(values) not in (1, *counts) or min(values) < least:
        several = " or ".join(map(str, counts))
        raise GemminiError(
            f"{name} is {value!r}; it must be an integer of at least {least}, or {several} of them"
        )
    return tuple(map(int, values)) * (max(counts) // len(values))


@dataclass(frozen=True)
class Window:
    """Each pair is for the height and then the width."""

    size: Pair
    stride: Pair = 1, 1
    padding: tuple[int, int, int, int] = 0, 0, 0, 0
    """Top, left, bottom and right."""
    dilation: Pair = 1, 1

    @classmethod
    def of(cls, size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> Self:
        """Check a user's arguments, each one integer or several."""
        h, w = integers(size, "the window's size", 1)
        down, across = integers(stride, "stride", 1)
        top, left, bottom, right = integers(padding, "padding", 0, (2, 4))
        rows, columns = integers(dilation, "dilation", 1)
        return cls((h, w), (down, across), (top, left, bottom, right), (rows, columns))

    @property
    def is_pointwise(self) -> bool:
        """Whether each window is one pixel, and each pixel one window."""
        return self.size == self.stride == (1, 1) and not any(self.padding)

    def reach(self, axis: int, places: int) -> int:
        """The pixels that `places` successive positions of the window span along `axis`."""
        return (places - 1) * self.stride[axis] + (self.size[axis] - 1) * self.dilation[axis] + 1

    def places(self, image: Pair) -> Pair:
        """The height and width of the result."""
        padded = [image[n] + self.padding[n] + self.padding[n + 2] for n in (0, 1)]
        h, w = ((padded[n] - self.reach(n, 1)) // self.stride[n] + 1 for n in (0, 1))
        if min(h, w) < 1:
            raise GemminiError(
                f"a window that spans {self.reach(0, 1)}x{self.reach(1, 1)} does not fit in an "
                f"image of {padded[0]}x{padded[1]}, padding included"
            )
        return h, w

    def read(self, y: Expr, x: Expr, r: Expr, q: Expr, image: Pair) -> tuple[Expr, Expr, Expr]:
        """The row and column of a tap, and whether they are inside the image."""
        row = y * self.stride[0] + r * self.dilation[0] - self.padding[0]
        column = x * self.stride[1] + q * self.dilation[1] - self.padding[1]
        return row, column, _inside(row, column, image)

    def padded(self, image: Tensor, outside: Callable[[Var], Expr]) -> Tensor:
        """The image with its padding. `outside` gives the padding's value for a channel."""
        batch, h, w, channels = image.shape
        top, left, bottom, right = self.padding

        def element(n: Var, y: Var, x: Var, c: Var) -> Expr:
            row, column = y - top, x - left
            return gc.select(_inside(row, column, (h, w)), image[n, row, column, c], outside(c))

        return gc.compute((batch, top + h + bottom, left + w + right, channels), element, "padded")

    def maximum(self, image: Tensor, name: str, outside: int = 0) -> Tensor:
        """Max pooling. `outside` is the padding's value, which is 0 in a pooling mvout."""
        batch, h, w, channels = image.shape
        r, q = map(gc.reduce_axis, self.size, ("wy", "wx"))

        def element(n: Var, y: Var, x: Var, c: Var) -> Expr:
            row, column, inside = self.read(y, x, r, q, (h, w))
            return gc.max(gc.select(inside, image[n, row, column, c], outside), [r, q])

        return gc.compute((batch, *self.places((h, w)), channels), element, name)


def _inside(row: Expr, column: Expr, image: Pair) -> Expr:
    return (row >= 0) & (row < image[0]) & (column >= 0) & (column < image[1])


def pooling_window(size: Sizes, stride: Sizes | None, padding: Sizes) -> Window:
    """Check a user's pooling arguments. `stride` is `size` unless given."""
    window = Window.of(size, size if stride is None else stride, padding)
    if any(pad >= side for pad, side in zip(window.padding, window.size * 2, strict=True)):
        raise GemminiError(
            f"a pool of size {size} has padding {padding}; it must be less than the size, "
            "or a window would hold no pixel"
        )
    return window
