"""What a run cost, what it found, and what bounds it."""

import math
from collections.abc import Sequence
from typing import Any

from gemmini_sim._config import Config, extrapolated_parameters
from gemmini_sim._frozen import replace
from gemmini_sim._hazards import Hazard, paragraphs
from gemmini_sim._report.costs import Costs, area_of, cost_fields
from gemmini_sim._report.figures import Figures, table_rows
from gemmini_sim._timing import Summary

_SATURATED = 0.8
"""The share of the run above which a resource is what bounds it."""

_BOUNDS = {
    "load": "load-bound: the array waits for loads",
    "store": "store-bound: the array waits for stores",
    "host": "host-bound: the array waits for commands",
    "bank_conflict": "bank-bound: the array waits for a scratchpad bank",
    "weights": "weight-bound: the array loads weights with no rows to multiply",
    "pipeline": "latency-bound: the array fills and drains",
}


class Report(Figures, kw_only=True):
    """Everything that a machine has run so far. Without timing, what it measures is None or empty.

    docs/reports.md defines each figure.
    """

    def to_dict(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        tables = {name: dict(each) for name, each in vars(self).items() if isinstance(each, dict)}
        return (
            vars(self)
            | tables
            | {
                "extrapolated_parameters": list(self.extrapolated_parameters),
                "units": {unit: dict(spent) for unit, spent in self.units.items()},
                "profile": self.profile and self.profile.to_dict(),
                "hazards": [hazard.to_dict() for hazard in self.hazards],
            }
        )

    def _repr_html_(self) -> str:
        from gemmini_sim._report.panels import notebook_card

        return notebook_card(self)

    def text(self, *, verbose: bool = False) -> str:
        """The report as text. Unless `verbose`, a warning within a hardware loop is one line."""
        table = "\n".join(f"{label:<14}{text}" for label, text in table_rows(self))
        profile = [f"profile\n{self.profile}"] if self.profile else []
        return "\n\n".join([table, *profile, *paragraphs(self.hazards, verbose=verbose)])

    def __str__(self) -> str:
        return self.text()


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
        # After its last compute the array drains, and then has only the last stores to wait for.
        stalls = {cause: array[cause] for cause in _BOUNDS}
        stalls["store" if summary.units["store"]["busy"] else "pipeline"] += array["done"]
        cause = max(stalls, key=stalls.__getitem__)
        return f"{_BOUNDS[cause]} in {stalls[cause] / cycles:.0%} of cycles"
    busy = {unit: summary.units[unit]["busy"] for unit in ("load", "store", "host")}
    unit = max(busy, key=busy.__getitem__)
    name = "host" if unit == "host" else f"{unit} unit"
    return f"{unit}-bound: the {name} is busy in {busy[unit] / cycles:.0%} of cycles"


def _until_host_ends(summary: Summary, host_cycle: int) -> Summary:
    """The totals of a run whose host works on after its last command, up to `host_cycle`."""
    cycles, units = max(summary.cycles, host_cycle), {}
    for unit, spent in summary.units.items():
        if unit == "host":
            waits = spent["queue_full"] + spent["fence"]
            units[unit] = spent | {"busy": host_cycle - waits, "done": cycles - host_cycle}
        else:
            units[unit] = spent | {"host": spent["host"] + cycles - summary.cycles}
    return replace(summary, cycles=cycles, units=units)


def with_host(summary: Summary, end: int | None, instructions: int | None, misses: int) -> Summary:
    """Add what the timing model does not see: the host's work, and its `misses` in L2.

    Without a count of instructions, each cycle in which the host is busy counts as one.
    """
    summary = summary if end is None else _until_host_ends(summary, end)
    events, busy = summary.events, summary.units["execute"]["busy"]
    added = {name: events[name] + misses for name in ("l2_lines", "dram_lines")} | {
        "host_instructions": summary.units["host"]["busy"]
        if instructions is None
        else instructions,
        "busy_cycles": busy,
        "idle_cycles": summary.cycles - busy,
    }
    return replace(summary, events=events | added)


def make_report(
    config: Config,
    costs: Costs,
    summary: Summary | None,
    *,
    commands: int,
    fences: int,
    hazards: Sequence[Hazard],
    sim_seconds: float,
    host_function_cycles: int = 0,
) -> Report:
    """Combine the models' results. `summary` is None with timing off."""
    timed: dict[str, Any]
    if summary is None:
        areas = area_of(config, costs)
        unknown = "cycles", "extrapolated", "macs", "utilization", "seconds", "energy_joules"
        empty = "units", "traffic", "events", "seconds_by_component", "energy_by_component"
        timed = dict.fromkeys(unknown) | {name: {} for name in empty}
        timed |= {"area_mm2": math.fsum(areas.values()), "area_by_component": areas}
        timed["verdict"] = "unknown, since timing is off"
    else:
        busy = {unit: spent["busy"] for unit, spent in summary.units.items()}
        utilization = summary.macs / (max(summary.cycles, 1) * config.dim**2)
        outside = tuple(extrapolated_parameters(config))
        timed = vars(summary) | {
            **cost_fields(config, costs, summary.cycles, busy, summary.events),
            "extrapolated": bool(outside),
            "extrapolated_parameters": outside,
            "host_function_cycles": host_function_cycles,
            "utilization": utilization,
            "verdict": _verdict(config, summary, utilization),
        }
    return Report(
        **timed,
        process_nm=costs.figures["process_nm"],
        commands=commands,
        fences=fences,
        hazards=list(hazards),
        sim_seconds=sim_seconds,
    )


def combine_reports(config: Config, costs: Costs, terms: Sequence[tuple[int, Report]]) -> Report:
    """The sum of reports, each multiplied by its sign (1 or -1). It has no findings or profile."""

    def total(figure: str) -> Any:
        return sum(sign * getattr(each, figure) for sign, each in terms)

    first = terms[0][1]
    units = {
        unit: {key: sum(sign * each.units[unit][key] for sign, each in terms) for key in spent}
        for unit, spent in first.units.items()
    }
    traffic = {key: sum(sign * each.traffic[key] for sign, each in terms) for key in first.traffic}
    events = {key: sum(sign * each.events[key] for sign, each in terms) for key in first.events}
    return make_report(
        config,
        costs,
        Summary(total("cycles"), total("macs"), units, traffic, events),
        commands=total("commands"),
        fences=total("fences"),
        hazards=[],
        sim_seconds=total("sim_seconds"),
        host_function_cycles=total("host_function_cycles"),
    )
