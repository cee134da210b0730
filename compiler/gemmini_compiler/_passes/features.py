"""Refuse the intrinsics that need a feature which the configuration lacks."""

from collections.abc import Iterator

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.expressions import ZERO
from gemmini_compiler._ir.statements import Function, Invoke
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._passes.unclaimed import repeats_pixels
from gemmini_sim import Config


def _needs(call: Invoke) -> Iterator[tuple[str, str]]:
    """Each configuration parameter that the call needs, with the use that needs it."""
    options = dict(call.options)
    if (scale := options.get("scale", 1.0)) != 1:
        move = "load" if call.name == "mvin" else "store"
        yield f"has_{move}_scale", f"a {move} that scales by {scale:g}"
    if "scale_bits" in options:
        yield "has_store_scale", "a store with a scale for each row"
    if call.name in ("layernorm", "softmax"):
        yield "has_store_scale", call.name
    if call.index_option("relu") != ZERO:
        yield "has_nonlinear_activations", "ReLU"
    if call.name in ("layernorm", "softmax") or "qb" in options:
        yield "has_nonlinear_activations", "the normaliser"
    if call.name == "pool":
        yield "has_max_pool", "a pooling store"
    if repeats_pixels(call):
        yield "has_first_layer_optimizations", "a load with pixel repeats"


def check_features(function: Function, config: Config) -> Function:
    for call in find(function.body, Invoke):
        where = f"{call.site.where}, " if call.site else ""
        if call.name == "softmax" and config.hardware_version == "master":
            raise CompileError(
                f"{where}softmax needs an exponential, which master's normaliser lacks"
            )
        for parameter, use in _needs(call):
            if not getattr(config, parameter):
                raise CompileError(f"{where}{use} needs {parameter}, which is off")
    return function
