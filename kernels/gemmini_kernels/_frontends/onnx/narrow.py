"""The types that the compiler lacks. A wider one holds them, and a result is narrowed to fit."""

from math import inf

import gemmini_compiler as gc
from gemmini_compiler._ir import ELEMENT_BYTES, Expr, is_float
from gemmini_sim import GemminiError

HALVES = "float16", "bfloat16"
_CARRIERS = {"bool": "uint8", "uint16": "int32", "uint32": "int64"}
_CARRIERS |= dict.fromkeys(HALVES, "float32")
_FLOAT16_OVERFLOW, _FLOAT16_LEAST_NORMAL, _FLOAT16_LEAST = 65520.0, 2.0**-14, 2.0**-24
_SPLITTER = 2.0**42 + 1
"""The constant of Veltkamp's splitting that rounds a float64 to a float16's 11 bits."""
FLOAT16_USES = 12
"""How often narrowing to float16 reads its operand."""


def carrier(dtype: str) -> str:
    """The compiler's type that holds elements of `dtype`."""
    if (held := _CARRIERS.get(dtype, dtype)) not in ELEMENT_BYTES:
        raise GemminiError(f"computing with the type {dtype} is not supported")
    return held


def converted(value: Expr, dtype: str) -> Expr:
    """`value` as a `dtype`, in that type's carrier."""
    if dtype == "float16":
        return _float16(value.astype("float64")).astype("float32")
    if dtype == "bfloat16":
        return value.astype("float32").astype(dtype).astype("float32")
    if dtype in ("uint16", "uint32") and not is_float(value.dtype):
        signed, held = dtype.removeprefix("u"), carrier(dtype)
        half = 1 << 8 * ELEMENT_BYTES[signed] - 1
        return (value.astype(held) - half).astype(signed).astype(held) + half
    return value.astype(carrier(dtype))


def _float16(value: Expr) -> Expr:
    size, split = value * value, value * _SPLITTER
    subnormal = gc.round(value * (1 / _FLOAT16_LEAST)) * _FLOAT16_LEAST
    finite = gc.select(size < _FLOAT16_LEAST_NORMAL**2, subnormal, split - (split - value))
    return gc.select(size < _FLOAT16_OVERFLOW**2, finite, value * inf)
