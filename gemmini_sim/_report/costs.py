"""Area and energy: a table of costs, and what it makes of a configuration and a run's events."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from gemmini_sim._config import ACCUMULATOR_BYTES, ELEMENT_BYTES, Config, parse_versioned
from gemmini_sim._errors import GemminiError
from gemmini_sim._files import read_text
from gemmini_sim._frozen import Frozen
from gemmini_sim._native.sources import remembered
from gemmini_sim._timing.latencies import LINE_BYTES

DEFAULT_TABLE = Path(__file__).with_name("costs.toml")
EVENTS = (
    *("macs", "scratchpad_reads", "scratchpad_writes", "accumulator_reads", "accumulator_writes"),
    *("bus_beats", "l2_lines", "dram_lines", "host_instructions", "busy_cycles", "idle_cycles"),
)
_MOST_FILE_BYTES = 1 << 20
_LARGEST_FIGURE = 1e12
_TAG_BYTES = 4
_WAY_KIB = 4
_STOCK_L1_WAYS = 4
_ENTRIES = (
    *(
        f"{unit}_{kind}_entries"
        for unit in ("load", "execute", "store")
        for kind in ("station", "queue")
    ),
    "tlb_entries",
)
_COLUMNS = {
    "seconds_by_component": "{}_seconds",
    "energy_by_component": "{}_joules",
    "area_by_component": "{}_mm2",
    "events": "count_{}",
}


class Costs(Frozen):
    """The energy of each event and the area of each part. docs/costs.md has the formulas."""

    figures: Mapping[str, float]
    """By their names in the TOML file, such as "energy_pj.dram_byte"."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Costs:
        """Read a TOML file. A figure that it leaves out keeps its default."""
        defaults, text = default_costs().figures, read_text(Path(path), _MOST_FILE_BYTES)
        try:
            figures = _flat(parse_versioned(text))
            for name, value in figures.items():
                _check_figure(name, value, defaults)
        except GemminiError as error:
            raise GemminiError(f"{path}: {error}") from error
        return Costs({**defaults, **figures})


def _flat(tables: Mapping[str, Any]) -> dict[str, Any]:
    figures = {name: each for name, each in tables.items() if not isinstance(each, dict)}
    for table in (name for name in tables if name not in figures):
        figures |= {f"{table}.{name}": each for name, each in tables[table].items()}
    return figures


def _check_figure(name: str, value: object, known: Mapping[str, float]) -> None:
    if name not in known:
        import difflib

        close = "".join(
            f"did you mean {each}? " for each in difflib.get_close_matches(name, known, 1)
        )
        raise GemminiError(f"no cost is called {name!r}; {close}`gemmini-sim costs` prints them")
    least = 1 if name in ("process_nm", "sram.linear_kib") else 0
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and least <= value <= _LARGEST_FIGURE):  # type: ignore[operator]
        raise GemminiError(f"{name} must be a number from {least} to {_LARGEST_FIGURE:g}")


@cache
def default_costs() -> Costs:
    """Kept in the cache, since importing tomllib would slow a short binary's run."""

    def parse() -> tuple[list[Path], str]:
        figures = _flat(parse_versioned(DEFAULT_TABLE.read_text("utf-8")))
        return [DEFAULT_TABLE], " ".join(f"{name} {value}" for name, value in figures.items())

    words = remembered(str(DEFAULT_TABLE), parse).split()
    return Costs(dict(zip(words[::2], map(float, words[1::2]), strict=True)))


def checked_costs(costs: Costs | None) -> Costs:
    """A user's argument, or the default table for None."""
    if not isinstance(costs, Costs | None):
        raise GemminiError(f"costs is {costs!r}; it must be a Costs, such as Costs.load(FILE)")
    return costs or default_costs()


def area_of(config: Config, costs: Costs) -> dict[str, float]:
    """Each component's mm²."""

    def um2(name: str) -> float:
        return costs.figures[f"area_um2.{name}"]

    wire = 8 * um2("wire_bit")
    scratchpad_ports = config.scratchpad_banks * config.dim * ELEMENT_BYTES[config.element]
    accumulator_ports = config.accumulator_banks * config.dim * ACCUMULATOR_BYTES
    entries = sum(getattr(config, name) for name in _ENTRIES) + 2 * config.dma_requests_in_flight
    areas = {
        "array": config.dim**2 * um2(f"{config.element}_pe"),
        "scratchpad": config.scratchpad_kib * um2("scratchpad_kib") + scratchpad_ports * wire,
        "accumulator": config.accumulator_kib * um2("accumulator_kib") + accumulator_ports * wire,
        "controllers": um2("controllers") + entries * um2("entry"),
        "host": um2("host") + 2 * _WAY_KIB * (config.l1_ways - _STOCK_L1_WAYS) * um2("cache_kib"),
        "bus": 2 * (config.dma_bus_bytes + config.dram_bus_bytes) * wire,
        "l2": config.l2_kib * um2("cache_kib") + config.l2_mshrs * um2("entry"),
    }
    return {name: area / 1e6 for name, area in areas.items()}


def energy_of(config: Config, costs: Costs, events: Mapping[str, int]) -> dict[str, float]:
    """Each component's joules, apart from leakage."""
    figures, element_bytes = costs.figures, ELEMENT_BYTES[config.element]

    def pj(name: str) -> float:
        return figures[f"energy_pj.{name}"]

    def sram_byte(kib: float) -> float:
        linear = min(kib, figures["sram.linear_kib"])
        return (pj("sram_byte") + pj("sram_byte_per_kib") * linear) * math.sqrt(kib / linear)

    def elements(memory: str) -> int:
        return (events[f"{memory}_reads"] + events[f"{memory}_writes"]) * config.dim

    bank_kib = config.scratchpad_kib / config.scratchpad_banks
    # Each column of the accumulator is an SRAM of its own.
    column_kib = config.accumulator_kib / config.accumulator_banks / config.dim
    bus_bytes = events["bus_beats"] * config.dma_bus_bytes
    dram_bytes = events["dram_lines"] * LINE_BYTES
    tag_bytes = events["l2_lines"] * config.l2_ways * _TAG_BYTES
    tags = tag_bytes * sram_byte(config.l2_kib * _TAG_BYTES / LINE_BYTES)
    idle_pes = (events["idle_cycles"] + events["busy_cycles"]) * config.dim**2 - events["macs"]
    energies = {
        "array": events["macs"] * pj(f"{config.element}_mac"),
        "scratchpad": elements("scratchpad") * element_bytes * sram_byte(bank_kib),
        "accumulator": elements("accumulator") * ACCUMULATOR_BYTES * sram_byte(column_kib),
        "host": events["host_instructions"] * pj("host_instruction"),
        "bus": bus_bytes * pj("bus_byte"),
        "l2": (bus_bytes + dram_bytes) * sram_byte(config.l2_kib) + tags,
        "dram": dram_bytes * pj("dram_byte"),
        "idle": max(idle_pes, 0) * element_bytes * pj("idle_pe_byte"),
    }
    return {name: energy / 1e12 for name, energy in energies.items()}


def _leakage_mw(config: Config, costs: Costs, areas: Mapping[str, float]) -> float:
    kib = config.scratchpad_kib + config.accumulator_kib + config.l2_kib
    logic = sum(areas[name] for name in ("array", "controllers", "host", "bus"))
    return (
        kib * costs.figures["leakage_mw.sram_kib"] + logic * costs.figures["leakage_mw.logic_mm2"]
    )


def cost_fields(
    config: Config, costs: Costs, cycles: int, busy: Mapping[str, int], events: Mapping[str, int]
) -> dict[str, Any]:
    """The figures that a report, a layer and a sweep's row share. `busy` is by unit."""
    hertz, areas = config.clock_mhz * 1e6, area_of(config, costs)
    seconds = cycles / hertz
    energies = energy_of(config, costs, events)
    energies["leakage"] = _leakage_mw(config, costs, areas) / 1e3 * seconds
    return {
        "seconds": seconds,
        "energy_joules": math.fsum(energies.values()),
        "area_mm2": math.fsum(areas.values()),
        "seconds_by_component": {unit: count / hertz for unit, count in busy.items()},
        "energy_by_component": energies,
        "area_by_component": areas,
        "events": dict(events),
    }


def columns_of(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row for a CSV file, with a column for each component and for each event."""
    columns: dict[str, Any] = {}
    for name, value in row.items():
        parts = value.items() if name in _COLUMNS else [("", value)]
        columns |= {_COLUMNS.get(name, name).format(part): each for part, each in parts}
    return columns


def nested(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `columns_of`."""
    row: dict[str, Any] = {}
    for column, value in columns.items():
        for name, pattern in _COLUMNS.items():
            found = re.fullmatch(pattern.format("(.+)"), column)
            if found and column not in ("energy_joules", "area_mm2"):
                row.setdefault(name, {})[found[1]] = value
                break
        else:
            row[column] = value
    return row
