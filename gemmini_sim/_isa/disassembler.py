"""Commands as text, in the terms of `Program`."""

import struct

from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Activation, Field, Funct, Selector, get
from gemmini_sim._isa.loops.disassembler import disassemble_loop

POOL_FIELDS = {
    "pool_stride": e.POOL_STRIDE,
    "pool_size": e.POOL_SIZE,
    "pool_out_dim": e.POOL_IMAGE_COLUMNS,
    "porows": e.POOLED_ROWS,
    "pocols": e.POOLED_COLUMNS,
    "orows": e.TILE_ROWS,
    "ocols": e.TILE_COLUMNS,
    "upad": e.POOL_TOP,
    "lpad": e.POOL_LEFT,
}
"""The pooling fields of a store CONFIG, under their names in gemmini.h."""


def _operand(word: int) -> str:
    if get(word, e.LOCAL_ADDRESS) == e.GARBAGE:
        return "GARBAGE"
    shape = f"{get(word, e.ROWS)}x{get(word, e.COLUMNS)}"
    if not get(word, e.IN_ACCUMULATOR):
        return f"spad[{get(word, e.ROW)}] {shape}"
    flags = " add" * get(word, e.ACCUMULATE) + " full" * get(word, e.FULL_WIDTH)
    norm = f" norm={get(word, e.NORM_COMMAND)}" if get(word, e.NORM_COMMAND) else ""
    return f"acc[{get(word, e.ROW)}] {shape}{flags}{norm}"


def _setting(name: str, word: int, field: Field, *usual: int) -> str:
    """A field as text, or nothing if it has one of the `usual` values."""
    value = get(word, field)
    if value in usual:
        return ""
    return f" {name}" if field.width == 1 else f" {name}={value}"


def float_text(bits: int) -> str:
    """The shortest decimal for the float32 with these bits, as numpy prints it."""
    packed = struct.pack("<I", bits)
    (value,) = struct.unpack("<f", packed)
    if value == 0 or 0.001 < abs(value) < 1e6:
        # Just below a power of two the floats are closer, so the nearest decimal may not do.
        for digits in range(1, 10 if bits << 9 & 0xFFFF_FFFF else 7):
            if struct.pack("<f", short := float(f"{value:.{digits}g}")) == packed:
                return str(short)
    import numpy as np

    return str(np.uint32(bits).view(np.float32))


def _scale(bits: int) -> str:
    return "" if bits == e.ONE else f" scale={float_text(bits)}"


def _activation(code: int) -> str:
    return f" activation={Activation(code).name.lower()}" if code else ""


def _config_execute(rs1: int, rs2: int) -> str:
    strides = _setting("a_stride", rs1, e.A_STRIDE, 1) + _setting("c_stride", rs2, e.C_STRIDE, 1)
    if get(rs1, e.STRIDES_ONLY):
        return f"config_ex strides_only{strides}"
    return (
        f"config_ex {'ws' if get(rs1, e.WEIGHT_STATIONARY) else 'os'}"
        + _activation(get(rs1, e.EXECUTE_ACTIVATION))
        + _setting("shift", rs2, e.SHIFT, 0)
        + strides
        + _setting("a_transpose", rs1, e.TRANSPOSE_A, 0)
        + _setting("b_transpose", rs1, e.TRANSPOSE_B, 0)
    )


def _config_load(rs1: int, rs2: int) -> str:
    scale = get(rs1, e.LOAD_SCALE)
    return (
        f"config_ld slot={get(rs1, e.LOAD_SLOT)} stride={e.signed(rs2)}"
        + _setting("block_stride", rs1, e.BLOCK_STRIDE)
        + (f" fp16_scale={float_text(e.widen_fp16(scale))}" if 0 < scale < 2**16 else _scale(scale))
        + _setting("shrunk", rs1, e.SHRUNK, 0)
        + _setting("pixel_repeats", rs1, e.PIXEL_REPEATS, 0, 1)
    )


def _config_store(rs1: int, rs2: int) -> str:
    scale = get(rs2, e.STORE_SCALE)
    return (
        f"config_st stride={get(rs2, e.STORE_STRIDE)}"
        + _activation(get(rs1, e.STORE_ACTIVATION))
        + (" scale=keep" if scale == e.KEEP_SCALE else _scale(scale))
        + "".join(_setting(name, rs1, field, 0) for name, field in POOL_FIELDS.items())
    )


def _config_norm(rs1: int, rs2: int) -> str:
    text = f"config_norm id={get(rs1, e.NORM_ID)}"
    if get(rs1, e.NORM_ID_ONLY):
        return f"{text} id_only"
    constant = "qln2_inv" if get(rs1, e.NORM_CONSTANT_IS_INVERSE) else "qln2"
    return (
        f"{text}{_setting('softmax', rs1, e.NORM_ACTIVATION_HIGH, 0)}"
        f" {constant}={e.int32(get(rs1, e.NORM_CONSTANT))}"
        f" qb={e.int32(get(rs2, e.NORM_QB))} qc={e.int32(get(rs2, e.NORM_QC))}"
    )


def disassemble(funct: int, rs1: int, rs2: int) -> str:
    """One line for any command, legal or not. A shape is rows x columns."""
    rs1, rs2 = rs1 % 2**64, rs2 % 2**64
    name = Funct(funct).name.lower() if funct in Funct.__members__.values() else f"funct_{funct}"
    match funct, get(rs1, e.SELECTOR):
        case Funct.CONFIG, Selector.EXECUTE:
            return _config_execute(rs1, rs2)
        case Funct.CONFIG, Selector.LOAD:
            return _config_load(rs1, rs2)
        case Funct.CONFIG, Selector.STORE:
            return _config_store(rs1, rs2)
        case Funct.CONFIG, _:
            return _config_norm(rs1, rs2)
        case Funct.MVIN | Funct.MVIN2 | Funct.MVIN3, _:
            return f"{name} {hex(rs1) if rs1 else 'zeros'} -> {_operand(rs2)}"
        case Funct.MVOUT, _:
            return f"{name} {rs1:#x} <- {_operand(rs2)}"
        case Funct.MVOUT_SPAD, _:
            distance = _setting("distance", rs1, e.ROW_DISTANCE, 1)
            return f"{name} spad[{get(rs1, e.LOCAL_ADDRESS)}]{distance} <- {_operand(rs2)}"
        case Funct.LOOP_WS_SPAD_AB, _:
            return f"{name} a_start={rs1} b_end={rs2}"
        case Funct.PRELOAD, _:
            return f"{name} {_operand(rs1)} -> {_operand(rs2)}"
        case Funct.COMPUTE_PRELOADED | Funct.COMPUTE_ACCUMULATED, _:
            return f"{name} {_operand(rs1)}, {_operand(rs2)}"
        case Funct.FLUSH, _:
            return "flush skip" if rs1 & 1 else "flush"
        case Funct.FENCE, _:
            return name
    if Funct.LOOP_WS <= funct <= Funct.LOOP_CONV_WS_CONFIG_6 or funct == Funct.COUNTER:
        return disassemble_loop(funct, rs1, rs2)
    return f"{name} {rs1:#x}, {rs2:#x}"
