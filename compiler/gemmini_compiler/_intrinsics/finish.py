"""What the store path does to sums: an activation, and then a scale.

A call's options select these: `scale`, `relu`, and iGELU's constants `qb` and `qc`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.commands import Expansion
from gemmini_compiler._intrinsics.conversions import store_options
from gemmini_compiler._intrinsics.intrinsic import constant
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Buffer, Expr, Load
from gemmini_compiler._ir.moves import MOVES
from gemmini_compiler._ir.statements import Invoke, Options
from gemmini_compiler._ir.traversal import find
from gemmini_sim import Config


def igelu(value: Expr, qb: int, qc: int) -> Expr:
    """The normaliser's integer GELU of an int32. `qb` is not positive."""
    offset = x.minimum(x.maximum(value, -value), -qb) + qb
    polynomial = offset * offset + qc
    return value * (x.select(value < 0, -polynomial, polynomial) + qc)


def finish_of(stored: Expr, total: Load, target: Buffer, config: Config) -> Options:
    """The options with which the store path computes `stored` from the sum `total`."""
    return igelu_options(stored, total, config) or store_options(stored, total, target, config)


def igelu_options(stored: Expr, value: Expr, config: Config) -> Options:
    """The options if `stored` is `requantize(igelu(value, qb, qc), scale)`; otherwise none."""
    match stored:
        case x.Requantize(
            x.Binary("*", _, x.Binary("+", _, x.Const(qc, "int32"))) as inner, float(scale)
        ):
            for qb in {each.value for each in find(inner, x.Const) if -(2**31) < each.value <= 0}:
                if value.dtype == "int32" and inner == igelu(value, qb, qc):
                    check_normalizer(config)
                    return ("scale", scale), ("qb", x.Const(qb)), ("qc", x.Const(qc))
    return ()


def check_normalizer(config: Config) -> None:
    if not config.has_normalizations:
        raise CompileError("iGELU, layernorm and softmax need has_normalizations, which is off")


def configure_store(p: Expansion, call: Invoke, stride: int) -> None:
    options = dict(call.options)
    activation = "igelu" if "qb" in options else "relu" if constant(call, "relu") else None
    p.config_st(stride, activation=activation, scale=options.get("scale", 1.0))
    if activation == "igelu":
        p.config_norm(qb=constant(call, "qb"), qc=constant(call, "qc"))


def store_finished(target: NDArray[Any], sums: NDArray[Any], options: dict[str, Any]) -> None:
    """Apply the activation and scale to `sums`. The scale may be a column, one for each row."""
    if "qb" in options:
        qb, qc = np.int32(options["qb"]), np.int32(options["qc"])
        polynomial = np.square(np.minimum(np.abs(sums), -qb) + qb) + qc
        sums = sums * (np.where(sums < 0, -polynomial, polynomial) + qc)
    MOVES["mvout"]([target, sums], options)
