"""Upstream's configurations as of Gemmini v0.7.2, as their differences from the default one."""

from typing import Any

_FLOAT = {
    "dim": 4,
    "element": "fp32",
    "accumulator_banks": 1,
    "accumulator_bank_rows": 4096,
    "has_training_convs": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "lean": {
        "dataflow": "ws",
        "dma_requests_in_flight": 64,
        "has_full_width_reads": False,
        "has_scratchpad_results": False,
        "has_d_operand": False,
    },
    "fp32": _FLOAT,
    "bf16": _FLOAT | {"element": "bf16", "scratchpad_bank_rows": 8192},
}
