"""The parts of a `Config` that give commands their meaning, as compiled code sees them."""

from gemmini_sim._config import Config
from gemmini_sim._native import Record, new


class Build(Record):
    dim: int
    dim_bits: int
    """log2 of dim: a division by a value that is not a constant costs more than a command."""
    scratchpad_rows: int
    accumulator_rows: int
    element_bytes: int
    accumulator_bytes: int
    dma_max_bytes: int


def build_of(config: Config) -> Build:
    build = new(Build)
    build.dim = config.dim
    build.dim_bits = config.dim.bit_length() - 1
    build.scratchpad_rows = config.scratchpad_rows
    build.accumulator_rows = config.accumulator_rows
    build.element_bytes = 1
    build.accumulator_bytes = 4
    build.dma_max_bytes = config.dma_max_bytes
    return build
