"""Expressions. Index arithmetic is kept in a normal form, so equal sums compare equal."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from gemmini_compiler._errors import CompileError

INDEX = "index"
"""The type of loop variables, addresses and conditions (0 or 1): a 64-bit integer."""
ELEMENT_BYTES = {"int8": 1, "int32": 4}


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


class Expr:
    dtype: str = INDEX

    def astype(self, dtype: Any) -> Expr:
        """The value converted to another element type, wrapping if that is narrower."""
        name = element_type(dtype)
        return self if name == self.dtype else Cast(self, name)

    def __add__(self, other: Expr | int) -> Expr:
        return binary("+", self, other)

    def __radd__(self, other: int) -> Expr:
        return binary("+", other, self)

    def __sub__(self, other: Expr | int) -> Expr:
        return binary("-", self, other)

    def __rsub__(self, other: int) -> Expr:
        return binary("-", other, self)

    def __mul__(self, other: Expr | int) -> Expr:
        return binary("*", self, other)

    def __rmul__(self, other: int) -> Expr:
        return binary("*", other, self)

    def __floordiv__(self, other: int) -> Expr:
        return binary("//", self, other)

    def __mod__(self, other: int) -> Expr:
        return binary("%", self, other)


@dataclass(frozen=True)
class Const(Expr):
    value: int
    dtype: str = INDEX


@dataclass(frozen=True, eq=False)
class Var(Expr):
    """A loop variable. It is always in `range(extent)`, though its loop may stop sooner."""

    name: str
    extent: int
    reduces: bool = False


@dataclass(frozen=True)
class Address(Expr):
    """Where a DRAM buffer starts."""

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
    """One of + - * // % min max <. A dividend is never negative."""

    op: str
    left: Expr
    right: Expr
    dtype: str = INDEX


@dataclass(frozen=True)
class Cast(Expr):
    value: Expr
    dtype: str


@dataclass(frozen=True)
class Requantize(Expr):
    """An int32 times a float32 scale, rounded to the nearest even integer and saturated."""

    value: Expr
    scale: float
    dtype: str = "int8"


@dataclass(frozen=True)
class Load(Expr):
    buffer: Buffer
    indices: tuple[Expr, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.buffer.dtype)


@dataclass(frozen=True)
class Reduce(Expr):
    """The sum of `value` over `axes`. Only tensor expressions hold one; the loop IR has loops."""

    value: Expr
    axes: tuple[Var, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.value.dtype)


ZERO, ONE = Const(0), Const(1)


def element_type(dtype: Any) -> str:
    """The name of an element type, given as a string or as numpy's type."""
    name = getattr(dtype, "__name__", str(dtype))
    if name not in ELEMENT_BYTES:
        raise CompileError(f"the element type is {name}; it must be {' or '.join(ELEMENT_BYTES)}")
    return name


def as_expr(value: Any, dtype: str = INDEX) -> Expr:
    if isinstance(value, Expr):
        return value
    if not hasattr(value, "__index__"):
        raise CompileError(f"{value!r} is neither an integer nor a tensor expression")
    return Const(int(value), dtype)


def linear(index: Expr) -> tuple[dict[Expr, int], int]:
    """An index's coefficient for each term, and its constant."""
    if isinstance(index, Affine):
        return dict(index.terms), index.offset
    return ({}, index.value) if isinstance(index, Const) else ({index: 1}, 0)


def affine(terms: Iterable[tuple[Expr, int]], offset: int = 0) -> Expr:
    """The normal form of a weighted sum of indices."""
    merged: dict[Expr, int] = {}
    for index, weight in terms:
        inner, constant = linear(index)
        offset += weight * constant
        for term, coefficient in inner.items():
            merged[term] = merged.get(term, 0) + weight * coefficient
    kept = tuple(item for item in merged.items() if item[1])
    if not kept:
        return Const(offset)
    return kept[0][0] if (len(kept), kept[0][1], offset) == (1, 1, 0) else Affine(kept, offset)


def bounds(index: Expr) -> tuple[int, int]:
    """An interval, ends included, that holds every value of an index."""
    match index:
        case Const(value):
            return value, value
        case Var(_, extent):
            return 0, extent - 1
        case Affine(terms, offset):
            ends = [sorted(end * weight for end in bounds(term)) for term, weight in terms]
            return offset + sum(low for low, _ in ends), offset + sum(high for _, high in ends)
        case Binary("min" | "max" as op, left, right):
            low, high = map(min if op == "min" else max, bounds(left), bounds(right))
            return low, high
        case Binary("//", left, Const(divisor)):
            low, high = bounds(left)
            return low // divisor, high // divisor
        case Binary("%", _, Const(divisor)):
            return 0, divisor - 1
        case Binary("<"):
            return 0, 1
    return -(1 << 63), (1 << 63) - 1


def binary(op: str, first: Expr | int, second: Expr | int) -> Expr:
    """`first op second`, folded as far as the ranges of its variables allow."""
    left = as_expr(first, second.dtype if isinstance(second, Expr) else INDEX)
    right = as_expr(second, left.dtype)
    if left.dtype != right.dtype:
        raise CompileError(
            f"the operands of {op} are {left.dtype} and {right.dtype}; convert one with astype"
        )
    folded = _fold(op, left, right) if left.dtype == INDEX else None
    return Binary(op, left, right, left.dtype) if folded is None else folded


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


def minimum(left: Expr | int, right: Expr | int) -> Expr:
    return binary("min", left, right)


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
