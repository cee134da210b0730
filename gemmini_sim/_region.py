"""The DRAM bytes that a host access covers."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Region(NamedTuple):
    """Evenly spaced rows of bytes. The address is unsigned."""

    address: int
    rows: int
    row_bytes: int
    stride: int

    @classmethod
    def run(cls, address: int, length: int) -> "Region":
        """Consecutive bytes."""
        return cls(address, 1, length, length)

    @property
    def nbytes(self) -> int:
        return self.rows * self.row_bytes

    @property
    def row_addresses(self) -> range:
        return range(self.address, self.address + self.rows * self.stride, self.stride)


def runs_of(address: int, elements: "NDArray[np.intp]", size: int) -> list[Region]:
    """The fewest runs that cover ascending elements of `size` bytes, counted from `address`."""
    import numpy as np

    starts = np.flatnonzero(np.diff(elements, prepend=-2) != 1)
    lengths = np.diff(starts, append=len(elements))
    return [
        Region.run(address + first * size, length * size)
        for first, length in zip(elements[starts].tolist(), lengths.tolist(), strict=True)
    ]
