"""A list of commands, written by hand."""

from __future__ import annotations

import copy
import math
import operator
import struct
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Final, Literal

import numpy as np
from numpy.typing import NDArray

from gemmini_sim._buffer import Buffer
from gemmini_sim._caller import caller_site
from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._isa import counter_fields as c
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import LOAD_SLOTS, NORM_IDS
from gemmini_sim._isa.disassemble import POOL_FIELDS, disassemble
from gemmini_sim._isa.encoding import Activation, Field, Funct, NormCommand, Selector, put
from gemmini_sim._isa.loops.fields import CONV, MATMUL, Parameter
from gemmini_sim._site import Site

if TYPE_CHECKING:
    from gemmini_sim._machine import Machine

_EXECUTE_ACTIVATIONS = {None: Activation.NONE, "relu": Activation.RELU}
_STORE_ACTIVATIONS = {None: Activation.NONE} | {
    code.name.lower(): code for code in Activation if code != Activation.NONE
}
_NORM_COMMANDS = {None: NormCommand.RESET} | {
    code.name.lower(): code for code in NormCommand if code != NormCommand.RESET
}


def _integer(name: str, value: int, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise GemminiError(f"{name} is {value!r}; it must be an integer") from None
    if not least <= number <= most:
        raise GemminiError(f"{name} is {number}; it must be from {least} to {most}")
    return number


def _field(name: str, value: int, field: Field) -> int:
    return put(field, _integer(name, value, 0, (1 << field.width) - 1))


def _word(name: str, value: int) -> int:
    return _integer(name, value, -(2**63), 2**64 - 1)


def _scale(value: float, field: Field) -> int:
    try:
        if not math.isnan(value):
            return put(field, int.from_bytes(struct.pack("<f", value), "little"))
    except (TypeError, OverflowError):
        pass
    raise GemminiError(f"scale is {value!r}; it must be a number that float32 can hold")


def _code(name: str, value: str | None, codes: Mapping[Any, int]) -> int:
    if not isinstance(value, str | None) or value not in codes:
        options = ", ".join(repr(option) for option in codes if option is not None)
        raise GemminiError(f"{name} is {value!r}; it must be {options} or None")
    return codes[value]


def _constant(name: str, value: int, field: Field) -> int:
    return put(field, _integer(name, value, -(2**31), 2**31 - 1))


def _stride(stride: Buffer | int) -> int:
    if isinstance(stride, Buffer):
        return math.prod(stride.shape[-1:]) * stride.dtype.itemsize
    return stride


class Program:
    """Commands for `Machine.run`, with methods named after the vendor's C macros.

    As in those, columns come before rows. A size that is left out is the DIM of `config`, or for a
    move that of its `Buffer` if that is smaller; a machine whose DIM would give another size
    refuses the program. `str` gives the disassembly.
    """

    GARBAGE: Final = e.GARBAGE
    """The local address of a zero matrix, or of a result that is discarded."""

    def __init__(self, config: Config | None = None) -> None:
        if not isinstance(config, Config | None):
            raise GemminiError(f"config is {config!r}; it must be a Config")
        self._dim = (config or Config()).dim
        self._commands: list[tuple[int, int, int, int, int]] = []
        self._sites: dict[Site, int] = {}
        self._is_softmax = False
        self._largest_default: float = 0
        """The most that a size which was left out would be, were DIM no limit."""
        self._default_block_strides: list[int] = []
        """The commands whose block stride was left out."""
        self._owners: dict[bytes, str] = {}
        """The first buffer that is used of each machine."""

    def __copy__(self) -> Program:
        return copy.deepcopy(self)

    @staticmethod
    def acc(row: int, *, add: bool = False, full: bool = False, norm: str | None = None) -> int:
        """The local address of an accumulator row; a scratchpad row's is its number.

        A write with `add` adds to the row. An mvout with `full` stores the accumulator's own type.
        One with `norm` stores nothing and gathers statistics: "sum", "mean", "variance",
        "inv_stddev", "max", "sum_exp" or "inv_sum_exp".
        """
        flags = put(e.ACCUMULATE, bool(add)) | put(e.FULL_WIDTH, bool(full))
        flags |= put(e.NORM_COMMAND, _code("norm", norm, _NORM_COMMANDS))
        return put(e.IN_ACCUMULATOR, 1) | flags | _field("row", row, e.ROW)

    def __len__(self) -> int:
        return len(self._commands)

    def __str__(self) -> str:
        return "\n".join(disassemble(*command[:3]) for command in self._commands)

    def _check_for(self, machine: Machine) -> None:
        """Refuse a machine on which the commands would not mean what was written."""
        dim = machine.config.dim
        if min(self._largest_default, self._dim) != min(self._largest_default, dim):
            raise GemminiError(
                f"the program leaves out sizes, which it took from DIM {self._dim}, and this "
                f"machine's DIM is {dim}; make it with Program(machine.config)"
            )
        for owner, name in self._owners.items():
            if owner != machine._identity:
                raise GemminiError(
                    f"the program uses {name}, which is a Buffer of another machine; "
                    "use this machine's buffer, or give an address"
                )

    def _encoded(self, site_id: Callable[[Site], int], dim: int = 0) -> NDArray[np.int64]:
        """`dim` is the machine's, which a block stride that was left out follows."""
        commands = np.array(self._commands, np.int64).reshape(-1, 5)
        change = put(e.BLOCK_STRIDE, self._dim) ^ put(e.BLOCK_STRIDE, dim or self._dim)
        commands[self._default_block_strides, 1] ^= change
        ids = np.array([site_id(site) for site in self._sites], np.int64)
        commands[:, 4] = ids[commands[:, 4]]
        return commands

    def command(self, funct: int, rs1: int = 0, rs2: int = 0) -> None:
        """Any command, as its funct7 and two words."""
        funct = _integer("funct", funct, 0, int(Funct.FENCE))
        words = e.signed(_word("rs1", rs1)), e.signed(_word("rs2", rs2))
        site = self._sites.setdefault(caller_site("program.fence()"), len(self._sites))
        self._commands.append((funct, *words, 1, site))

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
            | _field("a_stride", a_stride, e.A_STRIDE)
            | put(e.EXECUTE_SCALE, e.ONE),
            put(e.SHIFT, _integer("shift", shift, 0, 31))
            | _field("c_stride", c_stride, e.C_STRIDE),
        )

    def config_ld(
        self,
        stride: Buffer | int,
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
            | put(e.LOAD_SLOT, _integer("slot", slot, 0, LOAD_SLOTS - 1))
            | _field("pixel_repeats", pixel_repeats, e.PIXEL_REPEATS)
            | _field("block_stride", rows, e.BLOCK_STRIDE)
            | _scale(scale, e.LOAD_SCALE),
            _word("stride", _stride(stride)),
        )
        if block_stride is None:
            self._default_block_strides.append(len(self) - 1)

    def config_st(
        self,
        stride: Buffer | int,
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
            rs1 |= _field(name, value, POOL_FIELDS[name])
        rs2 = _field("stride", _stride(stride), e.STORE_STRIDE) | _scale(scale, e.STORE_SCALE)
        self.command(Funct.CONFIG, rs1, rs2)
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
        softmax is on if this program's latest `config_st` chose it. A command carries one of
        `qln2` and `qln2_inv` (`qln2` = 0 if neither is given), so giving both makes two.
        """
        rs1 = put(e.SELECTOR, Selector.NORM)
        rs1 |= put(e.NORM_ID, _integer("stat_id", stat_id, 0, NORM_IDS - 1))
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

    def _size(self, given: int | None, most: float) -> int:
        if given is not None:
            return given
        self._largest_default = max(self._largest_default, most)
        return int(min(most, self._dim))

    def _address(self, place: Buffer | int) -> int:
        if not isinstance(place, Buffer):
            return place
        self._owners.setdefault(place._machine._identity, place.name)
        return place.address

    def _operand(self, address: int, cols: int | None, rows: int | None) -> int:
        word = _field("a local address", address, e.LOCAL_ADDRESS)
        if word == e.GARBAGE:
            # It holds no data, so its size may be that of any DIM.
            cols, rows = (self._dim if size is None else size for size in (cols, rows))
        word |= _field("cols", self._size(cols, math.inf), e.COLUMNS)
        return word | _field("rows", self._size(rows, math.inf), e.ROWS)

    def _move(
        self, funct: Funct, dram: Buffer | int, local: int, cols: int | None, rows: int | None
    ) -> None:
        if isinstance(dram, Buffer):
            cols = self._size(cols, math.prod(dram.shape[-1:]))
            rows = self._size(rows, math.prod(dram.shape[:-1]))
        address = _integer("a DRAM address", self._address(dram), 0, 2**64 - 1)
        self.command(funct, address, self._operand(local, cols, rows))

    def mvin(
        self, dram: Buffer | int, local: int, cols: int | None = None, rows: int | None = None
    ) -> None:
        """Load through slot 0. From DRAM address 0 it fills with zeros."""
        self._move(Funct.MVIN, dram, local, cols, rows)

    def mvin2(
        self, dram: Buffer | int, local: int, cols: int | None = None, rows: int | None = None
    ) -> None:
        """Load through slot 1."""
        self._move(Funct.MVIN2, dram, local, cols, rows)

    def mvin3(
        self, dram: Buffer | int, local: int, cols: int | None = None, rows: int | None = None
    ) -> None:
        """Load through slot 2."""
        self._move(Funct.MVIN3, dram, local, cols, rows)

    def mvout(
        self, dram: Buffer | int, local: int, cols: int | None = None, rows: int | None = None
    ) -> None:
        """Store local rows."""
        self._move(Funct.MVOUT, dram, local, cols, rows)

    def preload(
        self,
        bd: int,
        c: int,
        bd_cols: int | None = None,
        bd_rows: int | None = None,
        c_cols: int | None = None,
        c_rows: int | None = None,
    ) -> None:
        """Give the next compute its B (WS) or D (OS), and the place for its result."""
        source = self._operand(bd, bd_cols, bd_rows)
        self.command(Funct.PRELOAD, source, self._operand(c, c_cols, c_rows))

    def compute_preloaded(
        self,
        a: int,
        bd: int = GARBAGE,
        a_cols: int | None = None,
        a_rows: int | None = None,
        bd_cols: int | None = None,
        bd_rows: int | None = None,
    ) -> None:
        """A * B + D, with the matrix just preloaded. `bd` is D (WS) or B (OS)."""
        first = self._operand(a, a_cols, a_rows)
        self.command(Funct.COMPUTE_PRELOADED, first, self._operand(bd, bd_cols, bd_rows))

    def compute_accumulated(
        self,
        a: int,
        bd: int = GARBAGE,
        a_cols: int | None = None,
        a_rows: int | None = None,
        bd_cols: int | None = None,
        bd_rows: int | None = None,
    ) -> None:
        """The same with what the array already holds: its weights (WS) or its sums (OS)."""
        first = self._operand(a, a_cols, a_rows)
        self.command(Funct.COMPUTE_ACCUMULATED, first, self._operand(bd, bd_cols, bd_rows))

    def _loop(
        self, start: Funct, table: dict[str, Parameter], given: dict[str, Buffer | int]
    ) -> None:
        words = [0] * (1 + max(parameter.word for parameter in table.values()))
        for name, value in given.items():
            if name not in table:
                raise GemminiError(f"{start.name} has no {name!r}; try {', '.join(table)}")
            word, low, width = table[name]
            words[word] |= _field(name, self._address(value), Field(low, width))
        for place in [*range(1, len(words) // 2), 0]:
            self.command(start + place, words[2 * place], words[2 * place + 1])

    def loop_ws(self, **parameters: Buffer | int) -> None:
        """A matmul loop and its setup commands. A parameter that is left out is 0."""
        self._loop(Funct.LOOP_WS, MATMUL, parameters)

    def loop_conv_ws(self, **parameters: Buffer | int) -> None:
        """A convolution loop and its setup commands. A parameter that is left out is 0."""
        self._loop(Funct.LOOP_CONV_WS, CONV, parameters)

    def _counter(self, index: int, action: int = 0) -> None:
        self.command(Funct.COUNTER, _field("a counter's index", index, c.INDEX) | action)

    def counter_configure(self, index: int, event: int) -> None:
        """Zero one of the eight counters, and have it count an event, by the vendor's code."""
        external, code = divmod(_integer("event", event, 0, c.LAST_EVENT) - 1, c.INCREMENTAL_EVENTS)
        source = put(c.EXTERNAL, external) | put(c.EVENT, code + 1) if event else 0
        self._counter(index, put(c.CONFIGURE, 1) | source)

    def counter_reset(self) -> None:
        """Zero every counter."""
        self._counter(0, put(c.RESET, 1))

    def counter_snapshot_take(self) -> None:
        """Freeze what the counters read as. They go on counting."""
        self._counter(0, put(c.SNAPSHOT, 1))

    def counter_snapshot_reset(self) -> None:
        """Let the counters read as their present values again."""
        self._counter(0, put(c.SNAPSHOT_RESET, 1))

    def flush(self, skip: bool = False) -> None:
        """Flush the accelerator's TLB. It is not a fence."""
        self.command(Funct.FLUSH, bool(skip))

    def fence(self) -> None:
        """Make the host wait until the accelerator is idle and its stores have landed."""
        self.command(Funct.FENCE)
