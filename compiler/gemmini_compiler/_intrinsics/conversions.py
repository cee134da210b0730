"""Express the arithmetic that the DMA applies during a load or a store as a move's options."""

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import types_of
from gemmini_compiler._ir.expressions import Buffer, Expr, Load, Scope
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Options
from gemmini_sim import Config


def is_zero(value: Expr) -> bool:
    return isinstance(value, x.Const | x.Real) and value.value == 0


def load_options(value: Expr, tile: Buffer, config: Config) -> tuple[Load, Options]:
    """The element to read, and the options, with which a load computes `value`."""
    narrow, wide = types_of(config)
    holds = wide if tile.scope == Scope.ACCUMULATOR else narrow
    if tile.dtype != holds:
        raise CompileError(f"{tile.name} holds {tile.dtype}, but the {tile.scope} holds {holds}")
    inner = value.value if isinstance(value, x.Cast) and value.value.dtype == narrow else value
    match inner:
        case Load():
            return inner, ()
        case x.Requantize(Load() as source, float(scale)) if source.dtype == narrow:
            return source, (("scale", scale),)
    raise CompileError(
        f"the accelerator cannot load {show(value)} into {tile.name}: it loads an element, "
        "requantize(element, scale) of an int8, or a number, and select may choose among those"
    )


def varying_scale(value: Expr) -> Load | None:
    """The scale of a stored value, if it comes from a table."""
    match value:
        case x.Requantize(_, Load() as scale):
            return scale
    return None


def store_options(value: Expr, local: Load, target: Buffer, config: Config) -> Options:
    """The options with which the store path computes `value` from the element `local`."""
    narrow, _ = types_of(config)
    if value == local:
        if value.dtype != narrow and not config.has_full_width_reads:
            raise CompileError(
                f"this configuration cannot store {value.dtype}: has_full_width_reads is off"
            )
        return ()
    inner, scale = _unscaled(value, narrow)
    if local.buffer.scope == Scope.ACCUMULATOR and value.dtype == narrow:
        if inner == local:
            return (("scale", scale),)
        match inner:
            case x.Binary("max", one, other) if local in (one, other) and (
                is_zero(one) or is_zero(other)
            ):
                return ("scale", scale), ("relu", x.ONE)
    if local.buffer.scope == Scope.SCRATCHPAD:
        raise CompileError(
            f"the accelerator cannot store {show(value)} to {target.name}: the scratchpad's "
            "elements are stored as they are; to scale a load, stage an inlined compute"
        )
    scaled = "requantize({}, scale)" if narrow == "int8" else f"({{}} * scale).astype('{narrow}')"
    raise CompileError(
        f"the accelerator cannot store {show(value)} to {target.name}: it stores a sum, "
        f"{scaled.format('sum')} or {scaled.format('maximum(sum, 0)')}, "
        "where the sum may have one tensor added to it"
    )


def _unscaled(value: Expr, narrow: str) -> tuple[Expr, float]:
    match value:
        case x.Requantize(inner, float(scale)):
            return inner, scale
        case x.Cast(inner, "bfloat16" | "float16"):
            return _unscaled(inner, narrow)
        case x.Binary("*", inner, x.Real(scale)) | x.Binary("*", x.Real(scale), inner):
            return inner, scale
    return value, 1.0
