"""Where each parameter of a loop is, under the vendor's name for it."""

from typing import NamedTuple

from gemmini_sim._isa.encoding import Funct

WORDS = 2 * (Funct.LOOP_CONV_WS_CONFIG_6 - Funct.LOOP_CONV_WS + 1)


class Parameter(NamedTuple):
    """A run of bits in a unit's registers, which are rs1 and rs2 of each of its commands."""

    word: int
    low: int
    width: int


def _in(first: Funct, funct: int, rs: int, high: int = 63, low: int = 0) -> Parameter:
    return Parameter(2 * (funct - first) + rs - 1, low, high - low + 1)


def _matmul(funct: int, rs: int, *bits: int) -> Parameter:
    return _in(Funct.LOOP_WS, funct, rs, *bits)


def _conv(funct: int, rs: int, *bits: int) -> Parameter:
    return _in(Funct.LOOP_CONV_WS, funct, rs, *bits)


MATMUL = {
    "ex_accumulate": _matmul(8, 1, 0, 0),
    "full_c": _matmul(8, 1, 1, 1),
    "low_d": _matmul(8, 1, 2, 2),
    "activation": _matmul(8, 1, 10, 8),
    "b_spad_id": _matmul(8, 1, 17, 16),
    "a_spad_id": _matmul(8, 1, 19, 18),
    "a_transpose": _matmul(8, 2, 0, 0),
    "b_transpose": _matmul(8, 2, 1, 1),
    "is_resadd": _matmul(8, 2, 2, 2),
    "pad_i": _matmul(9, 1, 15, 0),
    "pad_j": _matmul(9, 1, 31, 16),
    "pad_k": _matmul(9, 1, 47, 32),
    "i": _matmul(9, 2, 15, 0),
    "j": _matmul(9, 2, 31, 16),
    "k": _matmul(9, 2, 47, 32),
    "a": _matmul(10, 1),
    "b": _matmul(10, 2),
    "d": _matmul(11, 1),
    "c": _matmul(11, 2),
    "a_stride": _matmul(12, 1),
    "b_stride": _matmul(12, 2),
    "d_stride": _matmul(13, 1),
    "c_stride": _matmul(13, 2),
}
CONV = {
    "no_bias": _conv(15, 1, 0, 0),
    "wrot180": _conv(15, 1, 1, 1),
    "trans_output_1203": _conv(15, 1, 2, 2),
    "trans_weight_1203": _conv(15, 1, 3, 3),
    "trans_weight_0132": _conv(15, 1, 4, 4),
    "trans_input_3120": _conv(15, 1, 5, 5),
    "dw": _conv(15, 1, 6, 6),
    "max_pixels_per_row": _conv(15, 1, 15, 8),
    "b_spad_id": _conv(15, 1, 17, 16),
    "a_spad_id": _conv(15, 1, 19, 18),
    "no_pool": _conv(15, 2, 0, 0),
    "downsample": _conv(15, 2, 1, 1),
    "input_dilated": _conv(15, 2, 2, 2),
    "activation": _conv(15, 2, 4, 3),
    "batch_size": _conv(16, 1, 15, 0),
    "in_row_dim": _conv(16, 1, 31, 16),
    "in_channels": _conv(16, 1, 47, 32),
    "out_channels": _conv(16, 1, 63, 48),
    "out_row_dim": _conv(16, 2, 15, 0),
    "pool_out_row_dim": _conv(16, 2, 31, 16),
    "out_col_dim": _conv(16, 2, 47, 32),
    "stride": _conv(16, 2, 55, 48),
    "padding": _conv(16, 2, 63, 56),
    "pool_padding": _conv(17, 1, 7, 0),
    "pool_stride": _conv(17, 1, 15, 8),
    "pool_size": _conv(17, 1, 31, 16),
    "pool_out_col_dim": _conv(17, 1, 47, 32),
    "kernel_dim": _conv(17, 1, 63, 48),
    "pochs": _conv(17, 2, 15, 0),
    "pocols": _conv(17, 2, 31, 16),
    "porows": _conv(17, 2, 47, 32),
    "batches": _conv(17, 2, 63, 48),
    "lpad": _conv(18, 1, 15, 0),
    "kchs": _conv(18, 1, 31, 16),
    "kcols": _conv(18, 1, 47, 32),
    "krows": _conv(18, 1, 63, 48),
    "in_col_dim": _conv(18, 2, 15, 0),
    "plpad": _conv(18, 2, 23, 16),
    "dpad": _conv(18, 2, 31, 24),
    "upad": _conv(18, 2, 47, 32),
    "rpad": _conv(18, 2, 63, 48),
    "kernel_dilation": _conv(19, 1, 9, 0),
    "pdpad": _conv(19, 1, 20, 10),
    "pupad": _conv(19, 1, 31, 21),
    "prpad": _conv(19, 1, 47, 32),
    "orows": _conv(19, 1, 63, 48),
    "ocols": _conv(19, 2, 15, 0),
    "out_stride": _conv(19, 2, 31, 16),
    "weight_stride": _conv(19, 2, 47, 32),
    "in_stride": _conv(19, 2, 63, 48),
    "weights": _conv(20, 1),
    "output": _conv(20, 2),
    "bias": _conv(21, 1),
    "input": _conv(21, 2),
}
