"""Seeded random operands, and the scale that suits their sums."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_INT8_DEVIATION = 74
"""The standard deviation of a uniformly random int8."""
_RESULT_DEVIATION = 40
"""The standard deviation of scaled sums: most of the int8 range is used, and a few saturate."""


def filling_scale(depth: int) -> float:
    """The scale with which sums of `depth` random int8 products fill the range of an int8."""
    return _RESULT_DEVIATION / _deviation(depth)


def _deviation(depth: int) -> float:
    return _INT8_DEVIATION**2 * math.sqrt(depth)


def random_operands(
    shapes: Sequence[tuple[int, ...]], element: str, depth: int, bias: int | None, seed: int = 0
) -> list[NDArray[Any]]:
    """An array of each shape, then a bias of length `bias` if any, sized for `depth` products."""
    random = np.random.default_rng(seed)
    if element == "int8":
        limit = int(_deviation(depth))
        factors: list[NDArray[Any]] = [random.integers(-128, 128, each, np.int8) for each in shapes]
        return [*factors, random.integers(-limit, limit, bias, np.int32)] if bias else factors
    factors = [random.standard_normal(each, np.float32) for each in shapes]
    if element == "bfloat16":
        factors = [(each.view(np.uint32) >> 16).astype(np.uint16) for each in factors]
    else:
        factors = [each.astype(element, copy=False) for each in factors]
    return [*factors, random.standard_normal(bias, np.float32)] if bias else factors
