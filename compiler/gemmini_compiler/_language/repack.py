"""Layout transformation: move each of a buffer's elements to the indices that a function gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import INDEX
from gemmini_compiler._ir.expressions import Buffer, Expr, Load, Var
from gemmini_compiler._ir.iterations import evaluate_index
from gemmini_compiler._ir.traversal import find, substitute, variables

_MOST_GROWTH = 1024
"""How many times larger a buffer may become. More is a mistake, and could exhaust memory."""


@dataclass(frozen=True)
class Repacked:
    buffer: Buffer
    axes: tuple[Var, ...]
    indices: tuple[Expr, ...]
    """The new indices of the element whose old indices are `axes`."""

    def load(self, indices: tuple[Expr, ...]) -> Load:
        old = dict(zip(self.axes, indices, strict=True))
        return Load(self.buffer, substitute(self.indices, old))


def repack(buffer: Buffer, index_map: Callable[..., Any]) -> Repacked:
    """Apply `index_map`, which must be one-to-one. The gaps in a constant are filled with zeros."""
    axes = tuple(Var(f"i{n}", size) for n, size in enumerate(buffer.shape))
    try:
        indices = tuple(map(x.as_expr, index_map(*axes)))
    except (TypeError, IndexError, ValueError) as error:
        raise CompileError(
            f"the layout of {buffer.name} must take {len(axes)} indices, for the shape "
            f"{buffer.shape}, and give a tuple of indices: {error}"
        ) from None
    if any(index.dtype != INDEX for index in indices):
        raise CompileError(f"the layout of {buffer.name} cannot depend on a tensor's values")
    limits = [x.bounds(index) for index in indices]
    shape = tuple(high + 1 for _, high in limits)
    if not indices or not variables(indices) <= set(axes) or min(low for low, _ in limits) < 0:
        raise CompileError(f"the layout of {buffer.name} must map its indices to others from 0 up")
    if math.prod(shape) > _MOST_GROWTH * math.prod(buffer.shape):
        raise CompileError(f"the layout of {buffer.name} spreads {buffer.shape} over {shape}")
    arithmetic = x.Const | Var | x.Affine | x.Binary
    if not all(isinstance(each, arithmetic) for each in find(indices, Expr)):
        raise CompileError("a layout is made of + - * // % minimum and maximum")
    divisors = (each.right for each in find(indices, x.Binary) if each.op in ("//", "%"))
    if any(x.bounds(each)[0] < 1 for each in divisors):
        raise CompileError(f"the layout of {buffer.name} has a divisor that may not be positive")

    grids = dict(zip(axes, np.indices(buffer.shape, sparse=True), strict=True))
    places = np.broadcast_to(evaluate_index(x.flatten(indices, shape), grids), buffer.shape)
    taken = np.zeros(math.prod(shape), bool)
    taken[places] = True
    if np.count_nonzero(taken) < places.size:
        shared = np.argmax(np.bincount(places.ravel()))
        one, other = (tuple(map(int, each)) for each in np.argwhere(places == shared)[:2])
        raise CompileError(f"the layout of {buffer.name} puts {one} and {other} in one place")
    data = None
    if buffer.data is not None:
        data = np.zeros(shape, buffer.data.dtype)
        data.reshape(-1)[places] = buffer.data
    return Repacked(Buffer(buffer.name, shape, buffer.dtype, buffer.scope, data), axes, indices)
