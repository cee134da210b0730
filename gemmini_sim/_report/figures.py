"""A report's figures, and the table that shows them."""

from collections.abc import Mapping

from gemmini_sim._frozen import Frozen
from gemmini_sim._hazards import Hazard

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


def size_text(count: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >> power:
            return f"{count / (1 << power):,.1f} {unit}"
    return f"{count} B"


def _traffic(traffic: Mapping[str, int]) -> str:
    requests = max(traffic["l2_hits"] + traffic["l2_misses"], 1)
    return (
        f"{size_text(traffic['loaded_bytes'])} in, {size_text(traffic['stored_bytes'])} out; "
        f"{traffic['l2_hits'] / requests:.0%} L2 hits; "
        f"DRAM {size_text(traffic['dram_read_bytes'])} read, "
        f"{size_text(traffic['dram_written_bytes'])} written"
    )
