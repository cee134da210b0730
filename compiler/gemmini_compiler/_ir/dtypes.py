"""The types of values."""

from typing import Any

import numpy as np

from gemmini_compiler._errors import CompileError
from gemmini_sim import Config

INDEX = "index"
"""The type of loop variables, addresses and conditions (0 or 1): a 64-bit integer."""
HALVES = "float16", "bfloat16"
"""These are only stored and converted; arithmetic on them goes through float32."""
_ELEMENT_TYPES = "int8", "uint8", "int16", "int32", "int64", *HALVES, "float32", "float64"


def is_float(dtype: str) -> bool:
    return "float" in dtype


def storage(dtype: str) -> np.dtype[Any]:
    """The numpy type that holds an element. A bfloat16, which numpy lacks, is held as its bits."""
    return np.dtype({"bfloat16": "uint16", INDEX: "int64"}.get(dtype, dtype))


ELEMENT_BYTES = {dtype: storage(dtype).itemsize for dtype in _ELEMENT_TYPES}


def element_type(dtype: Any) -> str:
    """The name of an element type, given as a string or as numpy's type."""
    name = getattr(dtype, "__name__", str(dtype))
    if name not in ELEMENT_BYTES:
        choices = ", ".join(ELEMENT_BYTES)
        raise CompileError(f"the element type is {name}; it must be one of {choices}")
    return name


def literal(value: Any, dtype: str) -> int | float:
    """A number as `dtype` holds it. A float is rounded; an integer must fit."""
    if not isinstance(value, int | float | np.integer | np.floating):
        raise CompileError(f"{value!r} is neither a number nor a tensor expression")
    if dtype in HALVES and value != 0:
        raise CompileError(f"{value!r} is used with a {dtype}; convert that to float32 with astype")
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return float(value if dtype == "float64" else np.float32(value))
    if isinstance(value, float | np.floating):
        raise CompileError(f"{value!r} is not an {dtype}; convert the other operand with astype")
    if dtype != INDEX and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise CompileError(f"{value} does not fit in {dtype}")
    return int(value)


_TYPES = {"int8": "int8", "fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def types_of(config: Config) -> tuple[str, str]:
    """The element types of the scratchpad and of the accumulator."""
    return _TYPES[config.element], "int32" if config.element == "int8" else "float32"
