"""A list of commands, written by hand."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_sim._buffer import Buffer
from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._host import Simulator, simulator_of
from gemmini_sim._isa import counter_fields as c
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.disassembler import disassemble
from gemmini_sim._isa.encoding import Field, Funct, put
from gemmini_sim._isa.packer import Packer, checked, checked_field, checked_word, load_scale_field
from gemmini_sim._site import Site, caller_site


class Program(Packer[int, Buffer | int]):
    """Commands for `Machine.run`, with methods named after the vendor's C macros.

    As in those, columns come before rows. A size that is left out is the DIM of `config`, or for a
    move that of its `Buffer` if that is smaller; a machine whose DIM would give another size
    refuses the program. `str` gives the disassembly.
    """

    def __init__(self, config: Config | None = None) -> None:
        if not isinstance(config, Config | None):
            raise GemminiError(f"config is {config!r}; it must be a Config")
        super().__init__(config or Config())
        self._commands: list[tuple[int, int, int, int, int]] = []
        self._sites: dict[Site, int] = {}
        self._largest_default: float = 0
        """The largest size that was left out, before it was limited to DIM."""
        self._load_configs: list[tuple[int, float, int | None]] = []
        """The position, scale and block stride of each `config_ld`."""
        self._owners: dict[bytes, str] = {}
        """For each simulator whose buffers the program uses, the first one's name."""

    def __copy__(self) -> Program:
        return copy.deepcopy(self)

    def __len__(self) -> int:
        return len(self._commands)

    def __str__(self) -> str:
        return "\n".join(disassemble(*command[:3]) for command in self._commands)

    def _commands_for(self, simulator: Simulator) -> NDArray[np.int64]:
        dim = simulator.config.dim
        if min(self._largest_default, self._dim) != min(self._largest_default, dim):
            raise GemminiError(
                f"the program leaves out sizes, which it took from DIM {self._dim}, and this "
                f"machine's DIM is {dim}; make it with Program(machine.config)"
            )
        for owner, name in self._owners.items():
            if owner != simulator.identity:
                raise GemminiError(
                    f"the program uses {name}, which is a Buffer of another machine; "
                    "use this machine's buffer, or give an address"
                )
        commands = np.array(self._commands, np.int64).reshape(-1, 5)
        is_alike = (dim, simulator.config.element) == (self._dim, self._config.element)
        for position, scale, block_stride in () if is_alike else self._load_configs:
            change = put(e.BLOCK_STRIDE, self._dim ^ dim) if block_stride is None else 0
            for config in (self._config, simulator.config):
                change ^= load_scale_field(scale, config)
            commands[position, 1] ^= e.signed(change)
        ids = np.array([simulator.site_id(site) for site in self._sites], np.int64)
        commands[:, 4] = ids[commands[:, 4]]
        return commands

    def command(self, funct: int, rs1: int = 0, rs2: int = 0) -> None:
        """Any command, as its funct7 and two words."""
        funct = checked("funct", funct, 0, int(Funct.FENCE))
        words = e.signed(checked_word("rs1", rs1)), e.signed(checked_word("rs2", rs2))
        site = self._sites.setdefault(caller_site("program.fence()"), len(self._sites))
        self._commands.append((funct, *words, 1, site))

    def _size(self, given: int | None, most: float) -> int:
        if given is not None:
            return given
        self._largest_default = max(self._largest_default, most)
        return int(min(most, self._dim))

    def _address(self, place: Buffer | int) -> int:
        if not isinstance(place, Buffer):
            return place
        self._owners.setdefault(simulator_of(place).identity, place.name)
        return place.address

    def _stride(self, stride: Buffer | int) -> int:
        if isinstance(stride, Buffer):
            return math.prod(stride.shape[-1:]) * stride.dtype.itemsize
        return stride

    def _configured_load(self, scale: float, block_stride: int | None) -> None:
        self._load_configs.append((len(self) - 1, scale, block_stride))

    def _put(self, name: str, value: int, field: Field) -> int:
        return checked_field(name, value, field)

    def _matrix(self, address: int, cols: int | None, rows: int | None) -> Any:
        # GARBAGE holds no data, so its size may be that of any DIM.
        if checked_field("a local address", address, e.LOCAL_ADDRESS) != e.GARBAGE:
            cols, rows = self._size(cols, math.inf), self._size(rows, math.inf)
        return super()._matrix(address, cols, rows)

    def _move(
        self, funct: Funct, dram: Buffer | int, local: int, cols: int | None, rows: int | None
    ) -> None:
        if isinstance(dram, Buffer):
            cols = self._size(cols, math.prod(dram.shape[-1:]))
            rows = self._size(rows, math.prod(dram.shape[:-1]))
        address = checked("a DRAM address", self._address(dram), 0, 2**64 - 1)
        super()._move(funct, address, local, cols, rows)

    def mvout_spad(
        self,
        destination: int,
        local: int,
        cols: int | None = None,
        rows: int | None = None,
        distance: int = 1,
    ) -> None:
        """Master's store to scratchpad rows, which writes nothing on a stock build."""
        rs1 = checked_field("destination", destination, e.LOCAL_ADDRESS)
        rs1 |= checked_field("distance", distance, e.ROW_DISTANCE)
        self.command(Funct.MVOUT_SPAD, rs1, self._matrix(local, cols, rows))

    def loop_ws_spad_ab(self, a_start: int, b_end: int) -> None:
        """On master, give A's first row and the row after B's last to every second `loop_ws`."""
        self.command(Funct.LOOP_WS_SPAD_AB, a_start, b_end)

    def _counter(self, index: int, action: int = 0) -> None:
        self.command(Funct.COUNTER, counter_request(index) | action)

    def counter_configure(self, index: int, event: int) -> None:
        """Zero one of the eight counters, and have it count an event, by the vendor's code."""
        external, code = divmod(checked("event", event, 0, c.LAST_EVENT) - 1, c.INCREMENTAL_EVENTS)
        source = put(c.EXTERNAL, external) | put(c.EVENT, code + 1) if event else 0
        self._counter(index, put(c.CONFIGURE, 1) | source)

    def counter_reset(self) -> None:
        """Zero every counter."""
        self._counter(0, put(c.RESET, 1))

    def counter_snapshot_take(self) -> None:
        """Freeze the values that reads of the counters return. They go on counting."""
        self._counter(0, put(c.SNAPSHOT, 1))

    def counter_snapshot_reset(self) -> None:
        """Let reads of the counters return their current values again."""
        self._counter(0, put(c.SNAPSHOT_RESET, 1))

    def flush(self, skip: bool = False) -> None:
        """Flush the accelerator's TLB. It is not a fence."""
        self.command(Funct.FLUSH, bool(skip))

    def fence(self) -> None:
        """Make the host wait until the accelerator is idle and its stores have landed."""
        self.command(Funct.FENCE)


def commands_for(program: Program, simulator: Simulator) -> NDArray[np.int64]:
    """A program as rows of `Command`, unless it would mean something else on this simulator.

    A block stride that was left out becomes the simulator's DIM, and a load scale takes its type.
    """
    return program._commands_for(simulator)  # noqa: SLF001


def counter_request(index: int) -> int:
    """The rs1 of a COUNTER command that reads a counter."""
    return checked_field("a counter's index", index, c.INDEX)
