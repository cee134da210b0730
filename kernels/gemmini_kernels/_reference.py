"""What each operator must give, computed exactly by numpy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_PANEL = 2048
"""The side of the pieces that are widened to float64 at one time."""


def requantize(sums: NDArray[np.int32], scale: float, relu: bool) -> NDArray[np.int8]:
    """The accumulator's store path: ReLU, a float32 product, round half to even, saturate."""
    with np.errstate(over="ignore"):
        scaled = (np.maximum(sums, 0) if relu else sums).astype(np.float32) * np.float32(scale)
    return np.asarray(np.clip(np.rint(scaled), -128, 127), np.int8)


def matmul(
    a: NDArray[np.int8],
    b: NDArray[np.int8],
    *,
    bias: NDArray[np.int32] | None = None,
    scale: float = 1.0,
    relu: bool = False,
    dtype: str = "int8",
) -> NDArray[Any]:
    """BLAS in float64 is exact here, and much faster than numpy's integer product."""
    result = np.empty((len(a), b.shape[1]), dtype)
    panels = [[slice(n, n + _PANEL) for n in range(0, size, _PANEL)] for size in result.shape]
    for rows in panels[0]:
        for columns in panels[1]:
            # These wrap at 32 bits, as the accumulator does.
            sums = np.zeros(result[rows, columns].shape, np.int32)
            for k in range(0, len(b), _PANEL):
                left, right = a[rows, k : k + _PANEL], b[k : k + _PANEL, columns]
                sums += (left.astype(np.float64) @ right.astype(np.float64)).astype(np.int32)
            if bias is not None:
                sums += np.broadcast_to(bias, result.shape)[rows, columns]
            result[rows, columns] = sums if dtype == "int32" else requantize(sums, scale, relu)
    return result
