"""The F, D and Zfh extensions, except for loads, stores and CSRs. Bit-exact, flags included."""

from gemmini_sim._riscv.core.floats.instructions import Effect, execute
from gemmini_sim._riscv.core.floats.unit import FloatUnit

__all__ = ["Effect", "FloatUnit", "execute"]
