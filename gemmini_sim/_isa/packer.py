"""Packs operands into commands, for `Program` and for the compiler's `Commands`."""

import math
import operator
import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Final, Generic, Literal, TypeVar

from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import LOAD_SLOTS, NORM_IDS
from gemmini_sim._isa.disassembler import POOL_FIELDS
from gemmini_sim._isa.encoding import Activation, Field, Funct, NormCommand, Selector, put
from gemmini_sim._isa.loops.fields import CONV, MATMUL, Parameter

Value = TypeVar("Value")
"""A local address or a size: a number, or in the compiler an index expression."""
Place = TypeVar("Place")
"""A DRAM address, or a loop's parameter."""

_EXECUTE_ACTIVATIONS = {None: Activation.NONE, "relu": Activation.RELU}
_STORE_ACTIVATIONS = {None: Activation.NONE} | {
    code.name.lower(): code for code in Activation if code != Activation.NONE
}
_NORM_COMMANDS = {None: NormCommand.RESET} | {
    code.name.lower(): code for code in NormCommand if code != NormCommand.RESET
}


def checked(name: str, value: int, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise GemminiError(f"{name} is {value!r}; it must be an integer") from None
    if not least <= number <= most:
        raise GemminiError(f"{name} is {number}; it must be from {least} to {most}")
    return number


def checked_field(name: str, value: int, field: Field) -> int:
    return put(field, checked(name, value, 0, (1 << field.width) - 1))


def checked_word(name: str, value: int) -> int:
    return checked(name, value, -(2**63), 2**64 - 1)


def _scale(value: float, field: Field, dtype: str = "float32") -> int:
    try:
        if not math.isnan(value):
            packed = struct.pack("<e" if dtype == "float16" else "<f", value)
            return put(field, int.from_bytes(packed, "little"))
    except (TypeError, OverflowError):
        pass
    raise GemminiError(f"scale is {value!r}; it must be a number that {dtype} can hold")


def load_scale_field(value: float, config: Config) -> int:
    """A scale, in its place in a load CONFIG."""
    return _scale(value, e.LOAD_SCALE, "float16" if config.element == "fp16" else "float32")


def _code(name: str, value: str | None, codes: Mapping[Any, int]) -> int:
    if not isinstance(value, str | None) or value not in codes:
        options = ", ".join(repr(option) for option in codes if option is not None)
        raise GemminiError(f"{name} is {value!r}; it must be {options} or None")
    return codes[value]


def _constant(name: str, value: int, field: Field) -> int:
    return put(field, checked(name, value, -(2**31), 2**31 - 1))


class Packer(ABC, Generic[Value, Place]):
    """A method for each kind of command. A subclass says what values are and where commands go."""

    GARBAGE: Final = e.GARBAGE
    """The local address of a zero matrix, or of a result that is discarded."""

    def __init__(self, config: Config) -> None:
        self._config, self._dim = config, config.dim
        self._is_softmax = False

    @abstractmethod
    def command(self, funct: int, rs1: Any = 0, rs2: Any = 0) -> None:
        """Take one packed command."""

    @abstractmethod
    def _put(self, name: str, value: Any, field: Field) -> Any:
        """A word with `value` in one field. The words of different fields are added together."""

    def _address(self, place: Place) -> Any:
        return place

    def _stride(self, stride: Place) -> Any:
        return stride

    def _configured_load(self, scale: float, block_stride: int | None) -> None:
        """Called after each `config_ld`, with the arguments that the configuration encodes."""

    @staticmethod
    def acc(row: int, *, add: bool = False, full: bool = False, norm: str | None = None) -> int:
        """The local address of an accumulator row. That of a scratchpad row is the row number.

        A write with `add` adds to the row. An mvout with `full` stores the accumulator's own type.
        One with `norm` stores nothing and gathers statistics: "sum", "mean", "variance",
        "inv_stddev", "max", "sum_exp" or "inv_sum_exp".
        """
        flags = put(e.ACCUMULATE, bool(add)) | put(e.FULL_WIDTH, bool(full))
        flags |= put(e.NORM_COMMAND, _code("norm", norm, _NORM_COMMANDS))
        return e.ACC | flags | checked_field("row", row, e.ROW)

    def config_ex(
        self,
        dataflow: Literal["ws", "os"] = "ws",
        *,
        activation: Literal["relu"] | None = None,
        shift: int = 0,
        a_stride: int = 1,
        c_stride: int = 1,
        a_transpose: bool = False,
        b_transpose: bool = False,
        strides_only: bool = False,
    ) -> None:
        """Configure the array. `activation` is for results in the scratchpad, `shift` for OS."""
        if dataflow not in ("ws", "os"):
            raise GemminiError(f"dataflow is {dataflow!r}; it must be 'ws' or 'os'")
        self.command(
            Funct.CONFIG,
            put(e.SELECTOR, Selector.EXECUTE)
            | put(e.WEIGHT_STATIONARY, dataflow == "ws")
            | put(e.EXECUTE_ACTIVATION, _code("activation", activation, _EXECUTE_ACTIVATIONS))
            | put(e.STRIDES_ONLY, bool(strides_only))
            | put(e.TRANSPOSE_A, bool(a_transpose))
            | put(e.TRANSPOSE_B, bool(b_transpose))
            | checked_field("a_stride", a_stride, e.A_STRIDE)
            | put(e.EXECUTE_SCALE, e.ONE),
            put(e.SHIFT, checked("shift", shift, 0, 31))
            | checked_field("c_stride", c_stride, e.C_STRIDE),
        )

    def config_ld(
        self,
        stride: Place,
        *,
        scale: float = 1.0,
        shrunk: bool = False,
        block_stride: int | None = None,
        pixel_repeats: int = 1,
        slot: int = 0,
    ) -> None:
        """Configure mvin (slot 0), mvin2 or mvin3. `stride` is in bytes, or a buffer's own."""
        rows = self._dim if block_stride is None else block_stride
        self.command(
            Funct.CONFIG,
            put(e.SELECTOR, Selector.LOAD)
            | put(e.SHRUNK, bool(shrunk))
            | put(e.LOAD_SLOT, checked("slot", slot, 0, LOAD_SLOTS - 1))
            | checked_field("pixel_repeats", pixel_repeats, e.PIXEL_REPEATS)
            | checked_field("block_stride", rows, e.BLOCK_STRIDE)
            | load_scale_field(scale, self._config),
            checked_word("stride", self._stride(stride)) % 2**64,
        )
        self._configured_load(scale, block_stride)

    def config_st(
        self,
        stride: Place,
        *,
        activation: Literal["relu", "layernorm", "igelu", "softmax"] | None = None,
        scale: float = 1.0,
        **pooling: int,
    ) -> None:
        """Configure mvout. `activation` and `scale` apply to elements from the accumulator.

        The pooling fields, each 0 unless given, are pool_stride, pool_size, pool_out_dim, porows,
        pocols, orows, ocols, upad and lpad.

        A store CONFIG has no room for softmax's code, so "softmax" adds a `config_norm` that sets
        it and zeroes the constants. Give the constants after it.
        """
        code = _code("activation", activation, _STORE_ACTIVATIONS)
        rs1 = put(e.SELECTOR, Selector.STORE) | put(e.STORE_ACTIVATION, code)
        for name, value in pooling.items():
            if name not in POOL_FIELDS:
                raise GemminiError(f"config_st has no {name!r}; try {', '.join(POOL_FIELDS)}")
            rs1 |= checked_field(name, value, POOL_FIELDS[name])
        rs2 = checked_field("stride", self._stride(stride), e.STORE_STRIDE)
        self.command(Funct.CONFIG, rs1, rs2 | _scale(scale, e.STORE_SCALE))
        self._is_softmax = code == Activation.SOFTMAX
        if self._is_softmax:
            self.config_norm(qb=0)

    def config_norm(
        self,
        stat_id: int = 0,
        *,
        qb: int | None = None,
        qc: int | None = None,
        qln2: int | None = None,
        qln2_inv: int | None = None,
    ) -> None:
        """Choose the statistics that mvouts use, and set the constants of iGELU and softmax.

        With no constant it changes only the id. Otherwise `qb` and `qc` are 0 unless given, and
        softmax is on if the latest `config_st` chose it. A command carries one of
        `qln2` and `qln2_inv` (`qln2` = 0 if neither is given), so giving both makes two.
        """
        rs1 = put(e.SELECTOR, Selector.NORM)
        rs1 |= put(e.NORM_ID, checked("stat_id", stat_id, 0, NORM_IDS - 1))
        if all(constant is None for constant in (qb, qc, qln2, qln2_inv)):
            self.command(Funct.CONFIG, rs1 | put(e.NORM_ID_ONLY, 1))
            return
        rs1 |= put(e.NORM_ACTIVATION_HIGH, self._is_softmax)
        rs2 = _constant("qb", qb or 0, e.NORM_QB) | _constant("qc", qc or 0, e.NORM_QC)
        constants = []
        if qln2 is not None:
            constants.append(_constant("qln2", qln2, e.NORM_CONSTANT))
        if qln2_inv is not None:
            inverse = _constant("qln2_inv", qln2_inv, e.NORM_CONSTANT)
            constants.append(inverse | put(e.NORM_CONSTANT_IS_INVERSE, 1))
        for constant in constants or [0]:
            self.command(Funct.CONFIG, rs1 | constant, rs2)

    def _matrix(self, address: Any, cols: Value | None, rows: Value | None) -> Any:
        return (
            self._put("a local address", address, e.LOCAL_ADDRESS)
            + self._put("cols", self._dim if cols is None else cols, e.COLUMNS)
            + self._put("rows", self._dim if rows is None else rows, e.ROWS)
        )

    def _move(
        self, funct: Funct, dram: Place, local: Value, cols: Value | None, rows: Value | None
    ) -> None:
        self.command(funct, dram, self._matrix(local, cols, rows))

    def mvin(
        self, dram: Place, local: Value, cols: Value | None = None, rows: Value | None = None
    ) -> None:
        """Load through slot 0. From DRAM address 0 it fills with zeros."""
        self._move(Funct.MVIN, dram, local, cols, rows)

    def mvin2(
        self, dram: Place, local: Value, cols: Value | None = None, rows: Value | None = None
    ) -> None:
        """Load through slot 1."""
        self._move(Funct.MVIN2, dram, local, cols, rows)

    def mvin3(
        self, dram: Place, local: Value, cols: Value | None = None, rows: Value | None = None
    ) -> None:
        """Load through slot 2."""
        self._move(Funct.MVIN3, dram, local, cols, rows)

    def mvout(
        self, dram: Place, local: Value, cols: Value | None = None, rows: Value | None = None
    ) -> None:
        """Store local rows."""
        self._move(Funct.MVOUT, dram, local, cols, rows)

    def preload(
        self,
        bd: Value,
        c: Value,
        bd_cols: Value | None = None,
        bd_rows: Value | None = None,
        c_cols: Value | None = None,
        c_rows: Value | None = None,
    ) -> None:
        """Give the next compute its B (WS) or D (OS), and the place for its result."""
        source = self._matrix(bd, bd_cols, bd_rows)
        self.command(Funct.PRELOAD, source, self._matrix(c, c_cols, c_rows))

    def compute_preloaded(
        self,
        a: Value,
        bd: Value | int = GARBAGE,
        a_cols: Value | None = None,
        a_rows: Value | None = None,
        bd_cols: Value | None = None,
        bd_rows: Value | None = None,
    ) -> None:
        """A * B + D, with the matrix just preloaded. `bd` is D (WS) or B (OS)."""
        first = self._matrix(a, a_cols, a_rows)
        self.command(Funct.COMPUTE_PRELOADED, first, self._matrix(bd, bd_cols, bd_rows))

    def compute_accumulated(
        self,
        a: Value,
        bd: Value | int = GARBAGE,
        a_cols: Value | None = None,
        a_rows: Value | None = None,
        bd_cols: Value | None = None,
        bd_rows: Value | None = None,
    ) -> None:
        """Like `compute_preloaded`, but the array keeps its weights (WS) or its sums (OS)."""
        first = self._matrix(a, a_cols, a_rows)
        self.command(Funct.COMPUTE_ACCUMULATED, first, self._matrix(bd, bd_cols, bd_rows))

    def _loop(self, start: Funct, table: dict[str, Parameter], given: dict[str, Place]) -> None:
        words: list[Any] = [0] * (1 + max(parameter.word for parameter in table.values()))
        for name, value in given.items():
            if name not in table:
                raise GemminiError(f"{start.name} has no {name!r}; try {', '.join(table)}")
            word, low, width = table[name]
            words[word] += self._put(name, self._address(value), Field(low, width))
        for place in [*range(1, len(words) // 2), 0]:
            self.command(start + place, words[2 * place], words[2 * place + 1])

    def loop_ws(self, **parameters: Place) -> None:
        """A matmul loop and its setup commands. A parameter that is left out is 0."""
        self._loop(Funct.LOOP_WS, MATMUL, parameters)

    def loop_conv_ws(self, **parameters: Place) -> None:
        """A convolution loop and its setup commands. A parameter that is left out is 0."""
        self._loop(Funct.LOOP_CONV_WS, CONV, parameters)
