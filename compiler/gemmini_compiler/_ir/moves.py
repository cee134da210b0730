"""The semantics of each move, on numpy views of its tiles. The first is the destination."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Views = list[NDArray[Any]]


def _converted(values: NDArray[Any], dtype: np.dtype[Any], options: dict[str, Any]) -> NDArray[Any]:
    """ReLU, then the scale, and then rounding to the destination's type."""
    if options.get("relu"):
        values = np.maximum(values, 0)
    if "scale_bits" in options:
        options = {"scale": np.uint32(options["scale_bits"]).view(np.float32)}
    if "scale" in options:
        with np.errstate(over="ignore"):
            values = values.astype(np.float32) * np.float32(options["scale"])
        if dtype.kind == "i":
            values = np.clip(np.rint(values), -128, 127)
    if dtype == np.uint16 and values.dtype == np.float32:
        bits = values.view(np.uint32)
        values = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return values.astype(dtype)


def _copy(views: _Views, options: dict[str, Any]) -> None:
    target, source = views
    target[...] = _converted(source, target.dtype, options)


def _zero(views: _Views, options: dict[str, Any]) -> None:
    views[0][...] = 0


def _pool(views: _Views, options: dict[str, Any]) -> None:
    target, source = views
    size, stride, top, left = (options[name] for name in ("size", "stride", "top", "left"))
    rows, columns = ((n - 1) * stride + size for n in target.shape[:2])
    inside = _converted(source[: rows - top, : columns - left], target.dtype, options)
    padded = np.zeros((rows, columns, target.shape[2]), target.dtype)
    padded[top : top + inside.shape[0], left : left + inside.shape[1]] = inside
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1))
    target[...] = windows[::stride, ::stride].max((-2, -1))


MOVES: dict[str, Callable[[_Views, dict[str, Any]], None]] = {
    "mvin": _copy,
    "zero": _zero,
    "mvout": _copy,
    "pool": _pool,
}
"""With pixel repeats, a load's destination has an extra first span, which broadcasting fills."""
