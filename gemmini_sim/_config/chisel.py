"""A configuration as a Scala file for Chipyard, which changes one of upstream's own."""

from collections.abc import Iterator, Mapping
from typing import Any

from gemmini_sim._errors import GemminiError

_BASES = {"int8": "GemminiConfigs.defaultConfig"} | {
    name: f"GemminiFPConfigs.{name.upper()}DefaultConfig" for name in ("fp32", "bf16", "fp16")
}
_RENAMED = {
    "tile_rows": "tileRows",
    "tile_columns": "tileColumns",
    "tile_latency": "tile_latency",
    "mesh_output_delay": "mesh_output_delay",
    "scratchpad_read_delay": "spad_read_delay",
    "scratchpad_banks": "sp_banks",
    "accumulator_banks": "acc_banks",
    "accumulator_single_ported": "acc_singleported",
    "accumulator_sub_banks": "acc_sub_banks",
    "load_station_entries": "reservation_station_entries_ld",
    "execute_station_entries": "reservation_station_entries_ex",
    "store_station_entries": "reservation_station_entries_st",
    "load_queue_entries": "ld_queue_length",
    "execute_queue_entries": "ex_queue_length",
    "store_queue_entries": "st_queue_length",
    "dma_max_bytes": "dma_maxbytes",
    "dma_requests_in_flight": "max_in_flight_mem_reqs",
    "tlb_entries": "tlb_size",
    "has_full_width_reads": "acc_read_full_width",
    "has_scratchpad_results": "ex_write_to_spad",
    "has_normalizations": "has_normalizations",
    "has_training_convs": "has_training_convs",
    "has_first_layer_optimizations": "has_first_layer_optimizations",
    "has_max_pool": "has_max_pool",
    "has_nonlinear_activations": "has_nonlinear_activations",
}
_LEAST_MSHRS = 2
_LINE_BYTES = 64


def _matrices(settings: Mapping[str, Any], memory: str) -> int:
    return int(settings[f"{memory}_banks"] * settings[f"{memory}_bank_rows"] // settings["dim"])


def _l2_kib(settings: Mapping[str, Any]) -> int:
    return int(settings["l2_sets"] * settings["l2_ways"] * _LINE_BYTES // 1024)


def _check(settings: Mapping[str, Any]) -> None:
    refusals = {
        "needs two more matrices of scratchpad than of accumulator": (
            _matrices(settings, "scratchpad") < _matrices(settings, "accumulator") + 2
        ),
        "makes float arrays only with hardware_version master": (
            settings["element"] != "int8" and settings["hardware_version"] != "master"
        ),
        f"makes no L2 below 1 KiB, or with l2_mshrs below {_LEAST_MSHRS}": (
            _l2_kib(settings) == 0 or settings["l2_mshrs"] < _LEAST_MSHRS
        ),
    }
    for reason in (each for each, applies in refusals.items() if applies):
        raise GemminiError(f"this configuration has no Chisel form: upstream's generator {reason}")


def _array(settings: Mapping[str, Any]) -> Iterator[str]:
    yield f"opcodes = OpcodeSet.custom{settings['custom_opcode']}"
    yield f"dataflow = Dataflow.{settings['dataflow'].upper()}"
    if settings["element"] == "int8":
        yield f"spatialArrayOutputType = SInt({settings['array_output_bits']}.W)"
    yield f"meshRows = {settings['dim'] // settings['tile_rows']}"
    yield f"meshColumns = {settings['dim'] // settings['tile_columns']}"
    yield f"sp_capacity = CapacityInMatrices({_matrices(settings, 'scratchpad')})"
    yield f"acc_capacity = CapacityInMatrices({_matrices(settings, 'accumulator')})"
    yield f"dma_buswidth = {8 * settings['dma_bus_bytes']}"
    yield f"hardcode_d_to_garbage_addr = {str(not settings['has_d_operand']).lower()}"
    yield from (f"{theirs} = {str(settings[ours]).lower()}" for ours, theirs in _RENAMED.items())
    load = (
        f"latency = {settings['load_scale_latency']}, "
        f"num_scale_units = {settings['load_scale_units'] or -1}"
    )
    for name, feature, changes in (
        ("mvin_scale_args", "has_load_scale", load),
        ("mvin_scale_acc_args", "has_load_scale", load),
        ("acc_scale_args", "has_store_scale", f"latency = {settings['store_scale_latency']}"),
    ):
        yield f"{name} = " + (f"base.{name}.map(_.copy({changes}))" * settings[feature] or "None")


def _system(settings: Mapping[str, Any]) -> Iterator[str]:
    is_master = settings["hardware_version"] == "master"
    core = f"freechips.rocketchip.{'rocket' if is_master else 'subsystem'}"
    bus = settings["dma_bus_bytes"]
    yield "gemmini.DefaultGemminiConfig(GemminiSimArray.config)"
    yield from (f"{core}.WithL1{cache}CacheWays({settings['l1_ways']})" for cache in "ID")
    yield f"{core}.WithN{'Huge' if is_master else 'Big'}Cores(1)"
    # L2 gets an MSHR for each line that the bus can carry in `outerLatencyCycles`.
    yield (
        f"freechips.rocketchip.subsystem.WithInclusiveCache(nWays = {settings['l2_ways']}, "
        f"capacityKB = {_l2_kib(settings)}, "
        f"outerLatencyCycles = {settings['l2_mshrs'] * _LINE_BYTES // bus})"
    )
    yield f"freechips.rocketchip.subsystem.WithEdgeDataBits({8 * settings['dram_bus_bytes']})"
    yield f"chipyard.config.WithSystemBusWidth({8 * bus})"
    yield "chipyard.config.AbstractConfig"


def format_chisel(settings: Mapping[str, Any]) -> str:
    _check(settings)
    array = "".join(f"    {line},\n" for line in _array(settings))
    system = " ++\n".join(f"  new {line}" for line in _system(settings))
    return f"""\
// Written by gemmini-sim, for Gemmini {settings["hardware_version"]}. Put it in Chipyard's
// generators/chipyard/src/main/scala/config, and make with CONFIG=GemminiSimRocketConfig.
// It assumes a clock of {settings["clock_mhz"]} MHz and a DRAM latency of \
{settings["dram_latency"]} cycles, which it cannot set.
package chipyard

import chisel3._
import freechips.rocketchip.tile.OpcodeSet
import gemmini.{{CapacityInMatrices, Dataflow, Float}}
import org.chipsalliance.cde.config.Config

object GemminiSimArray {{
  private val base = gemmini.{_BASES[settings["element"]]}
  val config = base.copy[{"SInt" if settings["element"] == "int8" else "Float"}, Float, Float](
{array}  )
}}

class GemminiSimRocketConfig extends Config(
{system})
"""
