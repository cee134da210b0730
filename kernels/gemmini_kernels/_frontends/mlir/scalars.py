"""The arith and math operations, and `tosa.apply_scale`, as operations of the graph."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import log
from typing import Any

import numpy as np

from gemmini_kernels._frontends.mlir.syntax import Block, Literal, Op
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

_Function = Callable[..., g.Node]


def unsigned(x: g.Node, dtype: str) -> g.Node:
    """An integer's bits, taken as unsigned, as a `dtype`."""
    if x.dtype == "int64" and "float" in dtype:
        raise GemminiError("an unsigned i64 cannot be converted to a float")
    is_narrow = x.dtype in ("int8", "int16", "int32") and x.dtype != dtype
    return (x.astype(f"u{x.dtype}") if is_narrow else x).astype(dtype)


def _signed(x: g.Node, dtype: str) -> g.Node:
    """As a signed number, a true i1 is -1."""
    if dtype == "bool":
        return g.apply("bit_and", x, 1).astype(dtype)
    return -x.astype(dtype) if x.dtype == "bool" else x.astype(dtype)


def _to_unsigned(x: g.Node, dtype: str) -> g.Node:
    return x.astype("int64").astype(dtype)


def _ranked(x: g.Node) -> g.Node:
    """Flipping the sign bit turns the unsigned order into the signed one."""
    return x if x.dtype == "bool" else x + np.iinfo(x.dtype).min


def _as_unsigned(function: _Function, a: g.Node, b: g.Node) -> g.Node:
    if a.dtype == "int64":
        raise GemminiError("an unsigned division of 64-bit integers is not supported")
    return function(unsigned(a, "int64"), unsigned(b, "int64")).astype(a.dtype)


def _without_nan(name: str, a: g.Node, b: g.Node) -> g.Node:
    return g.where(g.equal(a, a), g.where(g.equal(b, b), g.apply(name, a, b), a), b)


def _remainder(a: g.Node, b: g.Node) -> g.Node:
    return a - a / b * b


def _rounded_quotient(upwards: bool, a: g.Node, b: g.Node) -> g.Node:
    """Division truncates, which is one step short for inexact quotients of one sign."""
    rest = _remainder(a, b)
    is_negative = g.apply("bit_xor", rest, b) < 0
    steps = (~g.equal(rest, 0) & (~is_negative if upwards else is_negative)).astype(a.dtype)
    return a / b + steps if upwards else a / b - steps


def _shift_in_zeros(a: g.Node, count: g.Node) -> g.Node:
    signs = g.apply("shift_right", np.iinfo(a.dtype).min, count) * 2
    return g.apply("shift_right", a, count) & g.apply("bit_xor", signs, -1)


def _with_sign(size: g.Node, x: g.Node) -> g.Node:
    return g.where(x < 0, -size, size)


def _round_away(x: g.Node) -> g.Node:
    whole = g.apply("floor", size := g.apply("abs", x))
    return _with_sign(g.where(size - whole < 0.5, whole, whole + 1), x)


def _expm1(x: g.Node) -> g.Node:
    half = g.apply("tanh", x * 0.5)
    return g.where(x < 0.5, half * 2 / (-half + 1), g.apply("exp", x) - 1)


def _in_float64(function: _Function, *operands: g.Node) -> g.Node:
    return function(*(x.astype("float64") for x in operands)).astype(operands[0].dtype)


def _logarithm(base: int, x: g.Node) -> g.Node:
    return _in_float64(lambda wide: g.apply("log", wide) / log(base), x)


_SAME = "sqrt", "floor", "exp", "log", "log1p", "tanh", "erf", "sin", "cos"
_UNARY: dict[str, _Function] = {
    **{f"math.{name}": partial(g.apply, name) for name in _SAME},
    **dict.fromkeys(("math.absf", "math.absi"), partial(g.apply, "abs")),
    "arith.negf": operator.neg,
    "math.rsqrt": lambda x: 1 / g.apply("sqrt", x),
    "math.ceil": lambda x: -g.apply("floor", -x),
    "math.trunc": lambda x: _with_sign(g.apply("floor", g.apply("abs", x)), x),
    "math.roundeven": partial(g.apply, "round"),
    "math.round": _round_away,
    "math.exp2": partial(_in_float64, lambda x: g.apply("exp", x * log(2))),
    "math.expm1": _expm1,
    "math.log2": partial(_logarithm, 2),
    "math.log10": partial(_logarithm, 10),
}
BINARY: dict[str, _Function] = {
    **{f"arith.{op}{kind}": getattr(operator, op) for op in ("add", "sub", "mul") for kind in "if"},
    **{
        f"arith.{op}{kind}": partial(g.apply, op)
        for op in ("max", "min")
        for kind in ("si", "f", "imumf")
    },
    **{f"arith.{op}numf": partial(_without_nan, op) for op in ("max", "min")},
    **{f"arith.{op}i": partial(g.apply, f"bit_{op}") for op in ("and", "or", "xor")},
    **dict.fromkeys(("arith.divf", "arith.divsi"), operator.truediv),
    **dict.fromkeys(("math.powf", "math.ipowi"), partial(g.apply, "pow")),
    "math.fpowi": lambda a, n: g.apply("pow", a, n.astype(a.dtype)),
    "arith.maxui": lambda a, b: g.where(_ranked(a) < _ranked(b), b, a),
    "arith.minui": lambda a, b: g.where(_ranked(a) < _ranked(b), a, b),
    "arith.divui": partial(_as_unsigned, operator.truediv),
    "arith.floordivsi": partial(_rounded_quotient, False),
    "arith.ceildivsi": partial(_rounded_quotient, True),
    "arith.remsi": _remainder,
    "arith.remui": partial(_as_unsigned, _remainder),
    "arith.shli": partial(g.apply, "shift_left"),
    "arith.shrsi": partial(g.apply, "shift_right"),
    "arith.shrui": _shift_in_zeros,
}
_TERNARY: dict[str, _Function] = {"math.fma": partial(_in_float64, lambda a, b, c: a * b + c)}
_CASTS: dict[str, Callable[[g.Node, str], g.Node]] = {
    **{f"arith.{name}": _signed for name in ("extsi", "trunci", "extf", "truncf", "sitofp")},
    **{f"arith.{name}": _signed for name in ("fptosi", "index_cast")},
    **{f"arith.{name}": unsigned for name in ("extui", "uitofp", "index_castui")},
    "arith.fptoui": _to_unsigned,
}
_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}
"""In the order that the generic form numbers them."""
_ORDERED: dict[str, _Function] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "eq": g.equal,
    "ne": lambda a, b: (a < b) | (b < a),
    "rd": lambda a, b: g.equal(a, a) & g.equal(b, b),
}
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq", "no": "rd"}
ARITY = dict.fromkeys((*_UNARY, *_CASTS), 1) | dict.fromkeys((*BINARY, *_PREDICATES), 2)
ARITY |= dict.fromkeys((*_TERNARY, "arith.select", "tosa.apply_scale"), 3)
IN_BODIES = {*ARITY, "arith.constant", "linalg.index", "linalg.yield", "tensor.yield"}
IN_BODIES |= {"cf.assert", "tensor.extract"}


def integer(op: Op, key: str) -> Any:
    value = op.attributes.get(key)
    array = value.load() if isinstance(value, Literal) else None
    return value if array is None else array.flat[0].item()


def _compare(op: Op, a: g.Node, b: g.Node) -> g.Node:
    names, given = _PREDICATES[op.name].split(), integer(op, "predicate")
    name = names[given] if given in range(len(names)) else given
    if name not in names:
        raise GemminiError(f"{op.name} has no predicate {name}")
    if name in ("true", "false"):
        return g.broadcast(g.constant(name == "true"), a.shape)
    if op.name == "arith.cmpf":
        return _ORDERED[name[1:]](a, b) if name[0] == "o" else ~_ORDERED[_OPPOSITE[name[1:]]](a, b)
    if name[0] == "u":
        return _ORDERED[name[1:]](_ranked(a), _ranked(b))
    return _ORDERED[name[-2:]](*((b, a) if a.dtype == "bool" else (a, b)))


def _apply_scale(op: Op, value: g.Node, multiplier: g.Node, shift: g.Node) -> g.Node:
    mode = op.attributes.get("rounding_mode", "SINGLE_ROUND")
    if not any(known in str(mode) for known in ("SINGLE_ROUND", "DOUBLE_ROUND")):
        raise GemminiError(f"the rounding mode {mode} is not supported")
    value, multiplier, shift = (x.astype("int64") for x in (value, multiplier, shift))
    total = value * multiplier + g.apply("shift_left", 1, shift - 1)
    if integer(op, "double_round") or "DOUBLE_ROUND" in str(mode):
        total += _with_sign((shift > 31).astype("int64") * (1 << 30), value)
    return g.apply("shift_right", total, shift).astype("int32")


def apply(op: Op, operands: Sequence[g.Node]) -> g.Node:
    """One of the operations in `ARITY`. Those on 16-bit floats compute in float32."""
    if len(operands) != ARITY[op.name]:
        raise GemminiError(f"{op.name} takes {ARITY[op.name]} operands, not {len(operands)}")
    if op.name == "arith.select":
        return g.where(*operands)
    if op.name == "tosa.apply_scale":
        return _apply_scale(op, *operands)
    if op.name in _CASTS:
        return _CASTS[op.name](operands[0], op.type.dtype)
    dtype, wide = operands[0].dtype, [widened(x) for x in operands]
    if op.name in _PREDICATES:
        return _compare(op, *wide)
    if dtype == "bool" and op.name not in ("arith.andi", "arith.ori", "arith.xori"):
        raise GemminiError(f"{op.name} on i1 is not supported")
    is_whole = op.name.endswith("i") and op.name != "math.fpowi"
    if (op.types and dtype != op.type.dtype) or is_whole == ("float" in dtype):
        raise GemminiError(f"{op.name} does not suit operands of {dtype}")
    return (_UNARY | BINARY | _TERNARY)[op.name](*wide).astype(dtype)


def widened(x: g.Node) -> g.Node:
    return x.astype("float32") if x.dtype in g.HALVES else x


def extract(table: g.Node, indices: Sequence[g.Node]) -> g.Node:
    if len(indices) != table.rank or any(each.dtype != "int64" for each in indices):
        raise GemminiError(f"it needs {table.rank} indices")
    position = g.constant(0, "int64")
    for index, size in zip(indices, table.shape, strict=True):
        position = position * size + index
    return g.gathered(g.reshaped(table, [table.count]), position)


def assertion(op: Op, operands: Sequence[g.Node]) -> list[g.Node]:
    """The check that the program must make, unless the condition is known to hold."""
    if [each.dtype for each in operands] != ["bool"]:
        raise GemminiError("it takes one i1")
    message = f"{op.attributes.get('msg', '')}, line {op.line}"
    if operands[0].is_constant and not operands[0].data.all():
        raise GemminiError(f"it always fails: {message}")
    with g.labelled(g.Label(message, "assert")):
        return [] if operands[0].is_constant else [g.elementwise(g.Check(), operands, "bool")]


def evaluate(
    body: Block, known: Mapping[str, g.Node], indices: Sequence[g.Node]
) -> tuple[dict[str, g.Node], list[tuple[Op, g.Node]]]:
    """Every value of a body, from those that are `known`; and what it asserts."""
    values, checks = dict(known), []
    for op in body.ops[:-1]:
        if missing := [name for name in op.operands if name not in values]:
            raise GemminiError(f"{missing[0]}, on line {op.line}, is not defined")
        operands = [values[name] for name in op.operands]
        if any(each.rank for each in operands[op.name == "tensor.extract" :]):
            raise GemminiError(f"{op.name}, on line {op.line}, must take scalars")
        if op.name == "cf.assert":
            checks += [(op, each) for each in operands]
        elif len(op.results) != 1:
            raise GemminiError(f"{op.name}, on line {op.line}, must have one result")
        else:
            values[op.results[0]] = _value(op, operands, indices)
    return values, checks


def _value(op: Op, operands: list[g.Node], indices: Sequence[g.Node]) -> g.Node:
    if op.name in ARITY:
        return apply(op, operands)
    if op.name == "tensor.extract" and operands:
        return extract(operands[0], operands[1:])
    if op.name == "linalg.index" and (loop := integer(op, "dim")) in range(len(indices)):
        return indices[int(loop)]
    literal = op.attributes.get("value")
    array = literal.load() if isinstance(literal, Literal) and not literal.type.sizes else None
    if array is None or literal is None:
        raise GemminiError(f"{op.name}, on line {op.line}, does not give an element")
    return g.deferred((), literal.type.dtype, lambda: array.reshape(()))
