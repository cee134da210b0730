"""The widths and depths that follow from a configuration."""

from gemmini_sim._config import Config, depths_of
from gemmini_sim._timing import latencies
from gemmini_sim._timing.latencies import LINE_BYTES
from gemmini_sim._timing.state import LoadPath, Sizes


def log2(value: int) -> int:
    return max(value, 1).bit_length() - 1


def _set_load_path(path: LoadPath, config: Config, scales: bool, repeats: bool) -> None:
    """An input register, the scaler and the pixel repeater. Master has a queue ahead of them."""
    path.stages = path.depth = 1 + repeats
    if scales and config.load_scale_units != 0:
        path.pace = max(config.dim // config.load_scale_units, 1)
        path.stages += 1
        path.depth += latencies.LOAD_SCALE_SLOTS
    elif scales:
        path.stages += config.load_scale_latency
        path.depth += config.load_scale_latency
    if config.hardware_version == "master":
        path.stages += 1
        path.depth += latencies.SCALER_QUEUE_DEPTH


def set_sizes(sizes: Sizes, config: Config) -> None:
    sizes.dim = config.dim
    sizes.scratchpad_read, sizes.crossing, sizes.array_tags = depths_of(config)
    sizes.queue_depth = config.scratchpad_read_delay + 1
    sizes.scratchpad_bank_bits = log2(config.scratchpad_bank_rows)
    sizes.accumulator_bank_bits = log2(config.accumulator_bank_rows)

    scales, repeats = config.has_load_scale, config.has_first_layer_optimizations
    _set_load_path(sizes.narrow_loads, config, scales, repeats)
    _set_load_path(sizes.wide_loads, config, scales and config.element != "int8", repeats=False)
    sizes.load_scale_latency = config.load_scale_latency
    path = sizes.narrow_loads
    waiting = (path.depth + latencies.RESPONSE_BUFFER_BEATS) * max(path.pace, 1)
    sizes.load_lead = latencies.L2_TO_DMA + path.stages + config.load_scale_latency + waiting
    sizes.repeater_stages = int(repeats)
    sizes.store_scale_latency = config.store_scale_latency if config.has_store_scale else 1
    sizes.has_normalizer = config.has_normalizations
    sizes.is_master = config.hardware_version == "master"

    sizes.tlb_groups = config.tlb_entries // latencies.TLB_SECTORS
    sizes.beat_bits = log2(config.dma_bus_bytes)
    sizes.largest_request = min(config.dma_max_bytes, LINE_BYTES)
    sizes.set_mask = config.l2_sets - 1
    sizes.way_bits = log2(config.l2_ways)
    # L2's generator derives both its MSHRs and its queues from the cycles that it is to cover.
    mshrs, line_beats = config.l2_mshrs + latencies.RESERVED_MSHRS, LINE_BYTES >> sizes.beat_bits
    sizes.secondary_requests = max(mshrs, config.l2_mshrs * line_beats - mshrs)
    sizes.put_beats = max(config.l2_mshrs, 2) * line_beats
    sizes.dram_latency = config.dram_latency
    sizes.refill_cycles = LINE_BYTES // config.dram_bus_bytes
    sizes.refill_beat_bits = log2(config.dma_bus_bytes // config.dram_bus_bytes)
