"""What each operation on elements means, in numpy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
HALVES = "float16", "bfloat16"
"""These are only moved and converted. A bfloat16 array holds its bits as uint16."""
TYPES = {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"}
TYPES |= {*HALVES, "float32", "float64"}


def _divide(a: Array, b: Array) -> Array:
    """Integers round toward 0."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Array:
    """An integer's negative power is rounded toward 0."""
    if a.dtype.kind == "f":
        return a**b
    return np.where(b < 0, (np.abs(a) == 1) * a ** (b & 1), a ** np.maximum(b, 0))


def _count(bits: Array) -> Array:
    return bits & (8 * bits.itemsize - 1)


COMPARISONS = {"eq": np.equal, "lt": np.less, "le": np.less_equal}
FUNCTIONS: dict[str, Callable[..., Array]] = {
    **COMPARISONS,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "pow": _power,
    "max": np.maximum,
    "min": np.minimum,
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "round": np.rint,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "erf": np.vectorize(math.erf, [float]),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "where": np.where,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "shift_left": lambda a, b: a << _count(b),
    "shift_right": lambda a, b: a >> _count(b),
}


def converted(array: Array, old: str, new: str) -> Array:
    """Integers wrap. A float is rounded to a float; to an integer it truncates and saturates."""
    if old == "bfloat16":
        array = np.asarray(array.astype(np.uint32) << 16).view(np.float32)
    if new == "bfloat16":
        bits = array.astype(np.float32).view(np.uint32)
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return np.where(array != array, 0x7FC0, rounded).astype(np.uint16)
    if "float" in old and "int" in new:
        limits, wide = np.iinfo(new), np.nan_to_num(array.astype(np.float64))
        whole = np.maximum(wide, limits.min).astype(new)
        return np.where(wide >= limits.max, np.array(limits.max, new), whole)
    return array.astype(new)
