"""The commands and host accesses of a run so far, for a recording."""

import numpy as np
from numpy.typing import NDArray

from gemmini_sim._config import Config
from gemmini_sim._isa.encoding import Command
from gemmini_sim._isa.rules import MAX_GAP
from gemmini_sim._native import dtype_of
from gemmini_sim._recording import Recording, Run, runs_in
from gemmini_sim._region import Region


class Tape:
    def __init__(self) -> None:
        self._commands = [np.zeros((0, 5), np.int64)]
        self._accepted = [np.zeros(0, np.int64)]
        self._stores: list[Run] = []
        self._loads: list[Run] = []
        self.host_cycles = 0
        """Cycles in host functions since the last command. The next one's gap gains them."""

    def add(self, commands: NDArray[np.int64], accepted: NDArray[np.int64]) -> None:
        self._commands.append(commands.copy())
        self._accepted.append(accepted.copy())
        if self.host_cycles and len(commands):
            first = self._commands[-1].reshape(-1).view(dtype_of(Command))[0]
            first["gap"], self.host_cycles = min(first["gap"] + self.host_cycles, MAX_GAP), 0

    def place(self, region: Region, data: NDArray[np.uint8]) -> None:
        self._stores.append(Run(0, region, data.copy()))

    def load(self, at: int, region: Region) -> None:
        self._loads += runs_in(at, region)

    def store(self, at: int, region: Region, data: NDArray[np.uint8]) -> None:
        self._stores += runs_in(at, region, data)

    def recording(self, config: Config, *, is_timed: bool) -> Recording:
        accepted = np.concatenate(self._accepted) if is_timed else None
        commands = np.concatenate(self._commands)
        return Recording(commands, self._stores, self._loads, [], accepted, config)
