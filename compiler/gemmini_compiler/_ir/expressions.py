"""Expressions. Index arithmetic is kept in a normal form, so equal sums compare equal."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.dtypes import INDEX, element_type, is_float, literal


class Scope(StrEnum):
    DRAM = "dram"
    SCRATCHPAD = "scratchpad"
    ACCUMULATOR = "accumulator"


@dataclass(frozen=True, eq=False)
class Buffer:
    """A dense array. In DRAM it is row-major; elsewhere its `Allocate` gives the layout."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    scope: Scope = Scope.DRAM
    data: NDArray[Any] | None = field(default=None, repr=False)
    """The contents of a constant."""


_Operator = Callable[["Expr", "Operand"], "Expr"]


def _operators(op: str) -> tuple[_Operator, _Operator]:
    """The methods for `self op other` and for `other op self`."""
    return lambda self, other: binary(op, self, other), lambda self, other: binary(op, other, self)


class Expr:
    dtype: str = INDEX
    __array_ufunc__ = None
    """Makes a numpy scalar on the left of an operator defer to this class."""

    def astype(self, dtype: Any) -> Expr:
        """The value converted to another element type. See `Cast`."""
        name = element_type(dtype)
        return self if name == self.dtype else Cast(self, name)

    def __bool__(self) -> bool:
        raise CompileError(
            "an expression has no truth value until it runs: join conditions with & and |, "
            "write 0 <= i < n as (0 <= i) & (i < n), and choose with select"
        )

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __truediv__, __rtruediv__ = _operators("/")
    __floordiv__, __rfloordiv__ = _operators("//")
    __mod__, __rmod__ = _operators("%")
    __lt__, __gt__ = _operators("<")
    __le__, __ge__ = _operators("<=")

    def __neg__(self) -> Expr:
        return binary("*", self, -1) if is_float(self.dtype) else binary("-", 0, self)

    def __and__(self, other: Expr) -> Expr:
        return binary("min", condition(self), condition(other))

    def __or__(self, other: Expr) -> Expr:
        return binary("max", condition(self), condition(other))

    def __invert__(self) -> Expr:
        return 1 - condition(self)


Operand = Expr | int | float


@dataclass(frozen=True)
class Const(Expr):
    value: int
    dtype: str = INDEX


@dataclass(frozen=True)
class Real(Expr):
    """A floating-point constant, exact in its type."""

    value: float
    dtype: str


@dataclass(frozen=True, eq=False)
class Var(Expr):
    """A loop variable. It is always in `range(extent)`, though its loop may stop sooner."""

    name: str
    extent: int
    reduces: bool = False


class Register(Var):
    """A variable that `Assign` changes. It belongs to its function, and starts at 0."""


@dataclass(frozen=True)
class Address(Expr):
    """The address of a DRAM buffer's first byte."""

    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Affine(Expr):
    """`offset` plus each term times its coefficient. No term is a `Const` or an `Affine`."""

    terms: tuple[tuple[Expr, int], ...]
    offset: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and linear(self) == linear(other)

    def __hash__(self) -> int:
        return hash((frozenset(self.terms), self.offset))


@dataclass(frozen=True)
class Binary(Expr):
    """One of + - * min max, // and % on indices, / on floats, or the comparisons < and <=.

    Integer elements wrap. Each float operation rounds to its type. A dividend of // or % is never
    negative. On floats, `min` and `max` are IEEE 754's minimum and maximum: NaN if either operand
    is, and -0 is below +0. A comparison gives an index, 0 or 1. The `BITWISE` operations are on
    integer elements: a shift's count is taken modulo the width, and a right shift keeps the sign.
    """

    op: str
    left: Expr
    right: Expr
    dtype: str = INDEX


BITWISE = "bit_and", "bit_or", "bit_xor", "shift_left", "shift_right"


@dataclass(frozen=True)
class Unary(Expr):
    """One of the `UNARY` functions of a float. `round` takes ties to even; `erf` is of float32."""

    op: str
    value: Expr

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.value.dtype)


UNARY = "sqrt", "round", "floor", "exp", "log", "tanh", "erf"


@dataclass(frozen=True)
class MultiplyAdd(Expr):
    """`left * right + addend` on floats, rounded once."""

    left: Expr
    right: Expr
    addend: Expr

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.left.dtype)


@dataclass(frozen=True)
class Reinterpret(Expr):
    """A float's bits as an integer of its size, or the reverse. Only expansions hold one."""

    value: Expr

    def __post_init__(self) -> None:
        old, new = ("float", "int") if is_float(self.value.dtype) else ("int", "float")
        object.__setattr__(self, "dtype", self.value.dtype.replace(old, new))


@dataclass(frozen=True)
class Limit(Expr):
    """The "max" or "min" of a float and a limit, which NaN gives. Only expansions hold one."""

    op: str
    value: Expr
    limit: Expr

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.value.dtype)


@dataclass(frozen=True)
class Select(Expr):
    """A conditional. Only the side taken is evaluated, so the other may be out of bounds."""

    condition: Expr
    chosen: Expr
    otherwise: Expr

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.chosen.dtype)


@dataclass(frozen=True)
class Cast(Expr):
    """A type conversion. Integers wrap, and a conversion to a float rounds to nearest even.

    A conversion from a float to an integer truncates and saturates, and NaN gives 0.
    """

    value: Expr
    dtype: str


@dataclass(frozen=True)
class Pick(Expr):
    """An integer element, used as a bounds-checked index into a table of `size` entries.

    A value outside `range(size)` stops the run with an error, before the table is read.
    """

    value: Expr
    size: int


@dataclass(frozen=True)
class Nearest(Expr):
    """The integer from `low` to `high` nearest a float32, with ties to even. NaN gives `low`."""

    value: Expr
    low: int
    high: int
    dtype: str = "int32"


@dataclass(frozen=True)
class Requantize(Expr):
    """An int8 or int32, as a float32, times a float32 scale; rounded half to even, saturated."""

    value: Expr
    scale: float | Load
    """A number, or an element of a constant."""
    dtype: str = "int8"


@dataclass(frozen=True)
class Bits(Expr):
    """The bits of a constant's float32 at a row-major position, for a command to hold."""

    table: Buffer
    position: Expr


@dataclass(frozen=True)
class Load(Expr):
    buffer: Buffer
    indices: tuple[Expr, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.buffer.dtype)


@dataclass(frozen=True)
class Reduce(Expr):
    """`value` over `axes`, combined by one of a `Store`'s operations. The loop IR has loops."""

    value: Expr
    axes: tuple[Var, ...]
    op: str = "+"

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.value.dtype)


ZERO, ONE = Const(0), Const(1)


def as_expr(value: Any, dtype: str = INDEX) -> Expr:
    """Convert a number to a constant of `dtype`. An expression is returned unchanged."""
    if isinstance(value, Expr):
        return value
    number = literal(value, dtype)
    return Real(number, dtype) if isinstance(number, float) else Const(number, dtype)


def linear(index: Expr) -> tuple[dict[Expr, int], int]:
    """An index's coefficient for each term, and its constant."""
    if isinstance(index, Affine):
        return dict(index.terms), index.offset
    return ({}, index.value) if isinstance(index, Const) else ({index: 1}, 0)


def affine(terms: Iterable[tuple[Expr, int]], offset: int = 0) -> Expr:
    """The normal form of a weighted sum of indices."""
    merged: dict[Expr, int] = {}
    for index, weight in terms:
        if isinstance(index, Affine):
            offset += weight * index.offset
            for term, coefficient in index.terms:
                merged[term] = merged.get(term, 0) + weight * coefficient
        elif isinstance(index, Const):
            offset += weight * index.value
        else:
            merged[index] = merged.get(index, 0) + weight
    kept = tuple(item for item in merged.items() if item[1])
    for term, weight in kept:
        # n * (e // n) + e % n is e.
        if isinstance(term, Binary) and term.op == "%" and isinstance(term.right, Const):
            quotient, size = Binary("//", term.left, term.right), term.right.value
            if merged.get(quotient) == weight * size:
                rest = [item for item in kept if item[0] not in (term, quotient)]
                return affine([*rest, (term.left, weight)], offset)
    if not kept:
        return Const(offset)
    return kept[0][0] if (len(kept), kept[0][1], offset) == (1, 1, 0) else Affine(kept, offset)


def bounds(index: Expr) -> tuple[int, int]:
    """An interval, ends included, that holds every value of an index."""
    if isinstance(index, Var):
        return 0, index.extent - 1
    if isinstance(index, Const):
        return index.value, index.value
    known: tuple[int, int] | None = index.__dict__.get("_bounds")
    if known is None:
        known = index.__dict__["_bounds"] = _bounds(index)
    return known


def _bounds(index: Expr) -> tuple[int, int]:
    match index:
        case Affine(terms, offset):
            ends = [sorted(end * weight for end in bounds(term)) for term, weight in terms]
            return offset + sum(low for low, _ in ends), offset + sum(high for _, high in ends)
        case Binary("<" | "<="):
            return 0, 1
        case Pick(_, size):
            return 0, size - 1
        case Bits():
            return 0, (1 << 32) - 1
        case Binary("min" | "max" as op, left, right):
            low, high = map(min if op == "min" else max, bounds(left), bounds(right))
            return low, high
        case Binary("*", left, right):
            products = [a * b for a in bounds(left) for b in bounds(right)]
            return min(products), max(products)
        case Binary("//", left, right):
            (low, high), (least, most) = bounds(left), bounds(right)
            return max(low, 0) // max(most, 1), high // max(least, 1)
        case Binary("%", _, right):
            return 0, bounds(right)[1] - 1
        case Select(_, chosen, otherwise):
            lows, highs = zip(bounds(chosen), bounds(otherwise), strict=True)
            return min(lows), max(highs)
    return -(1 << 63), (1 << 63) - 1


def _pair(first: Operand, second: Operand, what: str) -> tuple[Expr, Expr]:
    """Two operands of one type. A number takes the type of the other."""
    left = as_expr(first, second.dtype if isinstance(second, Expr) else INDEX)
    right = as_expr(second, left.dtype)
    if left.dtype != right.dtype:
        raise CompileError(
            f"the operands of {what} are {left.dtype} and {right.dtype}; convert one with astype"
        )
    return left, right


def binary(op: str, first: Operand, second: Operand) -> Expr:
    """`first op second`, folded as far as the ranges of its variables allow."""
    left, right = _pair(first, second, op)
    if op == "/" and not is_float(left.dtype):
        raise CompileError(f"/ divides floats, not {left.dtype}; convert with astype")
    if op in ("//", "%") and left.dtype != INDEX:
        raise CompileError(f"{op} divides indices, not {left.dtype}")
    folded = _fold(op, left, right) if left.dtype == INDEX else None
    if folded is not None:
        return folded
    return Binary(op, left, right, INDEX if op in ("<", "<=") else left.dtype)


def condition(value: object) -> Expr:
    """Check that `value` is an index that is always 0 or 1, and return it."""
    if isinstance(value, bool | np.bool_):
        raise CompileError(
            f"the condition is just {value}; == and != do not build conditions, "
            "so write i == j as (i <= j) & (j <= i)"
        )
    if not isinstance(value, Expr) or value.dtype != INDEX or set(bounds(value)) - {0, 1}:
        raise CompileError("a condition is made by <, <=, > or >=, and joined by &, | and ~")
    return value


def select(test: Expr, first: Operand, second: Operand) -> Expr:
    chosen, otherwise = _pair(first, second, "select")
    if isinstance(test, Const):
        return chosen if test.value else otherwise
    return Select(test, chosen, otherwise)


def _fold(op: str, left: Expr, right: Expr) -> Expr | None:
    match op, left, right:
        case "+" | "-", _, _:
            return affine([(left, 1), (right, 1 if op == "+" else -1)])
        case ("*", term, Const(weight)) | ("*", Const(weight), term):
            return affine([(term, weight)])
        case "//" | "%", _, Const(divisor):
            return _divide(op, left, divisor)
        case "min" | "max", _, _:
            low, high = bounds(right - left)
            if low >= 0 or high <= 0:
                return left if (low >= 0) == (op == "min") else right
        case "<=", _, _:
            return less(left, right + 1)
        case "<", _, _:
            low, high = bounds(right - left)
            return ONE if low > 0 else ZERO if high <= 0 else None
    return None


def _divide(op: str, dividend: Expr, divisor: int) -> Expr | None:
    if divisor < 1:
        raise CompileError(f"an index is divided by {divisor}; the divisor must be positive")
    terms, offset = linear(dividend)
    whole = affine(((t, c // divisor) for t, c in terms.items() if not c % divisor))
    whole += offset // divisor
    rest = dividend - whole * divisor
    low, high = bounds(rest)
    if low < 0:
        return None
    if high < divisor:
        return whole if op == "//" else rest
    part = Binary(op, rest, Const(divisor))
    return whole + part if op == "//" else part


def minimum(left: Operand, right: Operand) -> Expr:
    """The lesser of two values."""
    return binary("min", left, right)


def maximum(left: Operand, right: Operand) -> Expr:
    """The greater of two values. `maximum(value, 0)` is ReLU."""
    return binary("max", left, right)


def less(left: Expr | int, right: Expr | int) -> Expr:
    return binary("<", left, right)


def ceil_div(dividend: Expr, divisor: int) -> Expr:
    return (dividend + (divisor - 1)) // divisor


def flatten(indices: Iterable[Expr | int], shape: Iterable[int]) -> Expr:
    """The row-major position of an element."""
    position: Expr = ZERO
    for index, extent in zip(indices, shape, strict=True):
        position = position * extent + index
    return position
