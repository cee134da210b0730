"""IEEE arithmetic on `Lanes` that hold the bits of float32 values. A bf16 is the upper half of one.

Everything rounds to nearest, ties to even, and keeps subnormal numbers.
"""

from typing import Any

from llvmlite import ir

from gemmini_sim._native import emitted_by
from gemmini_sim._values.lanes import LANES, Lanes, emit_load, emit_store, types

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_HALVES = ir.VectorType(types.I16, LANES)
_QUIET_NAN = 0x7FC0_0000
_INFINITY = 0x7F80_0000
_MAGNITUDE = 0x7FFF_FFFF
_LEAST_NORMAL_FP16 = 0x3880_0000
_FP16_OVERFLOW = 0x477F_F000
"""65,520, the least value that rounds to an fp16's infinity."""


def _words(value: int) -> Any:
    return types.WORDS([value] * LANES)


def _floats(builder: Any, *lanes: Any) -> list[Any]:
    return [builder.bitcast(each, types.FLOATS) for each in lanes]


def _emit_quiet(builder: Any, lanes: Any) -> Any:
    is_nan = builder.fcmp_unordered("uno", *_floats(builder, lanes, lanes))
    return builder.select(is_nan, _words(_QUIET_NAN), lanes)


@emitted_by(_emit_quiet)
def quiet(lanes: Lanes) -> Lanes:
    """Replace every NaN with the canonical NaN, the only one that hardware arithmetic makes."""
    raise NotImplementedError


@emitted_by(lambda b, x, y: _emit_quiet(b, b.bitcast(b.fadd(*_floats(b, x, y)), types.WORDS)))
def plus(first: Lanes, second: Lanes) -> Lanes:
    raise NotImplementedError


@emitted_by(lambda b, x, y: _emit_quiet(b, b.bitcast(b.fmul(*_floats(b, x, y)), types.WORDS)))
def times(first: Lanes, second: Lanes) -> Lanes:
    raise NotImplementedError


@emitted_by(lambda b, x, y: b.select(b.fcmp_ordered(">", *_floats(b, x, y)), x, y))
def larger(first: Lanes, second: Lanes) -> Lanes:
    """`second`, unless `first` is greater. A NaN is neither greater nor less."""
    raise NotImplementedError


@emitted_by(lambda b, x: b.select(b.icmp_unsigned(">", x, _words(1 << 31)), _words(0), x))
def relu(lanes: Lanes) -> Lanes:
    """+0 for every value whose sign bit is set, except -0."""
    raise NotImplementedError


def _emit_fused(builder: Any, *operands: Any) -> Any:
    from numba.core import cgutils

    kind = ir.FunctionType(types.FLOATS, [types.FLOATS] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{LANES}f32")
    return builder.bitcast(builder.call(function, _floats(builder, *operands)), types.WORDS)


@emitted_by(_emit_fused)
def fused(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c, rounded once. Which NaN it makes depends on this computer; see `quiet`."""
    raise NotImplementedError


def _emit_to_bf16(builder: Any, lanes: Any) -> Any:
    lanes = _emit_quiet(builder, lanes)
    is_odd = builder.and_(builder.lshr(lanes, _words(16)), _words(1))
    return builder.and_(builder.add(lanes, builder.add(is_odd, _words(0x7FFF))), _words(-1 << 16))


@emitted_by(_emit_to_bf16)
def to_bf16(lanes: Lanes) -> Lanes:
    raise NotImplementedError


def _emit_fused_to_odd(builder: Any, *operands: Any) -> Any:
    # Rounding twice, to float32 and then to 16 bits, could create a false tie. So find the error of
    # the first rounding (Knuth's two-sum), and make it round to odd, which records inexactness.
    a, b, c = (builder.fpext(each, _DOUBLES) for each in _floats(builder, *operands))
    product = builder.fmul(a, b)
    total = builder.fadd(product, c)
    part = builder.fsub(total, product)
    error = builder.fadd(builder.fsub(product, builder.fsub(total, part)), builder.fsub(c, part))
    single = builder.fptrunc(total, types.FLOATS)
    lost = builder.fadd(builder.fsub(total, builder.fpext(single, _DOUBLES)), error)
    zero = _DOUBLES([0.0] * LANES)
    went_outward = builder.fcmp_ordered("<", builder.fmul(lost, total), zero)
    is_inexact = builder.fcmp_ordered("!=", lost, zero)
    truncated = builder.sub(
        builder.bitcast(single, types.WORDS), builder.zext(went_outward, types.WORDS)
    )
    return builder.or_(truncated, builder.zext(is_inexact, types.WORDS))


@emitted_by(_emit_fused_to_odd)
def fused_to_odd(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c, such that `to_bf16` or `to_fp16` of it has been rounded only once."""
    raise NotImplementedError


@emitted_by(
    lambda b, pointer: b.shl(b.zext(emit_load(b, pointer, _HALVES), types.WORDS), _words(16))
)
def load_bf16(pointer: int) -> Lanes:
    raise NotImplementedError


@emitted_by(lambda b, pointer, x: emit_store(b, pointer, b.trunc(b.lshr(x, _words(16)), _HALVES)))
def store_bf16(pointer: int, lanes: Lanes) -> None:
    """Store the upper halves."""
    raise NotImplementedError


# The conversions of fp16 use no instruction for that type, since not every processor has them.
def _emit_times(builder: Any, lanes: Any, factor: float) -> Any:
    product = builder.fmul(*_floats(builder, lanes), types.FLOATS([factor] * LANES))
    return builder.bitcast(product, types.WORDS)


def _emit_to_fp16(builder: Any, lanes: Any) -> Any:
    size = builder.and_(lanes, _words(_MAGNITUDE))
    # Adding 2**13 times the value's leading power of two leaves it 11 bits.
    power = builder.and_(size, _words(_INFINITY))
    is_small = builder.icmp_unsigned("<", power, _words(_LEAST_NORMAL_FP16))
    power = builder.select(is_small, _words(_LEAST_NORMAL_FP16), power)
    value, step = _floats(builder, size, builder.add(power, _words(13 << 23)))
    near = builder.bitcast(builder.fsub(builder.fadd(value, step), step), types.WORDS)
    overflows = builder.icmp_unsigned(">=", size, _words(_FP16_OVERFLOW))
    near = builder.or_(builder.select(overflows, _words(_INFINITY), near), builder.xor(lanes, size))
    is_nan = builder.icmp_unsigned(">", size, _words(_INFINITY))
    return builder.select(is_nan, _words(_QUIET_NAN), near)


@emitted_by(_emit_to_fp16)
def to_fp16(lanes: Lanes) -> Lanes:
    raise NotImplementedError


def _emit_load_fp16(builder: Any, pointer: Any) -> Any:
    halves = builder.zext(emit_load(builder, pointer, _HALVES), types.WORDS)
    size = builder.shl(builder.and_(halves, _words(0x7FFF)), _words(13))
    is_finite = builder.icmp_unsigned("<", size, _words(0x7C00 << 13))
    special = builder.or_(size, _words(_INFINITY))
    size = builder.select(is_finite, _emit_times(builder, size, 2.0**112), special)
    return builder.or_(size, builder.shl(builder.and_(halves, _words(0x8000)), _words(16)))


@emitted_by(_emit_load_fp16)
def load_fp16(pointer: int) -> Lanes:
    raise NotImplementedError


def _emit_store_fp16(builder: Any, pointer: Any, lanes: Any) -> None:
    size = builder.and_(lanes, _words(_MAGNITUDE))
    is_finite = builder.icmp_unsigned("<", size, _words(_INFINITY))
    bits = builder.select(is_finite, _emit_times(builder, size, 2.0**-112), size)
    half = builder.and_(builder.lshr(bits, _words(13)), _words(0x7FFF))
    sign = builder.lshr(builder.xor(lanes, size), _words(16))
    emit_store(builder, pointer, builder.trunc(builder.or_(half, sign), _HALVES))


@emitted_by(_emit_store_fp16)
def store_fp16(pointer: int, lanes: Lanes) -> None:
    """Store values that an fp16 holds exactly."""
    raise NotImplementedError
