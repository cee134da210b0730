"""A cycle-approximate simulator of the Gemmini accelerator."""

from typing import TYPE_CHECKING

from gemmini_sim._errors import CommandError, ConfigWarning, GemminiError
from gemmini_sim._lazy import lazy_names

if TYPE_CHECKING:
    from gemmini_sim._buffer import Buffer
    from gemmini_sim._config import Config
    from gemmini_sim._hazards import Hazard, HazardError
    from gemmini_sim._host.replay import Replay, replay
    from gemmini_sim._machine import Machine
    from gemmini_sim._program import Program
    from gemmini_sim._report import Costs, Report
    from gemmini_sim._riscv.execution import Execution, run_elf
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "gemmini_sim._buffer": "Buffer",
            "gemmini_sim._config": "Config",
            "gemmini_sim._hazards": "Hazard HazardError",
            "gemmini_sim._host.replay": "Replay replay",
            "gemmini_sim._machine": "Machine",
            "gemmini_sim._program": "Program",
            "gemmini_sim._report": "Costs Report",
            "gemmini_sim._riscv.execution": "Execution run_elf",
        },
    )
del TYPE_CHECKING, lazy_names

__all__ = [
    "Buffer",
    "CommandError",
    "Config",
    "ConfigWarning",
    "Costs",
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
