"""Machine arithmetic on 64-bit patterns, and loads and stores through raw pointers.

numba's own `+` and `-` promise LLVM that they never overflow, and its `//` rounds down.
"""

from collections.abc import Callable
from typing import Any

from gemmini_sim._native import compiled, intrinsic

Binary = Callable[[int, int], int]


def _declaration(*_arguments: int) -> Any:
    raise NotImplementedError


def _binary(body: Callable[[Any, Any, Any], Any]) -> Binary:
    def typer(_typing: Any, _first: Any, _second: Any) -> Any:
        from numba.core import types

        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return body(builder, *arguments)

        return types.int64(types.int64, types.int64), emit

    return intrinsic(typer)(_declaration)


def _instruction(name: str) -> Binary:
    return _binary(lambda builder, first, second: getattr(builder, name)(first, second))


def _high_product(builder: Any, first: Any, second: Any) -> Any:
    from llvmlite import ir

    wide = ir.IntType(128)
    product = builder.mul(builder.zext(first, wide), builder.zext(second, wide))
    return builder.trunc(builder.lshr(product, wide(64)), first.type)


add = _instruction("add")
subtract = _instruction("sub")
multiply = _instruction("mul")
shift_right = _instruction("lshr")
# These four must not be given a divisor of zero, nor a quotient that overflows.
quotient = _instruction("sdiv")
remainder = _instruction("srem")
unsigned_quotient = _instruction("udiv")
unsigned_remainder = _instruction("urem")
unsigned_high_product = _binary(_high_product)


def _pointer(builder: Any, address: Any, bits: int) -> Any:
    from llvmlite import ir

    return builder.inttoptr(address, ir.IntType(bits).as_pointer())


def _load(bits: int) -> Binary:
    def body(builder: Any, base: Any, offset: Any) -> Any:
        value = builder.load(_pointer(builder, builder.add(base, offset), bits), align=1)
        return builder.sext(value, base.type)

    return _binary(body)


def _store(bits: int) -> Binary:
    def body(builder: Any, address: Any, value: Any) -> Any:
        from llvmlite import ir

        narrow = builder.trunc(value, ir.IntType(bits))
        builder.store(narrow, _pointer(builder, address, bits), align=1)
        return value

    return _binary(body)


_read8, _read16, _read32, _read64 = map(_load, (8, 16, 32, 64))
_write8, _write16, _write32, _write64 = map(_store, (8, 16, 32, 64))


@compiled
def peek(pointer: int, size: int) -> int:
    """The signed number of 1, 2, 4 or 8 bytes at a pointer."""
    if size == 8:
        return _read64(pointer, 0)
    if size == 4:
        return _read32(pointer, 0)
    return _read8(pointer, 0) if size == 1 else _read16(pointer, 0)


@compiled
def poke(pointer: int, size: int, value: int) -> None:
    if size == 8:
        _write64(pointer, value)
    elif size == 4:
        _write32(pointer, value)
    elif size == 1:
        _write8(pointer, value)
    else:
        _write16(pointer, value)


@compiled
def sign_extend(value: int, bits: int) -> int:
    return (value << (64 - bits)) >> (64 - bits)


@compiled
def zero_extend(value: int, bits: int) -> int:
    return value & shift_right(-1, 64 - bits)


@compiled
def field(word: int, high: int, low: int) -> int:
    """Bits `high` down to `low`."""
    return (word >> low) & ((2 << (high - low)) - 1)


@compiled
def is_below(first: int, second: int) -> bool:
    """Unsigned less-than."""
    return first ^ (-1 << 63) < second ^ (-1 << 63)
