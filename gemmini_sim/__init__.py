"""A cycle-approximate simulator of the Gemmini accelerator."""

from gemmini_sim._buffer import Buffer
from gemmini_sim._config import Config
from gemmini_sim._errors import CommandError, ConfigWarning, GemminiError
from gemmini_sim._hazards import Hazard, HazardError
from gemmini_sim._host.replay import Replay, replay
from gemmini_sim._machine import Machine
from gemmini_sim._program import Program
from gemmini_sim._report import Report
from gemmini_sim._riscv.execution import Execution, run_elf

__all__ = [
    "Buffer",
    "CommandError",
    "Config",
    "ConfigWarning",
    "Execution",
    "GemminiError",
    "Hazard",
    "HazardError",
    "Machine",
    "Program",
    "Replay",
    "Report",
    "replay",
    "run_elf",
]
