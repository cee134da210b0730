"""The passes on the loop IR, one in each file. `_driver` and `accelerator` give their order."""

from collections.abc import Callable
from dataclasses import dataclass

from gemmini_compiler._ir.statements import Module
from gemmini_sim import Config


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Module, Config], Module]
