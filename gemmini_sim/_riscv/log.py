"""The command log: each command with its cycles, written while the program runs."""

from typing import BinaryIO

from gemmini_sim._host.simulator import LOGGED_COMMANDS
from gemmini_sim._isa.disassembler import disassemble
from gemmini_sim._timing import Timing

_BATCH = 8192
_UNSETTLED = 256
"""The cycles of the latest commands may still change. This exceeds all that can be in flight."""
_COLUMNS = "{:>8} {:>10} {:>10} {:>10} {:>10} {:>12}  {}\n"


class CommandLog:
    def __init__(self, stream: BinaryIO, timing: Timing) -> None:
        self._stream, self._timing = stream, timing
        self.commands: list[tuple[int, ...]] = []
        """The core appends a tuple for each: index, pc, funct, rs1, rs2, offered, accepted."""
        self._spans: dict[int, tuple[int, int]] = {}
        self._traced = 0
        titles = "index", "offered", "accepted", "issued", "completed", "pc", "command"
        stream.write(f"# gemmini-sim log, version 1\n{_COLUMNS.format(*titles)}".encode())

    def keep_up(self) -> None:
        """Write finished commands before they take much memory or the timing model drops them."""
        if (
            len(self.commands) >= _BATCH
            or self._timing.state.logged - self._traced >= LOGGED_COMMANDS // 4
        ):
            self._write(max(len(self.commands) - _UNSETTLED, 0))

    def finish(self) -> None:
        self._write(len(self.commands))

    def _read_trace(self) -> None:
        """Note when each command's first part issued and its last completed."""
        import numpy as np

        self._traced, trace = self._timing.state.logged, self._timing.log()
        cut = int(trace["index"][0]) if len(trace) == LOGGED_COMMANDS else -1
        trace = trace[(trace["index"] >= self.commands[0][0]) & (trace["issued"] > 0)]
        indices, groups = np.unique(trace["index"], return_inverse=True)
        issued, ended = np.full(len(indices), 2**62), np.zeros(len(indices), np.int64)
        np.minimum.at(issued, groups, trace["issued"])
        np.maximum.at(ended, groups, trace["completed"])
        for index, first, last in np.column_stack((indices, issued, ended)).tolist():
            if index <= cut and index in self._spans:
                first, last = self._spans[index][0], max(last, self._spans[index][1])
            self._spans[index] = first, last

    def _write(self, count: int) -> None:
        if self.commands:
            self._read_trace()
        for index, pc, funct, rs1, rs2, offered, accepted in self.commands[:count]:
            span = (cycle or "-" for cycle in self._spans.pop(index, (0, 0)))
            text = disassemble(funct, rs1, rs2)
            self._stream.write(
                _COLUMNS.format(index, offered, accepted, *span, hex(pc), text).encode()
            )
        del self.commands[:count]
