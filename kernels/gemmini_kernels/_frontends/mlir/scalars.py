"""The arith and math operations, on elements. An i1 is a condition, and a uint8 in memory."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._ir import ELEMENT_BYTES, INDEX, ONE, ZERO, Expr, as_expr, children, is_float
from gemmini_kernels._frontends.mlir.syntax import BOOL, Block, Literal, Op, Type
from gemmini_kernels._frontends.scalars import absolute, is_number, quotient
from gemmini_sim import GemminiError

MOST_TERMS, MOST_DEPTH = 4000, 80
"""The limits on an element's expression as a tree: a value that is used twice counts twice."""


def number(array: NDArray[Any], dtype: str) -> Expr:
    """The one element of an array."""
    if dtype == "bfloat16":
        wide = (array.astype(np.uint32) << 16).view(np.float32)
        return as_expr(wide.item(), "float32").astype(dtype)
    return as_expr(array.item(), "float32" if dtype == "float16" else dtype).astype(dtype)


def loaded(element: Expr, kind: Type) -> Expr:
    return element > 0 if kind.element == "i1" else element


def stored(element: Expr) -> Expr:
    return gc.select(element, gc.cast(1, BOOL), 0) if element.dtype == INDEX else element


def unsigned(value: Expr, dtype: str) -> Expr:
    """An integer's bits, taken as unsigned, as a `dtype`."""
    if value.dtype == INDEX:
        return gc.select(value, gc.cast(1, dtype), 0)
    if is_float(value.dtype) or value.dtype == dtype:
        return value.astype(dtype)
    if value.dtype == "int64" and is_float(dtype):
        raise GemminiError("an unsigned i64 cannot be converted to a float")
    bits = 8 * ELEMENT_BYTES[value.dtype]
    if bits in (8, 64):
        return (value.astype("uint8") if bits == 8 else value).astype(dtype)
    wide = value.astype("int64")
    return gc.select(wide < 0, wide + (1 << bits), wide).astype(dtype)


def _signed(value: Expr, dtype: str) -> Expr:
    return -unsigned(value, dtype) if value.dtype == INDEX else value.astype(dtype)


def _without_nan(choose: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: gc.select(is_number(a), gc.select(is_number(b), choose(a, b), a), b)


def _divide(a: Expr, b: Expr) -> Expr:
    if a.dtype == "int64":
        raise GemminiError("a division of 64-bit integers is not supported")
    return quotient(a, b)


def _round_away(value: Expr) -> Expr:
    size = absolute(value)
    whole = gc.floor(size)
    rounded = gc.select(size - whole < 0.5, whole, whole + 1)
    return gc.select(value < 0, -rounded, rounded)


_UNARY: dict[str, Callable[..., Expr]] = {
    "arith.negf": operator.neg,
    "math.absf": absolute,
    "math.absi": absolute,
    "math.sqrt": gc.sqrt,
    "math.rsqrt": lambda a: 1 / gc.sqrt(a),
    "math.floor": gc.floor,
    "math.ceil": lambda a: -gc.floor(-a),
    "math.roundeven": gc.round,
    "math.round": _round_away,
}
BINARY: dict[str, Callable[..., Expr]] = {
    **{f"arith.{op}{kind}": getattr(operator, op) for op in ("add", "sub", "mul") for kind in "if"},
    "arith.divf": operator.truediv,
    "arith.divsi": _divide,
    "arith.remsi": lambda a, b: a - _divide(a, b) * b,
    "arith.maxsi": gc.maximum,
    "arith.minsi": gc.minimum,
    **dict.fromkeys(("arith.maximumf", "arith.maxf"), gc.maximum),
    **dict.fromkeys(("arith.minimumf", "arith.minf"), gc.minimum),
    "arith.maxnumf": _without_nan(gc.maximum),
    "arith.minnumf": _without_nan(gc.minimum),
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": lambda a, b: (a | b) & ~(a & b),
}
_CASTS: dict[str, Callable[[Expr, str], Expr]] = {
    **{f"arith.{name}": _signed for name in ("extsi", "trunci", "extf", "truncf", "sitofp")},
    **{f"arith.{name}": _signed for name in ("fptosi", "index_cast")},
    **{f"arith.{name}": unsigned for name in ("extui", "uitofp", "index_castui")},
}
_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}
"""In the order that the generic form numbers them."""
_ORDERED: dict[str, Callable[[Expr, Expr], Expr]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "eq": lambda a, b: (a <= b) & (b <= a),
    "ne": lambda a, b: (a < b) | (b < a),
    "rd": lambda a, b: is_number(a) & is_number(b),
}
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq", "no": "rd"}
ARITY = dict.fromkeys((*_UNARY, *_CASTS), 1) | dict.fromkeys((*BINARY, *_PREDICATES), 2)
ARITY["arith.select"] = 3
IN_BODIES = {*ARITY, "arith.constant", "linalg.index", "linalg.yield", "tensor.yield"}


def _integer(op: Op, key: str) -> Any:
    value = op.attributes.get(key)
    array = value.load() if isinstance(value, Literal) else None
    return value if array is None else array.flat[0].item()


def _compare(op: Op, a: Expr, b: Expr) -> Expr:
    names, given = _PREDICATES[op.name].split(), _integer(op, "predicate")
    name = names[given] if given in range(len(names)) else given
    if name not in names:
        raise GemminiError(f"{op.name} has no predicate {name}")
    if name in ("true", "false"):
        return ONE if name == "true" else ZERO
    if op.name == "arith.cmpf":
        return _ORDERED[name[1:]](a, b) if name[0] == "o" else ~_ORDERED[_OPPOSITE[name[1:]]](a, b)
    if name[0] == "u":
        # Flipping the sign bits turns the unsigned order into the signed one.
        flip = int(np.iinfo(a.dtype).min) if a.dtype != INDEX else 0
        a, b = a + flip, b + flip
    elif a.dtype == INDEX:
        # As a signed number, a true i1 is -1.
        a, b = b, a
    return _ORDERED[name[-2:]](a, b)


def apply(op: Op, operands: Sequence[Expr]) -> Expr:
    """Apply one of the operations in `ARITY` to elements."""
    if len(operands) != ARITY[op.name]:
        raise GemminiError(f"{op.name} takes {ARITY[op.name]} operands, not {len(operands)}")
    if op.name in _PREDICATES:
        return _compare(op, *operands)
    if op.name == "arith.select":
        return gc.select(*operands)
    if op.name in _CASTS:
        if op.type.element == "i1":
            raise GemminiError(f"{op.name} to i1 is not supported")
        return _CASTS[op.name](operands[0], op.type.dtype)
    if op.name in ("arith.andi", "arith.ori", "arith.xori"):
        if operands[0].dtype != INDEX:
            raise GemminiError("andi, ori and xori are supported on i1 only")
    elif operands[0].dtype == INDEX:
        raise GemminiError(f"{op.name} on i1 is not supported")
    result = (_UNARY | BINARY)[op.name](*operands)
    if op.types and stored(result).dtype != op.type.dtype:
        raise GemminiError(
            f"{op.name} is of {op.type.element}, and its operands are {result.dtype}"
        )
    return result


def evaluate(body: Block, known: Mapping[str, Expr], loops: Sequence[Expr]) -> dict[str, Expr]:
    """Every value of a body, from its arguments and what it takes from outside."""
    values = dict(known)
    sizes: dict[int, tuple[int, int, object]] = {}
    for op in body.ops[:-1]:
        if len(op.results) != 1:
            raise GemminiError(f"{op.name}, on line {op.line}, must have one result")
        if missing := [name for name in op.operands if name not in values]:
            raise GemminiError(f"{missing[0]}, on line {op.line}, is not defined")
        value = _value(op, [values[name] for name in op.operands], loops)
        terms, depth, _ = _size(value, sizes)
        if terms > MOST_TERMS or depth > MOST_DEPTH:
            raise GemminiError(
                f"its body is over the limit of {MOST_TERMS:,} terms, {MOST_DEPTH} deep"
            )
        values[op.results[0]] = value
    return values


def _value(op: Op, operands: list[Expr], loops: Sequence[Expr]) -> Expr:
    if op.name in ARITY:
        return apply(op, operands)
    if op.name == "linalg.index" and (loop := _integer(op, "dim")) in range(len(loops)):
        return loops[loop].astype("int64")  # type: ignore[no-any-return]
    literal = op.attributes.get("value")
    array = literal.load() if isinstance(literal, Literal) and not literal.type.sizes else None
    if array is None or literal is None:
        raise GemminiError(f"{op.name}, on line {op.line}, does not give an element")
    return loaded(number(array, literal.type.dtype), literal.type)


def _size(value: object, known: dict[int, tuple[int, int, object]]) -> tuple[int, int, object]:
    """The terms and depth of `value` as a tree, and `value`, kept so that its id is not reused."""
    if id(value) not in known:
        parts = [_size(child, known) for child in children(value)]
        terms, depth = sum(each[0] for each in parts), max((each[1] for each in parts), default=0)
        known[id(value)] = terms + 1, depth + 1, value
    return known[id(value)]
