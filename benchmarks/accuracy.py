"""Compare simulated cycles with the RTL's.

    python benchmarks/accuracy.py --plot docs/accuracy.png

benchmarks/recordings has the default SoC's commands and cycles, but no data. Its index.csv gives
each one's family, latency and problem. benchmarks/builds has a folder for each other build, whose
index.csv gives the family, whether it is held out, and the kinds of finding that it raises.
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemmini_sim import Config, Machine, Program, replay
from gemmini_sim._host import simulator_of
from gemmini_sim._recording import read_recording

RECORDINGS = Path(__file__).with_name("recordings")
BUILDS = Path(__file__).with_name("builds")
SHORTEST = 1000
"""Cycles. In a shorter recording the host's own cache misses, which it does not hold, dominate."""
FEWEST_SCHEDULES = 7
FENCE = 128


@dataclass(frozen=True)
class Run:
    family: str
    problem: tuple[str, str]
    measured: int
    predicted: int
    phase_error: float
    """Summed over the phases between fences, so that errors cannot cancel."""

    @property
    def error(self):
        return abs(self.predicted / self.measured - 1)


def simulate(folder, row):
    path = folder / f"{row['name']}.npz"
    result = replay(path, Config(dram_latency=int(row["dram_latency"])), hazards="off")
    with np.load(path) as recording:
        measured, fences = recording["accepted"], recording["commands"][:, 0] == FENCE
    drift = np.diff((result.accepted - measured)[fences], prepend=0)
    return Run(
        row["family"],
        (row["problem"], row["dram_latency"]),
        int(measured[-1]),
        result.report.cycles,
        np.abs(drift).sum() / max(measured[-1], 1),
    )


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as table:
        return list(csv.DictReader(table))


def simulate_all(folder=RECORDINGS):
    return [simulate(folder, row) for row in rows_of(folder / "index.csv")]


@dataclass(frozen=True)
class Score:
    errors: list[float]
    checked_bytes: int
    wrong_bytes: int


def score(build):
    """Over a build's held-out recordings, or over all of them if it has none."""
    rows = rows_of(build / "index.csv")
    errors, checked, wrong = [], 0, 0
    for row in [row for row in rows if row["held_out"] == "yes"] or rows:
        path = build / f"{row['name']}.npz"
        result = replay(path, hazards="off")
        with np.load(path) as recording:
            measured = recording["accepted"][-1]
            checked += len(recording.get("expect_data", ()))
        wrong += result.mismatched_bytes
        if measured >= SHORTEST:
            errors.append(abs(result.report.cycles / measured - 1))
    return Score(errors, checked, wrong)


def print_builds(scores):
    print("| Build | Recordings | Mean error | 95th percentile | Worst | Wrong bytes |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, each in scores.items():
        figures = np.mean(each.errors), np.percentile(each.errors, 95), max(each.errors)
        print(f"| {name} | {len(each.errors)} |", *(f"{x:.2%} |" for x in figures), end=" ")
        print(f"{each.wrong_bytes} of {each.checked_bytes:,} |")


def score_all():
    return {build.name: score(build) for build in sorted(BUILDS.iterdir())}


def count_events(recording, events):
    """Eight counters at most, over one recording."""
    machine, program = Machine(recording.config, hazards="off", values=False), Program()
    for index, event in enumerate(events):
        program.counter_configure(index, event)
    program.counter_reset()
    machine.run(program)
    commands = recording.commands.copy()
    commands[0, 3] = 4
    simulator_of(machine).submit(commands)
    return [machine.counter_read(index) for index in range(len(events))]


def counter_errors(build=BUILDS / "chipyard"):
    """By event, the summed error as a share of the RTL's sum. 29 to 31 include 32 to 34."""
    rows, events = rows_of(build / "counters.csv"), range(1, 52)
    measured = np.array([[int(row[str(event)]) for event in events] for row in rows])
    recordings = (read_recording(build / f"{row['name']}.npz") for row in rows)
    groups = [events[first : first + 8] for first in range(0, len(events), 8)]
    counted = np.array([[x for g in groups for x in count_events(r, g)] for r in recordings])
    for values in (measured, counted):
        values[:, 28:31] += values[:, 31:34]
    errors = abs(counted - measured).sum(0) / np.maximum(measured.sum(0), 1)
    return {event: errors[event - 1] for event in events if not 32 <= event <= 34}


def by_family(runs):
    """The runs that are long enough, by family, and then all of them."""
    long = [run for run in runs if run.measured >= SHORTEST]
    families = sorted({run.family for run in long})
    return {name: [run for run in long if run.family == name] for name in families} | {"all": long}


def regrets(runs):
    """By problem, how much slower on the RTL the model's choice is than the RTL's best."""
    problems = defaultdict(list)
    for run in runs:
        if run.problem[0]:
            problems[run.problem].append(run)
    return {
        problem: min(schedules, key=lambda run: run.predicted).measured
        / min(run.measured for run in schedules)
        - 1
        for problem, schedules in problems.items()
        if len(schedules) >= FEWEST_SCHEDULES
    }


def print_tables(runs):
    print("| Family | Recordings | Mean error | 95th percentile | Worst | Mean by phase |")
    print("|---|--:|--:|--:|--:|--:|")
    for family, members in by_family(runs).items():
        errors, phases = [run.error for run in members], [run.phase_error for run in members]
        figures = np.mean(errors), np.percentile(errors, 95), max(errors), np.mean(phases)
        print(f"| {family} | {len(members)} |", *(f"{figure:.2%} |" for figure in figures))
    losses = regrets(runs).values()
    print(f"\nOver {len(losses)} problems, the model's first choice is at worst", end=" ")
    print(f"{max(losses, default=0):.2%} slower on the RTL than the RTL's best.")


def plot(runs, path):
    from matplotlib.figure import Figure

    measured, predicted = np.array([(r.measured, r.predicted) for r in by_family(runs)["all"]]).T
    figure = Figure(figsize=(10, 4), layout="constrained")
    cycles, errors = figure.subplots(1, 2)
    cycles.axline((1e3, 1e3), (1e6, 1e6), color="0.75", linewidth=1, zorder=0)
    cycles.scatter(measured, predicted, s=8)
    cycles.set(xscale="log", yscale="log", xlabel="RTL cycles", ylabel="Simulated cycles")
    errors.axhline(0, color="0.75", linewidth=1, zorder=0)
    errors.scatter(measured, 100 * (predicted / measured - 1), s=8)
    errors.set(xscale="log", xlabel="RTL cycles", ylabel="Error (%)")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, nargs="?", default=RECORDINGS, help="other recordings")
    parser.add_argument("--plot", type=Path, help="draw predicted against measured in this file")
    options = parser.parse_args()
    results = simulate_all(options.folder)
    print_tables(results)
    print()
    print_builds(score_all())
    print("\nCounters:", *(f"{event}: {x:.1%}," for event, x in counter_errors().items()))
    if options.plot:
        plot(results, options.plot)
