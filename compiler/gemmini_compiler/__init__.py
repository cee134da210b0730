"""A tiling compiler for Gemmini.

tensor expression -> schedule -> loop IR -> passes -> commands -> native code
"""

from gemmini_compiler._driver import build, export, lower
from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import register_extern
from gemmini_compiler._ir.parser import load_module, parse_module
from gemmini_compiler._language.declared import register_intrinsic
from gemmini_compiler._language.modules import ModuleBuilder
from gemmini_compiler._language.normalizing import layernorm, softmax
from gemmini_compiler._language.schedule import create_schedule
from gemmini_compiler._language.tensors import (
    cast,
    compute,
    constant,
    erf,
    exp,
    floor,
    log,
    lookup,
    max,
    maximum,
    minimum,
    placeholder,
    reduce_axis,
    requantize,
    round,
    select,
    sqrt,
    sum,
    tanh,
)
from gemmini_compiler._runtime.bundle import load_bundle
from gemmini_compiler._tuning.interface import Tuned, tune

__all__ = [
    "CompileError",
    "ModuleBuilder",
    "Tuned",
    "build",
    "cast",
    "compute",
    "constant",
    "create_schedule",
    "erf",
    "exp",
    "export",
    "floor",
    "layernorm",
    "load_bundle",
    "load_module",
    "log",
    "lookup",
    "lower",
    "max",
    "maximum",
    "minimum",
    "parse_module",
    "placeholder",
    "reduce_axis",
    "register_extern",
    "register_intrinsic",
    "requantize",
    "round",
    "select",
    "softmax",
    "sqrt",
    "sum",
    "tanh",
    "tune",
]
