"""Operators that work on each element by itself."""

import operator as op
from collections.abc import Callable
from functools import partial, reduce
from math import inf, pi, sqrt

import numpy as np

from gemmini_kernels._frontends.onnx.file import dtype_of
from gemmini_kernels._frontends.onnx.node import OnnxNode, operator
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

_MOST_MULTIPLIED_POWER = 16
_JUST_OVER_ONE = 1 + 2.0**-40
"""Lifts a root such as 9 ** 0.5 over its rounding error, so that it truncates to 3."""


def _gelu(x: g.Node, approximate: bool = False) -> g.Node:
    if approximate:
        return g.apply("sigmoid", (x * x * 0.044715 + 1) * x * sqrt(8 / pi)) * x
    return (g.apply("erf", x * sqrt(0.5)) * 0.5 + 0.5) * x


def _mish(x: g.Node) -> g.Node:
    """`tanh(softplus(x))` is `n / (n + 2)`, where `n = exp(x) * (exp(x) + 2)`."""
    power = g.apply("exp", g.clip(x, -inf, 20))
    n = power * (power + 2)
    return n / (n + 2) * x


_PRIMITIVES = "Abs", "Erf", "Exp", "Floor", "Log", "Neg", "Round", "Sigmoid", "Sqrt", "Tanh"
_UNARY: dict[str, Callable[[g.Node], g.Node]] = {
    **{name: partial(g.apply, name.lower()) for name in (*_PRIMITIVES, "Sin", "Cos", "Log1p")},
    "Ceil": lambda x: -g.apply("floor", -x),
    "HardSwish": lambda x: g.clip(x * (1 / 6) + 0.5, 0, 1) * x,
    "IsNaN": lambda x: ~g.equal(x, x),
    "Mish": _mish,
    "Not": op.invert,
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: g.clip(x, 0),
    "Sign": lambda x: g.where(x > 0, 1, g.where(x < 0, -g.constant(1, x.dtype), x)),
    "Softplus": lambda x: g.apply("log1p", g.apply("exp", -g.apply("abs", x))) + g.clip(x, 0),
    "com.microsoft.Gelu": _gelu,
}
_BINARY: dict[str, Callable[[g.Node, g.Node], g.Node]] = {
    **{name: partial(g.apply, name.lower()) for name in ("Add", "Sub", "Mul", "Max", "Min")},
    "And": op.and_,
    "Or": op.or_,
    "Xor": partial(g.apply, "bit_xor"),
    **{f"Bitwise{name}": partial(g.apply, f"bit_{name.lower()}") for name in ("And", "Or", "Xor")},
    "Sum": op.add,
    "Equal": g.equal,
    "Greater": op.gt,
    "GreaterOrEqual": op.ge,
    "Less": op.lt,
    "LessOrEqual": op.le,
}


@operator(*_UNARY)
def _unary(node: OnnxNode) -> g.Node:
    return _UNARY[node.operator](node[0])


@operator(*_BINARY)
def _binary(node: OnnxNode) -> g.Node:
    is_variadic = node.operator in ("Max", "Min", "Sum")
    return reduce(_BINARY[node.operator], node.operands if is_variadic else (node[0], node[1]))


@operator("Div")
def _divide(node: OnnxNode) -> g.Node:
    return _quotient(node)


def _quotient(node: OnnxNode) -> g.Node:
    if "int" in node[1].dtype and node[1].is_constant and not node[1].data.all():
        raise GemminiError("it divides an integer by 0")
    return node[0] / node[1]


@operator("Mod")
def _remainder(node: OnnxNode) -> g.Node:
    """It has the divisor's sign, or with `fmod` the dividend's."""
    a, b = node[0], node[1]
    if "float" in a.dtype:
        raise GemminiError("a remainder of computed floats is not supported")
    rest = a - _quotient(node) * b
    is_across = (rest < 0) & (b > 0) | (rest > 0) & (b < 0)
    return rest if node.get("fmod") else g.where(is_across, rest + b, rest)


@operator("IsInf")
def _is_infinite(node: OnnxNode) -> g.Node:
    signs = [
        sign for sign, key in ((1, "detect_positive"), (-1, "detect_negative")) if node.get(key, 1)
    ]
    return reduce(op.or_, (g.equal(node[0], sign * inf) for sign in signs), node[0] < node[0])


@operator("Swish", "com.microsoft.QuickGelu")
def _swish(node: OnnxNode) -> g.Node:
    alpha = float(node.get("alpha", 1 if node.operator == "Swish" else 1.702))
    return g.apply("sigmoid", node[0] * alpha) * node[0]


@operator("Pow")
def _power(node: OnnxNode) -> g.Node:
    x, power = node[0], node[1]
    number = power.number if power.count == 1 and power.rank <= x.rank else None
    if number == 0.5 and "float" in x.dtype:
        return g.apply("sqrt", x)
    if number in range(1, _MOST_MULTIPLIED_POWER + 1):
        return reduce(op.mul, [x] * int(number or 1))
    if "float" in x.dtype and power.dtype == x.dtype:
        return g.apply("pow", x, power)
    real = g.apply("pow", x.astype("float64"), power.astype("float64"))
    if "float" in x.dtype:
        return real.astype(x.dtype)
    whole = g.apply("pow", x.astype("int64"), power.astype("int64")).astype(x.dtype)
    if "float" not in power.dtype:
        return whole
    return g.where(g.apply("floor", power) < power, (real * _JUST_OVER_ONE).astype(x.dtype), whole)


@operator("Where", exact=True)
def _where(node: OnnxNode) -> g.Node:
    return g.where(node[0], node[1], node[2])


@operator("Cast", "CastLike", exact=True)
def _cast(node: OnnxNode) -> g.Node:
    node.ignore("saturate", "round_mode")  # They are for float8, which is refused.
    return node[0].astype(dtype_of(node.need("to")) if node.operator == "Cast" else node[1].dtype)


@operator("Clip")
def _clip(node: OnnxNode) -> g.Node:
    x, widest = node[0], float(np.finfo(np.float32).max)
    if node.opset < 11:
        return g.clip(x, node.get("min", -widest), node.get("max", widest))
    for name, bound in ("max", node.optional(1)), ("min", node.optional(2)):
        x = g.apply(name, x, g.reshaped(bound, ())) if bound else x
    return x


@operator("LeakyRelu", "PRelu")
def _leaky_relu(node: OnnxNode) -> g.Node:
    x = node[0]
    return g.where(x < 0, x * (node.optional(1) or node.get("alpha", 0.01)), x)


@operator("Elu")
def _elu(node: OnnxNode) -> g.Node:
    negative = g.apply("exp", g.clip(node[0], -inf, 0)) - 1
    return negative * float(node.get("alpha", 1)) + g.clip(node[0], 0)


@operator("HardSigmoid")
def _hard_sigmoid(node: OnnxNode) -> g.Node:
    return g.clip(node[0] * node.get("alpha", 0.2) + node.get("beta", 0.5), 0, 1)


@operator("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def _biased_gelu(node: OnnxNode) -> g.Node:
    bias = node.optional(1)
    return _gelu(node[0] + bias if bias else node[0], node.operator.endswith("FastGelu"))


@operator("Gelu")
def _standard_gelu(node: OnnxNode) -> g.Node:
    return _gelu(node[0], node.choice("approximate", "none", "tanh") == "tanh")
