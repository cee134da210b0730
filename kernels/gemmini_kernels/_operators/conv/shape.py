"""The sizes of a convolution, and how its weights are packed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_kernels._operators.tiling import LINE, ceil_div
from gemmini_kernels._operators.windows import Pair, Window


@dataclass(frozen=True, kw_only=True)
class ConvShape:
    """An NHWC image, and weights of shape (height, width, cin / groups, cout)."""

    batch: int = 1
    size: Pair
    cin: int
    cout: int
    window: Window
    groups: int = 1
    bias: bool = False
    pad_value: int = 0
    """The value of the padding, which is the image's zero point."""
    scale: float = 1.0
    relu: bool = False
    dtype: str = "int8"
    pool: Window | None = None

    @property
    def convolved(self) -> Pair:
        """The height and width before any pooling."""
        return self.window.places(self.size)

    @property
    def result_shape(self) -> tuple[int, int, int, int]:
        size = self.pool.places(self.convolved) if self.pool else self.convolved
        return self.batch, *size, self.cout

    def block(self, dim: int) -> Pair:
        """The numbers of channels and of filters that are multiplied as one dense group.

        Small groups are merged to fill the array, with block-diagonal weights.
        """
        channels, filters = self.cin // self.groups, self.cout // self.groups
        together = max(min(dim // max(channels, filters), self.groups), 1)
        return together * channels, together * filters

    def can_span_groups(self, dim: int) -> bool:
        """Whether a tile can hold several dense groups, which makes its moves wider."""
        return (
            self.block(dim) == (dim, dim) and self.cin % dim == 0 < self.cin - dim and not self.pool
        )

    def packed_shape(self, dim: int) -> tuple[int, int, int, int]:
        """The shape that `pack` returns. Rows are padded so no mvin row straddles a cache line."""
        unit = min(LINE, 1 << (self.cout - 1).bit_length())
        return *self.window.size, self.block(dim)[0], ceil_div(self.cout, unit) * unit

    def pack(self, weights: NDArray[Any], dim: int) -> NDArray[Any]:
        channels, filters = self.block(dim)
        own = self.cin // self.groups
        f = np.arange(self.cout)
        # A last block with fewer groups starts at an earlier channel, so all are equally deep.
        first = f // (self.cout // self.groups) * own
        first -= np.minimum(f // filters * channels, self.cin - channels)
        packed = np.zeros(self.packed_shape(dim), weights.dtype)
        if self.groups == 1:
            packed[..., : self.cout] = weights
        else:
            packed[:, :, first + np.arange(own)[:, None], f] = weights
        return packed
