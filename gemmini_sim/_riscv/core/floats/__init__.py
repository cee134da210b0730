"""The F, D and Zfh extensions, except for loads, stores and CSRs. Bit-exact, flags included."""

from typing import TYPE_CHECKING

from gemmini_sim._lazy import lazy_names
from gemmini_sim._native import entries_in
from gemmini_sim._riscv.core.floats.unit import FloatUnit

if TYPE_CHECKING:
    from gemmini_sim._riscv.core.floats.instructions import Effect, execute
else:
    (execute,) = entries_in(f"{__name__}.instructions", "execute")
    __getattr__, __dir__ = lazy_names(__name__, {f"{__name__}.instructions": "Effect"})

__all__ = ["Effect", "FloatUnit", "execute"]
