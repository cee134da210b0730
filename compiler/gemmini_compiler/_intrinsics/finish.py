"""What the store path does to sums: an activation, and then a scale.

A call says which in its options: `scale`, `relu`, and iGELU's constants `qb` and `qc`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.commands import Commands
from gemmini_compiler._intrinsics.intrinsic import constant
from gemmini_compiler._intrinsics.product import types_of
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Invoke
from gemmini_compiler._ir.traversal import find
from gemmini_sim._config import Config

Options = tuple[tuple[str, Expr | float], ...]


def igelu(value: Expr, qb: int, qc: int) -> Expr:
    """The normaliser's integer GELU of an int32. `qb` is not positive."""
    offset = x.minimum(x.maximum(value, -value), -qb) + qb
    polynomial = offset * offset + qc
    return value * (x.select(value < 0, -polynomial, polynomial) + qc)


def finish_of(stored: Expr, total: Expr, config: Config) -> Options:
    """The options with which the store path computes `stored` from the sum `total`."""
    narrow, wide = types_of(config)
    value, options = stored, dict[str, Expr | float]()
    if value == total:
        if narrow != wide and not config.has_full_width_reads:
            raise CompileError(f"this build cannot store {wide}: it lacks has_full_width_reads")
        return ()
    if isinstance(value, x.Requantize):
        options["scale"], value = value.scale, value.value
    elif value.dtype == narrow != "int8":
        value = value.value if isinstance(value, x.Cast) else value
        match value:
            case x.Binary("*", x.Real(scale), rest) | x.Binary("*", rest, x.Real(scale)):
                options["scale"], value = scale, rest
        options.setdefault("scale", 1.0)
    activation = _activation(value, total, config)
    if activation is None or "scale" not in options or stored.dtype != narrow:
        raise CompileError(f"it stores a sum after an activation and a scale, not {show(stored)}")
    return *options.items(), *activation


def _activation(value: Expr, total: Expr, config: Config) -> Options | None:
    zero = x.as_expr(0, total.dtype)
    if value == total:
        return ()
    if value in (x.binary("max", total, zero), x.binary("max", zero, total)):
        return (("relu", x.ONE),)
    match value:
        case x.Binary("*", _, x.Binary("+", _, x.Const(qc, "int32"))):
            for qb in {each.value for each in find(value, x.Const) if -(2**31) < each.value <= 0}:
                if value == igelu(total, qb, qc):
                    check_normalizer(config)
                    return ("qb", x.Const(qb)), ("qc", x.Const(qc))
    return None


def check_normalizer(config: Config) -> None:
    if not config.has_normalizations:
        raise CompileError("iGELU, layernorm and softmax need a build with has_normalizations")


def configure_store(p: Commands, call: Invoke, stride: int) -> None:
    options = dict(call.options)
    activation = "igelu" if "qb" in options else "relu" if constant(call, "relu") else None
    p.config_st(stride, activation=activation, scale=options.get("scale", 1.0))
    if activation == "igelu":
        p.config_norm(qb=constant(call, "qb"), qc=constant(call, "qc"))


def store_finished(target: NDArray[Any], sums: NDArray[Any], options: dict[str, Any]) -> None:
    """Write what the store path makes of sums. The scale may be a column, one for each row."""
    if target.dtype == np.int32:
        target[...] = sums
        return
    if "qb" in options:
        qb, qc = np.int32(options["qb"]), np.int32(options["qc"])
        polynomial = np.square(np.minimum(np.abs(sums), -qb) + qb) + qc
        sums = sums * (np.where(sums < 0, -polynomial, polynomial) + qc)
    sums = np.maximum(sums, 0) if options.get("relu") else sums
    scaled = sums.astype(np.float32) * np.float32(options.get("scale", 1.0))
    if target.dtype == np.uint16:
        bits = scaled.view(np.uint32)
        target[...] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    elif target.dtype == np.int8:
        target[...] = np.clip(np.rint(np.nan_to_num(scaled, nan=127)), -128, 127)
    else:
        target[...] = scaled
