"""The parts of a `Config` that give commands their meaning, as compiled code sees them."""

from enum import IntEnum

from gemmini_sim._config import ACCUMULATOR_BYTES, ELEMENT_BYTES, Config
from gemmini_sim._native import Record, fields_of, new


class Element(IntEnum):
    INT8 = 0
    FP32 = 1
    BF16 = 2
    FP16 = 3


class Dataflow(IntEnum):
    BOTH = 0
    WS = 1
    OS = 2


class NativeConfig(Record):
    dim: int
    dim_bits: int
    """log2 of dim, for shifts: one division by a variable costs more than simulating a command."""
    scratchpad_rows: int
    accumulator_rows: int
    accumulator_bank_bits: int
    garbage: int
    """The bits of a local address that are all set in GARBAGE."""
    element: int
    element_bytes: int
    accumulator_bytes: int
    dma_max_bytes: int
    dataflow: int
    is_master: bool
    loses_stored_rows: bool
    """Whether a scratchpad row reaches the write DMA before its description, and is dropped."""

    has_normalizations: bool
    has_full_width_reads: bool
    has_scratchpad_results: bool
    has_d_operand: bool
    has_training_convs: bool
    has_load_scale: bool
    has_store_scale: bool
    has_first_layer_optimizations: bool
    has_max_pool: bool
    has_nonlinear_activations: bool


def native_config(config: Config) -> NativeConfig:
    native = new(NativeConfig)
    native.dim = config.dim
    native.dim_bits = config.dim.bit_length() - 1
    native.scratchpad_rows = config.scratchpad_rows
    native.accumulator_rows = config.accumulator_rows
    native.accumulator_bank_bits = config.accumulator_bank_rows.bit_length() - 1
    # The top three bits, every bit of a row number, and the one bit above those.
    native.garbage = 0xE000_0000 | (2 * max(config.scratchpad_rows, config.accumulator_rows) - 1)
    native.element = Element[config.element.upper()]
    native.element_bytes = ELEMENT_BYTES[config.element]
    native.accumulator_bytes = ACCUMULATOR_BYTES
    native.dma_max_bytes = config.dma_max_bytes
    native.dataflow = Dataflow[config.dataflow.upper()]
    native.is_master = config.hardware_version == "master"
    native.loses_stored_rows = not native.is_master and config.scratchpad_read_delay == 1
    for name in fields_of(NativeConfig):
        if name.startswith("has_"):
            setattr(native, name, getattr(config, name))
    return native
