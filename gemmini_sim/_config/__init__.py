"""A configuration of Gemmini: its parameters, the presets, TOML and `gemmini_params.h`."""

from gemmini_sim._config.parameters import (
    ACCUMULATOR_BYTES,
    ELEMENT_BYTES,
    Config,
    format_toml,
    parse_toml,
    was_measured,
)

__all__ = [
    "ACCUMULATOR_BYTES",
    "ELEMENT_BYTES",
    "Config",
    "format_toml",
    "parse_toml",
    "was_measured",
]
