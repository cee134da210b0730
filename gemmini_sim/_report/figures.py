"""A report's figures, and the table that shows them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from gemmini_sim._frozen import Frozen
from gemmini_sim._hazards import Hazard
from gemmini_sim._report.units import scaled_text, size_text

if TYPE_CHECKING:
    from gemmini_sim._report.profile import Profile

ESTIMATES = "for comparing configurations, never checked against silicon"
ACTIVITIES = {
    "busy": "busy",
    "load": "waiting for loads",
    "execute": "waiting for the array",
    "store": "waiting for stores",
    "host": "waiting for the host",
    "bank_conflict": "bank conflicts",
    "weights": "loading weights",
    "pipeline": "filling and draining",
    "queue_full": "queue full",
    "fence": "in fences",
    "done": "done",
}


class Figures(Frozen, kw_only=True):
    """The fields of a `Report`."""

    cycles: int | None
    host_function_cycles: int | None = None
    extrapolated: bool | None
    extrapolated_parameters: tuple[str, ...] = ()
    macs: int | None
    utilization: float | None
    units: Mapping[str, Mapping[str, int]]
    traffic: Mapping[str, int]
    verdict: str
    commands: int
    fences: int
    hazards: list[Hazard]
    sim_seconds: float
    seconds: float | None
    energy_joules: float | None
    area_mm2: float
    seconds_by_component: Mapping[str, float]
    energy_by_component: Mapping[str, float]
    area_by_component: Mapping[str, float]
    events: Mapping[str, int]
    process_nm: float
    profile: Profile | None = None


def table_rows(report: Figures) -> list[tuple[str, str]]:
    """Each line of a report's table: a label and its text."""
    rows = []
    if (cycles := report.cycles) is not None:
        caveat = (
            f" (extrapolated: never measured at this {', '.join(report.extrapolated_parameters)})"
        )
        rows.append(("cycles", f"{cycles:,}{caveat if report.extrapolated else ''}"))
        if cycles and (on_host := report.host_function_cycles):
            rows.append(("host work", f"{on_host:,} cycles ({on_host / cycles:.1%}), by estimate"))
        rows += [
            ("utilisation", f"{report.utilization:.1%} ({report.macs:,} MACs)"),
            *((unit, _shares(spent, cycles)) for unit, spent in report.units.items()),
            ("moved", _traffic(report.traffic)),
            ("time", scaled_text(report.seconds or 0, "s")),
            ("energy", _parts(report.energy_by_component, lambda total: scaled_text(total, "J"))),
            ("area", _parts(report.area_by_component, "{:.2f} mm2".format)),
            ("", f"energy and area are estimates at {report.process_nm:g} nm, {ESTIMATES}"),
        ]
    return [
        *rows,
        ("stream", f"{_count(report.commands, 'command')}, {_count(report.fences, 'fence')}"),
        ("simulated in", f"{report.sim_seconds:.3f} s"),
        ("verdict", report.verdict),
        ("findings", str(len(report.hazards) or "none")),
    ]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _shares(spent: Mapping[str, int], cycles: int) -> str:
    stalls = sorted((name for name in spent if name not in ("busy", "done")), key=spent.__getitem__)
    shown = ["busy", *(name for name in reversed(stalls) if spent[name] * 2000 > cycles)]
    return ", ".join(f"{spent[name] / max(cycles, 1):.1%} {ACTIVITIES[name]}" for name in shown)


def _parts(parts: Mapping[str, float], write: Callable[[float], str]) -> str:
    total = sum(parts.values())
    large = (name for name in parts if parts[name] * 200 > total)
    names = sorted(large, key=parts.__getitem__, reverse=True)
    shares = ", ".join(f"{parts[name] / total:.0%} {name}" for name in names)
    return write(total) + (shares and f": {shares}")


def _traffic(traffic: Mapping[str, int]) -> str:
    requests = max(traffic["l2_hits"] + traffic["l2_misses"], 1)
    return (
        f"{size_text(traffic['loaded_bytes'])} in, {size_text(traffic['stored_bytes'])} out; "
        f"{traffic['l2_hits'] / requests:.0%} L2 hits; "
        f"DRAM {size_text(traffic['dram_read_bytes'])} read, "
        f"{size_text(traffic['dram_written_bytes'])} written"
    )
