"""A configuration of Gemmini: its parameters, the presets, TOML and `gemmini_params.h`."""

from gemmini_sim._config.depths import depths_of
from gemmini_sim._config.measured import extrapolated_parameters
from gemmini_sim._config.parameters import (
    ACCUMULATOR_BYTES,
    ELEMENT_BYTES,
    Config,
    format_toml,
    parse_toml,
)

__all__ = [
    "ACCUMULATOR_BYTES",
    "ELEMENT_BYTES",
    "Config",
    "depths_of",
    "extrapolated_parameters",
    "format_toml",
    "parse_toml",
]
