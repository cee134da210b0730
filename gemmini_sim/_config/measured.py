"""The values of each parameter at which cycles were compared with the RTL's."""

from typing import Any

from gemmini_sim._config.parameters import Config

UNTIMED = frozenset(
    {
        "array_output_bits",
        "clock_mhz",
        "custom_opcode",
        "has_d_operand",
        "has_full_width_reads",
        "has_max_pool",
        "has_nonlinear_activations",
        "has_scratchpad_results",
        "has_training_convs",
        "hardware_version",
        "element",
    }
)
"""The parameters that change no cycle, or of which every value was measured."""
MEASURED: dict[str, tuple[Any, Any]] = {
    "dim": (4, 32),
    "dataflow": ("both", "ws"),
    "tile_rows": (1, 4),
    "tile_columns": (1, 4),
    "tile_latency": (0, 2),
    "mesh_output_delay": (0, 2),
    "scratchpad_read_delay": (1, 4),
    "load_scale_units": (0, 4),
    "store_scale_latency": (4, 8),
    "has_normalizations": (False, True),
    "scratchpad_bank_rows": (1024, 16384),
    "accumulator_banks": (1, 2),
    "accumulator_bank_rows": (256, 4096),
    "accumulator_single_ported": (False, True),
    "dma_bus_bytes": (8, 64),
    "dma_requests_in_flight": (8, 16),
    "l1_ways": (4, 8),
    "l2_sets": (128, 1024),
    "l2_ways": (4, 8),
    "l2_mshrs": (3, 40),
    "dram_latency": (8, 100),
}
"""The least and greatest of a number, or the two values of a choice. Others stay at the default."""


def extrapolated_parameters(config: Config) -> list[str]:
    """The parameters whose values are outside those of every measured configuration."""

    def was_measured(name: str, value: Any) -> bool:
        ends = MEASURED.get(name, (getattr(Config, name),) * 2)
        return value in ends if isinstance(value, str) else ends[0] <= value <= ends[1]

    timed = ((name, value) for name, value in vars(config).items() if name not in UNTIMED)
    return [name for name, value in timed if not was_measured(name, value)]
