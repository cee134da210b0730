"""The list of a run's commands with their cycles, written as it goes."""

from typing import BinaryIO

import numpy as np

from gemmini_sim._host.simulator import LOGGED_COMMANDS
from gemmini_sim._isa.disassembler import disassemble
from gemmini_sim._timing import Timing

_BATCH = 8192
_UNSETTLED = 256
"""More commands than the queues and the station hold. Later ones may still change their cycles."""
_COLUMNS = "{:>8} {:>10} {:>10} {:>10} {:>10} {:>12}  {}\n"


class CommandLog:
    def __init__(self, stream: BinaryIO, timing: Timing) -> None:
        self._stream, self._timing = stream, timing
        self.commands: list[tuple[int, ...]] = []
        """What the core appends to: index, pc, funct, rs1, rs2, offered, accepted."""
        self._lives: dict[int, tuple[int, int]] = {}
        self._traced = 0
        titles = "index", "offered", "accepted", "issued", "completed", "pc", "command"
        stream.write(f"# gemmini-sim log, version 1\n{_COLUMNS.format(*titles)}".encode())

    def keep_up(self) -> None:
        """Write what has settled, before it takes much memory or timing forgets it."""
        if (
            len(self.commands) >= _BATCH
            or self._timing.state.logged - self._traced >= LOGGED_COMMANDS // 4
        ):
            self._write(max(len(self.commands) - _UNSETTLED, 0))

    def finish(self) -> None:
        self._write(len(self.commands))

    def _read_trace(self) -> None:
        """Note when each command's first part issued and its last completed."""
        self._traced, trace = self._timing.state.logged, self._timing.log()
        cut = int(trace["index"][0]) if len(trace) == LOGGED_COMMANDS else -1
        trace = trace[(trace["index"] >= self.commands[0][0]) & (trace["issued"] > 0)]
        indices, groups = np.unique(trace["index"], return_inverse=True)
        issued, ended = np.full(len(indices), 2**62), np.zeros(len(indices), np.int64)
        np.minimum.at(issued, groups, trace["issued"])
        np.maximum.at(ended, groups, trace["completed"])
        for index, first, last in zip(
            indices.tolist(), issued.tolist(), ended.tolist(), strict=True
        ):
            if index <= cut and index in self._lives:
                first, last = self._lives[index][0], max(last, self._lives[index][1])
            self._lives[index] = first, last

    def _write(self, count: int) -> None:
        if self.commands:
            self._read_trace()
        for index, pc, funct, rs1, rs2, offered, accepted in self.commands[:count]:
            life = (cycle or "-" for cycle in self._lives.pop(index, (0, 0)))
            text = disassemble(funct, rs1, rs2)
            self._stream.write(
                _COLUMNS.format(index, offered, accepted, *life, hex(pc), text).encode()
            )
        del self.commands[:count]
