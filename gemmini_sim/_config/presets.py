"""Upstream's configurations, as of Gemmini v0.7.2, and the builds that were measured."""

from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError

_FLOAT = Config(
    dim=4,
    element="fp32",
    accumulator_banks=1,
    accumulator_bank_rows=4096,
    has_training_convs=False,
)
PRESETS = {
    "default": Config(),
    "lean": Config(
        dataflow="ws",
        dma_requests_in_flight=64,
        has_full_width_reads=False,
        has_scratchpad_results=False,
        has_d_operand=False,
    ),
    "fp32": _FLOAT,
    "bf16": _FLOAT.replace(element="bf16", scratchpad_bank_rows=8192),
}
MEASURED_DRAM_LATENCIES = range(8, 101)


def preset(name: object) -> Config:
    if not isinstance(name, str) or name not in PRESETS:
        raise GemminiError(f"no preset is called {name!r}; the presets are {', '.join(PRESETS)}")
    return PRESETS[name]


def was_measured(config: Config) -> bool:
    """Whether the timing model has been compared with the RTL of this build."""
    return config.dram_latency in MEASURED_DRAM_LATENCIES and config == Config(
        dram_latency=config.dram_latency, custom_opcode=config.custom_opcode
    )
