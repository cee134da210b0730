"""Operators that work on each element by itself, on the host."""

import operator as op
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from math import inf, pi, sqrt

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr
from gemmini_kernels._frontends.onnx import functions as f
from gemmini_kernels._frontends.onnx.file import dtype_of
from gemmini_kernels._frontends.onnx.lazy import Lazy, apply, reused
from gemmini_kernels._frontends.onnx.node import Node, operator
from gemmini_kernels._frontends.onnx.quantization import clip
from gemmini_kernels._frontends.onnx.weighted_sum import to_target, weighted_sum
from gemmini_kernels._frontends.scalars import equal

_MOST_MULTIPLIED_POWER = 16
_JUST_OVER_ONE = 1 + 2.0**-40
"""Lifts a root such as 9 ** 0.5 over the error of the series, so that it truncates to 3."""


def _truth(condition: Expr) -> Expr:
    return gc.select(condition, gc.cast(1, "uint8"), 0)


def _gelu(x: Lazy, approximate: bool = False) -> Lazy:
    x = reused(x)
    if approximate:
        gate = f.sigmoid((f.square(x) * 0.044715 + 1) * x * sqrt(8 / pi))
    else:
        gate = f.erf(x * sqrt(0.5)) * 0.5 + 0.5
    return gate.astype(x.dtype) * x


def _softplus(x: Lazy) -> Lazy:
    decay = f.exp(f.absolute(reused(x)) * -1).astype(x.dtype)
    return f.log1p(decay).astype(x.dtype) + clip(x, 0, inf)


def _mish(x: Lazy) -> Lazy:
    """`tanh(softplus(x))` is `n / (n + 2)`, where `n = exp(x) * (exp(x) + 2)`."""
    n = apply(lambda e: e * (e + 2), f.exp(clip(reused(x), -inf, 20)), uses=2)
    return apply(lambda v: v / (v + 2), n, uses=2).astype(x.dtype) * x


_UNARY: dict[str, Callable[[Lazy], Lazy]] = {
    "Abs": f.absolute,
    "Ceil": partial(apply, lambda x: -gc.floor(-x)),
    "Erf": f.relative_erf,
    "Exp": f.exp,
    "Floor": partial(apply, gc.floor),
    "HardSwish": lambda x: clip(reused(x) * (1 / 6) + 0.5, 0, 1) * x,
    "Log": f.log,
    "Mish": _mish,
    "Neg": partial(apply, op.neg),
    "Not": partial(apply, lambda x: 1 - x),
    "Reciprocal": f.reciprocal,
    "Round": partial(apply, gc.round),
    "Sigmoid": f.sigmoid,
    "Softplus": _softplus,
    "Sqrt": partial(apply, gc.sqrt),
    "Tanh": f.tanh,
    "com.microsoft.Gelu": _gelu,
}
_VARIADIC: dict[str, Callable[[Expr, Expr], Expr]] = {
    "And": gc.minimum,
    "Max": gc.maximum,
    "Min": gc.minimum,
    "Mul": op.mul,
    "Or": gc.maximum,
    "Sum": op.add,
}
_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "Equal": equal,
    "Greater": op.gt,
    "GreaterOrEqual": op.ge,
    "Less": op.lt,
    "LessOrEqual": op.le,
}


@operator(*_UNARY)
def _unary(node: Node) -> Lazy:
    return _UNARY[node.operator](node[0]).astype(node[0].dtype)


@operator(*_VARIADIC)
def _variadic(node: Node) -> Lazy:
    return reduce(partial(apply, _VARIADIC[node.operator]), node.operands)


@operator(*_COMPARISONS)
def _compare(node: Node) -> Lazy:
    test = _COMPARISONS[node.operator]
    return apply(lambda a, b: _truth(test(a, b)), node[0], node[1], dtype="bool", uses=2)


@operator("Add", "Sub")
def _add(node: Node) -> Lazy:
    a, b, sign = node[0], node[1], 1 if node.operator == "Add" else -1
    found = node.target and weighted_sum([(a, 1), (b, sign)], node.target)
    return found or (a + b if sign > 0 else a - b)


@operator("Div")
def _divide(node: Node) -> Lazy:
    return f.divide(node[0], node[1])


@operator("Pow")
def _power(node: Node) -> Lazy:
    x, power = node[0], node[1]
    number = power.data.item() if power.is_constant and power.count == 1 else None
    if number == 0.5 and "float" in x.dtype and power.rank <= x.rank:
        return apply(gc.sqrt, x)
    if number in range(1, _MOST_MULTIPLIED_POWER + 1) and power.rank <= x.rank:
        times = int(number or 1)
        return apply(lambda value: reduce(op.mul, [value] * times), x, uses=times)
    if "float" in x.dtype:
        return f.power(x, power).astype(x.dtype)
    whole = f.whole_power(x, power)
    if "float" not in power.dtype:
        return whole
    rounded = (f.power(x, power) * _JUST_OVER_ONE).astype(x.dtype)
    return apply(lambda a, b, n: gc.select(gc.floor(n) < n, b, a), whole, rounded, power, uses=2)


@operator("Where", exact=True)
def _where(node: Node) -> Lazy:
    return apply(lambda a, b, test: gc.select(test > 0, a, b), node[1], node[2], node[0])


@operator("Cast", "CastLike", exact=True)
def _cast(node: Node) -> Lazy:
    dtype = dtype_of(node.need("to")) if node.operator == "Cast" else node[1].dtype
    node.ignore("saturate", "round_mode")  # They are for float8, which is refused.
    if dtype == "bool":
        return apply(lambda x: _truth(~equal(x, 0)), node[0], dtype=dtype, uses=2)
    return node[0].astype(dtype)


def clip_bounds(node: Node) -> tuple[float, float] | None:
    """The bounds of a Relu or a Clip, or None if they are not constant."""
    if node.operator == "Relu":
        return 0, inf
    if not all(each is None or each.is_constant for each in node.inputs[1:]):
        return None
    widest = float(np.finfo(np.float32).max) if node.opset < 11 else inf
    low, high = (
        given.data.item() if (given := node.optional(n)) else node.get(name, default)
        for n, name, default in ((1, "min", -widest), (2, "max", widest))
    )
    return low, high


@operator("Relu", "Clip")
def _clip(node: Node) -> Lazy:
    x = node[0]
    if bounds := clip_bounds(node):
        if target := node.target:
            both = replace(target, low=bounds[0], high=bounds[1]).clipped(target.low, target.high)
            return target.real(to_target(x, both))
        return clip(x, *bounds)
    for function, bound in (gc.maximum, node.optional(1)), (gc.minimum, node.optional(2)):
        x = apply(function, x, bound) if bound else x
    return x


@operator("LeakyRelu", "PRelu")
def _leaky_relu(node: Node) -> Lazy:
    slope = node.optional(1) or node.builder.constant(node.get("alpha", 0.01), node[0].dtype)
    return apply(lambda x, by: gc.select(x < 0, x * by, x), node[0], slope, uses=3)


@operator("Elu")
def _elu(node: Node) -> Lazy:
    x = reused(node[0])
    negative = (f.exp(clip(x, -inf, 0)) - 1).astype(x.dtype)
    return negative * float(node.get("alpha", 1)) + clip(x, 0, inf)


@operator("HardSigmoid")
def _hard_sigmoid(node: Node) -> Lazy:
    return clip(node[0] * node.get("alpha", 0.2) + node.get("beta", 0.5), 0, 1)


@operator("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def _biased_gelu(node: Node) -> Lazy:
    bias = node.optional(1)
    return _gelu(node[0] + bias if bias else node[0], node.operator.endswith("FastGelu"))


@operator("Gelu")
def _standard_gelu(node: Node) -> Lazy:
    return _gelu(node[0], node.choice("approximate", "none", "tanh") == "tanh")
