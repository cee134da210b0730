"""Vectors of sixteen int32 lanes, in portable LLVM IR, and raw access to this process's memory.

A `pointer` is an address in this process. A vector load or store touches all sixteen lanes' bytes
whatever its count, so every buffer that it may reach is padded after its last element.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from gemmini_sim._lazy import LazyModule
from gemmini_sim._native import compiled, emitted_by

if TYPE_CHECKING:
    from llvmlite import ir
else:
    ir = LazyModule("llvmlite.ir")

LANES = 16


class _Types:
    """LLVM's types, made when they are first used, so that a warm start does not import it."""

    I8 = cached_property(lambda _: ir.IntType(8))
    I16 = cached_property(lambda _: ir.IntType(16))
    I32 = cached_property(lambda _: ir.IntType(32))
    I64 = cached_property(lambda _: ir.IntType(64))
    WORDS = cached_property(lambda _: ir.VectorType(ir.IntType(32), LANES))
    FLOATS = cached_property(lambda _: ir.VectorType(ir.FloatType(), LANES))


types: Any = _Types()


class Lanes:
    """Sixteen int32 values, held in registers."""

    @staticmethod
    def llvm_type() -> Any:
        return types.WORDS


def emit_load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(pointer, kind.as_pointer()), align=1)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(pointer, value.type.as_pointer()), align=1)


def emit_shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(types.I32, len(order))(order))


def emit_splat(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, types.I32(0))
    return emit_shuffle(builder, vector, vector, [0] * LANES)


def emit_word_splat(builder: Any, value: Any) -> Any:
    return emit_splat(builder, builder.trunc(value, types.I32))


def _emit_narrow(builder: Any, lanes: Any, element: Any) -> Any:
    return builder.trunc(lanes, ir.VectorType(element, LANES))


@emitted_by(emit_word_splat)
def splat(value: int) -> Lanes:
    """`value` in every lane."""
    raise NotImplementedError


@emitted_by(
    lambda b, pointer: b.sext(emit_load(b, pointer, ir.VectorType(types.I8, LANES)), types.WORDS)
)
def load_int8(pointer: int) -> Lanes:
    raise NotImplementedError


@emitted_by(lambda b, pointer: emit_load(b, pointer, types.WORDS))
def load_int32(pointer: int) -> Lanes:
    raise NotImplementedError


@emitted_by(lambda b, pointer, lanes: emit_store(b, pointer, _emit_narrow(b, lanes, types.I8)))
def store_int8(pointer: int, lanes: Lanes) -> None:
    raise NotImplementedError


@emitted_by(lambda b, pointer, lanes: emit_store(b, pointer, _emit_narrow(b, lanes, types.I16)))
def store_int16(pointer: int, lanes: Lanes) -> None:
    raise NotImplementedError


@emitted_by(emit_store)
def store_int32(pointer: int, lanes: Lanes) -> None:
    raise NotImplementedError


def _emit_store_pairs(builder: Any, pointer: Any, even: Any, odd: Any) -> None:
    order = [lane + half for lane in range(LANES) for half in (0, LANES)]
    halves = (_emit_narrow(builder, lanes, types.I16) for lanes in (even, odd))
    emit_store(builder, pointer, emit_shuffle(builder, next(halves), next(halves), order))


@emitted_by(_emit_store_pairs)
def store_pairs(pointer: int, even: Lanes, odd: Lanes) -> None:
    """Interleave two vectors, as 32 int16 values."""
    raise NotImplementedError


@emitted_by(lambda b, first, second: b.add(first, second))
def add(first: Lanes, second: Lanes) -> Lanes:
    """The sums, which wrap."""
    raise NotImplementedError


@emitted_by(lambda b, first, second: b.select(b.icmp_signed(">", first, second), first, second))
def maximum(first: Lanes, second: Lanes) -> Lanes:
    raise NotImplementedError


@emitted_by(lambda b, first, second: b.select(b.icmp_signed("<", first, second), first, second))
def minimum(first: Lanes, second: Lanes) -> Lanes:
    raise NotImplementedError


@emitted_by(
    lambda b, mask, yes, no: b.select(b.icmp_signed("!=", mask, types.WORDS(None)), yes, no)
)
def where(mask: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    """`yes` in the lanes where `mask` is not zero, `no` in the others."""
    raise NotImplementedError


def _emit_differ(builder: Any, first: Any, second: Any) -> Any:
    mask = builder.bitcast(builder.icmp_signed("!=", first, second), ir.IntType(LANES))
    return builder.icmp_signed("!=", mask, mask.type(0))


@emitted_by(_emit_differ)
def differ(first: Lanes, second: Lanes) -> bool:
    """Whether two vectors differ in any lane."""
    raise NotImplementedError


@emitted_by(lambda b, pointer: b.sext(emit_load(b, pointer, types.I32), types.I64))
def load_word(pointer: int) -> int:
    """One int32."""
    raise NotImplementedError


@emitted_by(lambda b, pointer, value: emit_store(b, pointer, b.trunc(value, types.I32)))
def store_word(pointer: int, value: int) -> None:
    raise NotImplementedError


def _emit_first(builder: Any, count: Any, head: Any, tail: Any) -> Any:
    is_head = builder.icmp_signed(
        "<", types.WORDS(list(range(LANES))), emit_word_splat(builder, count)
    )
    return builder.select(is_head, head, tail)


@emitted_by(_emit_first)
def first_of(count: int, head: Lanes, tail: Lanes) -> Lanes:
    """The first `count` lanes of `head`, then the rest of `tail`."""
    raise NotImplementedError


def _emit_scaled(builder: Any, lanes: Any, scale: Any) -> Any:
    factor = builder.bitcast(emit_word_splat(builder, scale), types.FLOATS)
    value = builder.fmul(builder.sitofp(lanes, types.FLOATS), factor)
    for comparison, limit in (("<", 127.0), (">", -128.0)):
        bound = types.FLOATS([limit] * LANES)
        value = builder.select(builder.fcmp_ordered(comparison, value, bound), value, bound)
    # Floats near 1.5 * 2^23 are one apart, so the addition rounds, even with no SSE4.1.
    pivot = types.FLOATS([1.5 * 2**23] * LANES)
    rounded = builder.bitcast(builder.fadd(value, pivot), types.WORDS)
    return builder.sub(rounded, builder.bitcast(pivot, types.WORDS))


@emitted_by(_emit_scaled)
def scaled(lanes: Lanes, scale: int) -> Lanes:
    """The float32 products, rounded with ties to even and saturated to int8. NaN gives 127."""
    raise NotImplementedError


def _emit_wrapped(builder: Any, lanes: Any, bits: Any) -> Any:
    spare = emit_word_splat(builder, builder.sub(types.I64(32), bits))
    return builder.ashr(builder.shl(lanes, spare), spare)


@emitted_by(_emit_wrapped)
def wrapped(lanes: Lanes, bits: int) -> Lanes:
    """The low `bits` bits, as signed numbers."""
    raise NotImplementedError


def _emit_shifted(builder: Any, lanes: Any, shift: Any) -> Any:
    one, amount = types.WORDS([1] * LANES), emit_word_splat(builder, shift)
    below_half = builder.sub(builder.shl(one, builder.sub(amount, one)), one)
    is_odd = builder.and_(builder.ashr(lanes, amount), one)
    return builder.ashr(builder.add(lanes, builder.add(below_half, is_odd)), amount)


@emitted_by(_emit_shifted)
def shifted(lanes: Lanes, shift: int) -> Lanes:
    """Divide values below 2^30 by 2^`shift`, with ties to even. `shift` is from 1 to 31."""
    raise NotImplementedError


def _emit_copy(builder: Any, target: Any, source: Any, length: Any) -> None:
    from numba.core import cgutils

    target, source = (builder.inttoptr(each, types.I8.as_pointer()) for each in (target, source))
    cgutils.raw_memcpy(builder, target, source, length, 1)


@emitted_by(_emit_copy)
def copy_bytes(target: int, source: int, length: int) -> None:
    raise NotImplementedError


def _emit_fill(builder: Any, target: Any, value: Any, length: Any) -> None:
    from numba.core import cgutils

    pointer = builder.inttoptr(target, types.I8.as_pointer())
    cgutils.memset(builder, pointer, length, builder.trunc(value, types.I8))


@emitted_by(_emit_fill)
def fill_bytes(target: int, value: int, length: int) -> None:
    raise NotImplementedError


@compiled
def put_int8(pointer: int, lanes: Lanes, count: int) -> None:
    """Store the first `count` lanes; the bytes after them keep their values."""
    if count >= LANES:
        store_int8(pointer, lanes)
    else:
        store_int8(pointer, first_of(count, lanes, load_int8(pointer)))


@compiled
def put_int32(pointer: int, lanes: Lanes, count: int, adds: bool) -> None:
    """Store or add the first `count` lanes; the words after them keep their values."""
    if adds:
        store_int32(pointer, add(load_int32(pointer), first_of(count, lanes, splat(0))))
    else:
        store_int32(pointer, first_of(count, lanes, load_int32(pointer)))
