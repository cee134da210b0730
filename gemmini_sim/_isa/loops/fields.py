"""The parameters of the hardware loops, under their names in gemmini.h.

Each is declared with its place: the function code, 1 for rs1 or 2 for rs2, and its highest and
lowest bits. On an instance the attribute is the decoded value; on the class it is that place.
"""

from typing import Any, NamedTuple

from gemmini_sim._isa.encoding import Funct
from gemmini_sim._native import Record

WORDS = 2 * (Funct.LOOP_CONV_WS_CONFIG_6 - Funct.LOOP_CONV_WS + 1)


class Parameter(NamedTuple):
    """A bit field in a loop unit's registers, which hold rs1 and rs2 of each of its commands."""

    word: int
    low: int
    width: int


def _in(first: Funct, funct: int, rs: int, high: int = 63, low: int = 0) -> Parameter:
    return Parameter(2 * (funct - first) + rs - 1, low, high - low + 1)


def _matmul(funct: int, rs: int, *bits: int) -> Any:
    return _in(Funct.LOOP_WS, funct, rs, *bits)


def _conv(funct: int, rs: int, *bits: int) -> Any:
    return _in(Funct.LOOP_CONV_WS, funct, rs, *bits)


class Matmul(Record):
    ex_accumulate: int = _matmul(8, 1, 0, 0)
    full_c: int = _matmul(8, 1, 1, 1)
    low_d: int = _matmul(8, 1, 2, 2)
    activation: int = _matmul(8, 1, 10, 8)
    b_spad_id: int = _matmul(8, 1, 17, 16)
    a_spad_id: int = _matmul(8, 1, 19, 18)
    a_transpose: int = _matmul(8, 2, 0, 0)
    b_transpose: int = _matmul(8, 2, 1, 1)
    is_resadd: int = _matmul(8, 2, 2, 2)
    skip_a: int = _matmul(8, 2, 3, 3)
    skip_b: int = _matmul(8, 2, 4, 4)
    skip_d: int = _matmul(8, 2, 5, 5)
    skip_execute: int = _matmul(8, 2, 6, 6)
    skip_store: int = _matmul(8, 2, 7, 7)
    inc_acc_addr: int = _matmul(8, 2, 8, 8)
    spad_only: int = _matmul(8, 2, 9, 9)
    c_spad_addr: int = _matmul(8, 2, 63, 32)
    pad_i: int = _matmul(9, 1, 15, 0)
    pad_j: int = _matmul(9, 1, 31, 16)
    pad_k: int = _matmul(9, 1, 47, 32)
    i: int = _matmul(9, 2, 15, 0)
    j: int = _matmul(9, 2, 31, 16)
    k: int = _matmul(9, 2, 47, 32)
    a: int = _matmul(10, 1)
    b: int = _matmul(10, 2)
    d: int = _matmul(11, 1)
    c: int = _matmul(11, 2)
    a_stride: int = _matmul(12, 1)
    b_stride: int = _matmul(12, 2)
    d_stride: int = _matmul(13, 1)
    c_stride: int = _matmul(13, 2)


class Conv(Record):
    no_bias: int = _conv(15, 1, 0, 0)
    wrot180: int = _conv(15, 1, 1, 1)
    trans_output_1203: int = _conv(15, 1, 2, 2)
    trans_weight_1203: int = _conv(15, 1, 3, 3)
    trans_weight_0132: int = _conv(15, 1, 4, 4)
    trans_input_3120: int = _conv(15, 1, 5, 5)
    dw: int = _conv(15, 1, 6, 6)
    max_pixels_per_row: int = _conv(15, 1, 15, 8)
    b_spad_id: int = _conv(15, 1, 17, 16)
    a_spad_id: int = _conv(15, 1, 19, 18)
    no_pool: int = _conv(15, 2, 0, 0)
    downsample: int = _conv(15, 2, 1, 1)
    input_dilated: int = _conv(15, 2, 2, 2)
    activation: int = _conv(15, 2, 4, 3)
    batch_size: int = _conv(16, 1, 15, 0)
    in_row_dim: int = _conv(16, 1, 31, 16)
    in_channels: int = _conv(16, 1, 47, 32)
    out_channels: int = _conv(16, 1, 63, 48)
    out_row_dim: int = _conv(16, 2, 15, 0)
    pool_out_row_dim: int = _conv(16, 2, 31, 16)
    out_col_dim: int = _conv(16, 2, 47, 32)
    stride: int = _conv(16, 2, 55, 48)
    padding: int = _conv(16, 2, 63, 56)
    pool_padding: int = _conv(17, 1, 7, 0)
    pool_stride: int = _conv(17, 1, 15, 8)
    pool_size: int = _conv(17, 1, 31, 16)
    pool_out_col_dim: int = _conv(17, 1, 47, 32)
    kernel_dim: int = _conv(17, 1, 63, 48)
    pochs: int = _conv(17, 2, 15, 0)
    pocols: int = _conv(17, 2, 31, 16)
    porows: int = _conv(17, 2, 47, 32)
    batches: int = _conv(17, 2, 63, 48)
    lpad: int = _conv(18, 1, 15, 0)
    kchs: int = _conv(18, 1, 31, 16)
    kcols: int = _conv(18, 1, 47, 32)
    krows: int = _conv(18, 1, 63, 48)
    in_col_dim: int = _conv(18, 2, 15, 0)
    plpad: int = _conv(18, 2, 23, 16)
    dpad: int = _conv(18, 2, 31, 24)
    upad: int = _conv(18, 2, 47, 32)
    rpad: int = _conv(18, 2, 63, 48)
    kernel_dilation: int = _conv(19, 1, 9, 0)
    pdpad: int = _conv(19, 1, 20, 10)
    pupad: int = _conv(19, 1, 31, 21)
    prpad: int = _conv(19, 1, 47, 32)
    orows: int = _conv(19, 1, 63, 48)
    ocols: int = _conv(19, 2, 15, 0)
    out_stride: int = _conv(19, 2, 31, 16)
    weight_stride: int = _conv(19, 2, 47, 32)
    in_stride: int = _conv(19, 2, 63, 48)
    weights: int = _conv(20, 1)
    output: int = _conv(20, 2)
    bias: int = _conv(21, 1)
    input: int = _conv(21, 2)


MATMUL: dict[str, Parameter] = {name: getattr(Matmul, name) for name in Matmul.__annotations__}
CONV: dict[str, Parameter] = {name: getattr(Conv, name) for name in Conv.__annotations__}
