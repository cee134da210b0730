"""A configuration of Gemmini: its parameters, the presets, TOML, `gemmini_params.h` and Chisel."""

from gemmini_sim._config.depths import depths_of
from gemmini_sim._config.measured import extrapolated_parameters
from gemmini_sim._config.parameters import (
    ACCUMULATOR_BYTES,
    ELEMENT_BYTES,
    PARAMETERS,
    Config,
    check_names,
    form_of,
    format_config,
    parse_toml,
)
from gemmini_sim._config.toml import parse_versioned

__all__ = [
    "ACCUMULATOR_BYTES",
    "ELEMENT_BYTES",
    "PARAMETERS",
    "Config",
    "check_names",
    "depths_of",
    "extrapolated_parameters",
    "form_of",
    "format_config",
    "parse_toml",
    "parse_versioned",
]
