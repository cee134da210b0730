"""What a run cost, what it found, and what bounds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from gemmini_sim._config import Config
from gemmini_sim._config.presets import was_measured
from gemmini_sim._hazards import Hazard
from gemmini_sim._timing import Summary

_SATURATED = 0.8
"""The share of the run above which a resource is what bounds it."""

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
_BOUNDS = {
    "load": "load-bound: the array waits for loads",
    "store": "store-bound: the array waits for stores",
    "host": "host-bound: the array waits for commands",
    "bank_conflict": "bank-bound: the array waits for a scratchpad bank",
    "weights": "weight-bound: the array loads weights with no rows to multiply",
    "pipeline": "latency-bound: the array fills and drains",
}


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that a machine has run so far. Without timing, what it measures is None or empty.

    docs/reports.md defines each figure.
    """

    cycles: int | None
    host_function_cycles: int | None = None
    extrapolated: bool | None
    macs: int | None
    utilization: float | None
    units: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    traffic: Mapping[str, int] = field(default_factory=dict)
    verdict: str
    commands: int
    fences: int
    hazards: list[Hazard]
    sim_seconds: float

    def to_dict(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        return {figure.name: getattr(self, figure.name) for figure in fields(self)} | {
            "units": {unit: dict(spent) for unit, spent in self.units.items()},
            "traffic": dict(self.traffic),
            "hazards": [hazard.to_dict() for hazard in self.hazards],
        }

    def _host_work(self) -> list[tuple[str, str]]:
        if not (self.cycles and (spent := self.host_function_cycles)):
            return []
        return [("host work", f"{spent:,} cycles ({spent / self.cycles:.1%}), by estimate")]

    def _rows(self) -> list[tuple[str, str]]:
        """Each line of the table: a label and its text."""
        rows = []
        if self.cycles is not None:
            caveat = " (extrapolated: this build was never measured)" if self.extrapolated else ""
            rows += [
                ("cycles", f"{self.cycles:,}{caveat}"),
                *self._host_work(),
                ("utilisation", f"{self.utilization:.1%} ({self.macs:,} MACs)"),
                *((unit, _shares(spent, self.cycles)) for unit, spent in self.units.items()),
                ("moved", _traffic(self.traffic)),
            ]
        return [
            *rows,
            ("stream", f"{_count(self.commands, 'command')}, {_count(self.fences, 'fence')}"),
            ("simulated in", f"{self.sim_seconds:.3f} s"),
            ("verdict", self.verdict),
            ("findings", str(len(self.hazards) or "none")),
        ]

    def _repr_html_(self) -> str:
        from gemmini_sim._trace.panels import notebook_card

        return notebook_card(self)

    def text(self, *, verbose: bool = False) -> str:
        """What `str` gives. A warning within one hardware loop takes a line, unless `verbose`."""
        table = "\n".join(f"{label:<14}{text}" for label, text in self._rows())
        hazards = [replace(each, _brief=False) if verbose else each for each in self.hazards]
        lines = "\n".join(str(each) for each in hazards if each._brief)
        full = (str(each) for each in hazards if not each._brief)
        return "\n\n".join(filter(None, [table, *full, lines]))

    def __str__(self) -> str:
        return self.text()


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


def _verdict(config: Config, summary: Summary, utilization: float) -> str:
    cycles, array = summary.cycles, summary.units["execute"]
    if cycles == 0:
        return "nothing has run"
    if array["busy"] >= _SATURATED * cycles:
        filled = utilization * cycles / array["busy"]
        waste = f", on tiles that are {filled:.0%} full" if filled < _SATURATED else ""
        return f"compute-bound: the array works in {array['busy'] / cycles:.0%} of cycles{waste}"
    port = summary.traffic["dram_read_bytes"] / config.dram_bus_bytes / cycles
    if port >= _SATURATED:
        return f"DRAM-bound: the memory port reads in {port:.0%} of cycles"
    if array["busy"] > 0:
        # After its last pass the array drains, and then has only the last stores to wait for.
        stalls = {cause: array[cause] for cause in _BOUNDS}
        stalls["store" if summary.units["store"]["busy"] else "pipeline"] += array["done"]
        cause = max(stalls, key=stalls.__getitem__)
        return f"{_BOUNDS[cause]} in {stalls[cause] / cycles:.0%} of cycles"
    busy = {unit: summary.units[unit]["busy"] for unit in ("load", "store", "host")}
    unit = max(busy, key=busy.__getitem__)
    name = "host" if unit == "host" else f"{unit} unit"
    return f"{unit}-bound: the {name} is busy in {busy[unit] / cycles:.0%} of cycles"


def until_host_ends(summary: Summary, host_cycle: int) -> Summary:
    """The totals of a run whose host works on after its last command, up to `host_cycle`."""
    cycles, units = max(summary.cycles, host_cycle), {}
    for unit, spent in summary.units.items():
        if unit == "host":
            waits = spent["queue_full"] + spent["fence"]
            units[unit] = spent | {"busy": host_cycle - waits, "done": cycles - host_cycle}
        else:
            units[unit] = spent | {"host": spent["host"] + cycles - summary.cycles}
    return replace(summary, cycles=cycles, units=units)


def make_report(
    config: Config,
    summary: Summary | None,
    *,
    commands: int,
    fences: int,
    hazards: Sequence[Hazard],
    sim_seconds: float,
    host_function_cycles: int = 0,
) -> Report:
    """Put together what the readers have to say. `summary` is None with timing off."""
    timed: dict[str, Any] = dict.fromkeys(("cycles", "extrapolated", "macs", "utilization"))
    timed["verdict"] = "unknown, since timing is off"
    if summary is not None:
        utilization = summary.macs / (max(summary.cycles, 1) * config.dim**2)
        timed = vars(summary) | {
            "extrapolated": not was_measured(config),
            "host_function_cycles": host_function_cycles,
            "utilization": utilization,
            "verdict": _verdict(config, summary, utilization),
        }
    return Report(
        **timed, commands=commands, fences=fences, hazards=list(hazards), sim_seconds=sim_seconds
    )
