"""The depths of the array's pipelines, which follow from several parameters."""

from typing import NamedTuple

from gemmini_sim._config.parameters import Config

_LEAST_COMPUTES_IN_FLIGHT = 5


class Depths(NamedTuple):
    scratchpad_read: int
    """The cycles from a read's request to its row."""
    crossing: int
    """The cycles from a row's entering the array's input buffer to its realigned result."""
    array_tags: int
    """Computes whose results the array can be waiting for."""


def depths_of(config: Config) -> Depths:
    # On master the stages behind the SRAM are a queue, which an unhindered row passes in one cycle.
    stages = 1 if config.hardware_version == "master" else config.scratchpad_read_delay
    tiles = config.dim // config.tile_rows + config.dim // config.tile_columns - 1
    per_tile, side = config.tile_latency + 1, min(config.tile_rows, config.tile_columns)
    computes = -(-_LEAST_COMPUTES_IN_FLIGHT * max(per_tile, side) // side)
    return Depths(1 + stages, 1 + tiles * per_tile + config.mesh_output_delay, computes + 1)
