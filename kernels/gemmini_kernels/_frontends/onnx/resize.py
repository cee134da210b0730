"""Resize and Upsample, one axis at a time, from tables of where each element comes from."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor, inf

import numpy as np

from gemmini_kernels._frontends.onnx.file import check_shape
from gemmini_kernels._frontends.onnx.node import OnnxNode, axis_of, operator
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

_LONGEST = 1 << 22
"""Along a longer axis, a float32 coordinate could not tell half an element."""
_CROP = "tf_crop_and_resize"


@dataclass(frozen=True)
class _Axis:
    number: int
    old: int
    new: int
    scale: float
    crop: tuple[float, float]

    def coordinates(self, mode: str) -> g.Array:
        """Where each new element lies among the old. In float32, so ties fall as onnxruntime's."""
        i, scale = np.arange(self.new, dtype=np.float32), np.float32(self.scale)
        if mode == "asymmetric":
            return i / scale
        if mode == "tf_half_pixel_for_nn":
            return (i + 0.5) / scale
        if mode == "align_corners" or (mode == "pytorch_half_pixel" and self.new == 1):
            return i * (self.old - 1) / max(self.new - 1, 1)
        if mode == _CROP:
            start, end = map(np.float32, self.crop)
            if self.new == 1:
                return i + (start + end) * 0.5 * (self.old - 1)
            return start * (self.old - 1) + i * (end - start) * (self.old - 1) / (self.new - 1)
        spare = self.old - self.new / scale if mode == "half_pixel_symmetric" else 0
        return spare / 2 + (i + 0.5) / scale - 0.5


_MODES = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"
_MODES_FROM_CORNERS = "asymmetric", "align_corners", _CROP
_ROUNDINGS: dict[str, Callable[[g.Array], g.Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _axes(node: OnnxNode, crops: bool) -> list[_Axis]:
    """The axes that change, those that shrink most first."""
    x = node[0]
    numbers = [axis_of(n, x.rank) for n in node.get("axes", range(x.rank))]
    old = [x.shape[n] for n in numbers]
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    new = node.get("sizes", None, 3)
    scales = np.divide(new, old) if new else node.need("scales", 2 if node.opset > 10 else 1)
    if len(scales) != len(set(numbers)) or not all(0 < each < inf for each in scales):
        raise GemminiError(f"it needs a positive scale or size for each of {len(old)} axes")
    if not new:
        new = [floor(np.float32(scale) * size) for scale, size in zip(scales, old, strict=True)]
    elif policy != "stretch":
        scales = [(min if policy == "not_larger" else max)(scales)] * len(old)
        new = [floor(scales[0] * size + 0.5) for size in old]
    check_shape([dict(zip(numbers, new, strict=True)).get(*n) for n in enumerate(x.shape)], "it")
    if max(*old, *new) > _LONGEST:
        raise GemminiError(f"an axis has {max(*old, *new):,} elements; the limit is {_LONGEST:,}")
    roi = node.need("roi", 1) if crops else [0] * len(old) + [1] * len(old)
    axes = map(_Axis, numbers, old, new, scales, zip(roi[: len(old)], roi[len(old) :], strict=True))
    changed = (each for each in axes if (each.scale, each.crop) != (1, (0, 1)))
    return sorted(changed, key=lambda each: each.scale)


def _nearest(x: g.Node, axis: _Axis, places: g.Array) -> g.Node:
    picks, n = places.clip(0, axis.old - 1).astype(np.int32), axis.number
    factor = max(axis.new // axis.old, 1)
    if (picks != np.arange(axis.new) // factor).any():
        return g.gathered(x, g.constant(picks), n)

    def source(index: g.Index) -> g.Index:
        return [*index[:n], index[n] // factor, *index[n + 1 :]]

    return g.remapped(x, (*x.shape[:n], axis.new, *x.shape[n + 1 :]), source)


def _taps(node: OnnxNode, axis: _Axis, places: g.Array, is_cubic: bool) -> tuple[g.Array, g.Array]:
    """For each new element, a row of old ones and a row of their weights."""
    shrink = min(axis.scale, 1) if node.get("antialias") else 1
    reach = ceil((2 if is_cubic else 1) / shrink)
    picks = np.floor(places, dtype=np.float64)[:, None] + np.arange(1 - reach, reach + 1)
    d = np.abs(picks - places[:, None]) * shrink
    if is_cubic:
        a = node.get("cubic_coeff_a", -0.75)
        inner, outer = (d - 1) * ((a + 2) * d * d - d - 1), a * (d - 1) * (d - 2) ** 2
        weights = np.select([d <= 1, d < 2], [inner, outer])
    else:
        weights = np.maximum(1 - d, 0)
    inside = picks.clip(0, axis.old - 1)
    if node.get("exclude_outside"):
        weights *= picks == inside
    return inside.astype(np.int32), weights / weights.sum(1, keepdims=True)


def _interpolated(x: g.Node, axis: _Axis, picks: g.Array, weights: g.Array) -> g.Node:
    n, dtype = axis.number, x.dtype if "float" in x.dtype else "float64"
    factors = g.constant(weights.reshape(*picks.shape, *[1] * (x.rank - n - 1)), dtype)
    terms = g.gathered(x, g.constant(picks), n).astype(dtype) * factors
    return g.reshaped(g.reduce("add", terms, [n + 1]), (*x.shape[:n], axis.new, *x.shape[n + 1 :]))


@operator("Resize", "Upsample")
def _resize(node: OnnxNode) -> g.Node:
    x, is_old = node[0], node.opset < 11
    how = node.choice("mode", "nearest", "linear", "cubic")
    mode = node.choice("coordinate_transformation_mode", *_MODES, *_MODES_FROM_CORNERS)
    rounding = node.choice("nearest_mode", *_ROUNDINGS)
    node.ignore("antialias", "cubic_coeff_a", "exclude_outside")  # Each is for some modes only.
    fill, outside = node.get("extrapolation_value", 0), []
    for axis in _axes(node, mode == _CROP):
        places = axis.coordinates("asymmetric" if is_old else mode)
        if mode == _CROP and (is_outside := (places < 0) | (places > axis.old - 1)).any():
            outside.append(g.along(g.constant(is_outside), axis.number, x.rank))
        if how == "nearest":
            rounding = ("ceil" if axis.scale < 1 else "floor") if is_old else rounding
            x = _nearest(x, axis, _ROUNDINGS[rounding](places))
        else:
            x = _interpolated(x, axis, *_taps(node, axis, places, how == "cubic"))
    if x.dtype != node[0].dtype:
        x = g.apply("round", x).astype(node[0].dtype)
    for mask in outside:
        x = g.where(mask, fill, x)
    return x
