"""Upstream's configurations, as their differences from the default one."""

from typing import Any

FLOAT_PIPELINES: dict[str, Any] = {
    "hardware_version": "master",
    "tile_latency": 2,
    "mesh_output_delay": 0,
    "scratchpad_read_delay": 1,
    "load_scale_units": 0,
    "store_scale_latency": 4,
}
"""v0.7.2 cannot generate its own float configurations."""
_FLOAT = FLOAT_PIPELINES | {
    "dim": 4,
    "element": "fp32",
    "accumulator_banks": 1,
    "accumulator_bank_rows": 4096,
    "has_training_convs": False,
}
_HALF = _FLOAT | {"dataflow": "ws", "scratchpad_bank_rows": 8192}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "chipyard": {"hardware_version": "master", "l1_ways": 8, "dram_latency": 22},
    "lean": {
        "dataflow": "ws",
        "dma_requests_in_flight": 64,
        "has_full_width_reads": False,
        "has_scratchpad_results": False,
        "has_d_operand": False,
    },
    "fp32": _FLOAT,
    "bf16": _HALF | {"element": "bf16"},
    "fp16": _HALF | {"element": "fp16"},
}
