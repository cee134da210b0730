"""Layernorm and softmax in the normaliser's arithmetic.

Each is several stages on the host, until `tensorize` replaces them all by the intrinsic.
"""

import math
from dataclasses import dataclass

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import literal
from gemmini_compiler._ir.expressions import Expr, Var, binary
from gemmini_compiler._ir.statements import Invoke, Options, Span, Tile
from gemmini_compiler._language import tensors as t
from gemmini_compiler._language.tensors import Tensor
from gemmini_sim._host import Site


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Normalized(Tensor):
    kind: str
    source: Tensor
    options: Options
    statistics: tuple[Tensor, ...]
    """The stages that only this one reads."""

    def invoke(self, site: Site) -> Invoke:
        spans = tuple(map(Span, ((1, 0), (0, 1)), map(x.Const, self.shape)))
        tiles = tuple(Tile(each, (x.ZERO, x.ZERO), spans) for each in (self, self.source))
        return Invoke(self.kind, tiles, self.options, site)


def _rows(kind: str, source: Tensor, scale: float) -> tuple[int, Var]:
    if not (
        isinstance(source, Tensor) and len(source.shape) == 2 and source.dtype in ("int8", "int32")
    ):
        raise CompileError(f"{kind} takes a matrix of int8 or int32, not {source!r}")
    if not (isinstance(scale, int | float) and 2**-20 <= scale <= 2**20):
        raise CompileError(f"the scale of {kind} is {scale!r}; it must be from 2**-20 to 2**20")
    return source.shape[0], t.reduce_axis(source.shape[1])


def _normalized(
    kind: str, source: Tensor, result: Tensor, statistics: tuple[Tensor, ...], options: Options
) -> Tensor:
    shape, axes, definition = result.shape, result.axes, result.definition
    return Normalized(
        result.name,
        shape,
        "int8",
        axes=axes,
        definition=definition,
        kind=kind,
        source=source,
        options=options,
        statistics=statistics,
    )


def _quantized(value: Expr, factor: Expr) -> Expr:
    return x.Nearest(value.astype("float32") * factor, -128, 127).astype("int8")


def softmax_constants(input_scale: float) -> dict[str, int]:
    """For I-BERT's exponential, on inputs in steps of `input_scale`."""
    qb, qc = int(1.353 / input_scale), int(0.344 / (0.3585 * input_scale**2))
    qln2 = int(0.693147 / input_scale)
    return {"qb": qb, "qc": qc, "qln2": qln2, "qln2_inv": 65536 // qln2}


def softmax(source: Tensor, input_scale: float, name: str = "softmax") -> Tensor:
    """The softmax of each row, as int8 in which 127 is 1. `input_scale` is a step's real value."""
    rows, k = _rows("softmax", source, input_scale)
    if not (least := math.sqrt(3 * k.extent / 2**31)) <= input_scale <= 0.5:
        raise CompileError(
            f"input_scale is {input_scale}; for rows of {k.extent}, 32 bits take {least:.2g} to 0.5"
        )
    constants = softmax_constants(input_scale)
    qb, qc, qln2, qln2_inv = constants.values()
    largest = t.compute((rows,), lambda i: t.max(source[i, k].astype("int32"), k), f"{name}_max")

    def power(i: Var, j: Var) -> Expr:
        below = largest[i] - source[i, j].astype("int32")
        halvings = binary("shift_right", below.astype("int64") * qln2_inv, 16).astype("int32")
        offset = halvings * qln2 - below + qb
        bits = binary("bit_and", (offset * offset + qc).astype("int64"), 2**32 - 1)
        halved = binary("shift_right", bits, halvings.astype("int64")).astype("int32")
        return t.select((halvings >= 0) & (halvings < 32), halved, 0)

    powers = t.compute(source.shape, power, f"{name}_exp")
    factors = t.compute(
        (rows,), lambda i: 127 / t.sum(powers[i, k], k).astype("float32"), f"{name}_factor"
    )
    result = t.compute(source.shape, lambda i, j: _quantized(powers[i, j], factors[i]), name)
    options: dict[str, Expr | float] = {key: x.Const(value) for key, value in constants.items()}
    stages = largest, powers, factors
    return _normalized("softmax", source, result, stages, (("scale", 1.0), *options.items()))


def layernorm(source: Tensor, output_scale: float = 1 / 32, name: str = "layernorm") -> Tensor:
    """`(x - mean) / deviation` of each row, as int8 in steps of `output_scale`.

    The mean and the deviation are whole numbers, and a row's sum of squares must fit 32 bits.
    """
    rows, k = _rows("layernorm", source, output_scale)
    scale = float(literal(1 / output_scale, "float32"))

    def average(value: Expr) -> Expr:
        return (t.sum(value, k).astype("float64") / k.extent).astype("int32")

    means = t.compute((rows,), lambda i: average(source[i, k].astype("int32")), f"{name}_mean")

    def centred(i: Var, j: Var) -> Expr:
        return source[i, j].astype("int32") - means[i]

    def factor(i: Var) -> Expr:
        variance = average(centred(i, k) * centred(i, k)).astype("int64")
        deviation = t.floor(t.sqrt(binary("bit_and", variance, 2**32 - 1).astype("float64")))
        return 1 / t.maximum(deviation, 1).astype("float32") * scale

    factors = t.compute((rows,), factor, f"{name}_factor")
    result = t.compute(source.shape, lambda i, j: _quantized(centred(i, j), factors[i]), name)
    return _normalized("layernorm", source, result, (means, factors), (("scale", scale),))
