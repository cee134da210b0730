"""The report of a run with no timing model."""

from dataclasses import dataclass
from typing import Any

from gemmini_sim._config import Config
from gemmini_sim._hazards import Hazard

Timing: Any = None


@dataclass(frozen=True)
class Report:
    commands: int
    fences: int
    hazards: list[Hazard]
    sim_seconds: float


def make_report(_config: Config, _summary: None, **counts: Any) -> Report:
    return Report(**counts)
