"""What a network cost, by layer and in all."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

from gemmini_kernels._graph.ir import Array
from gemmini_kernels._graph.options import Options
from gemmini_kernels._graph.program import Layer, Program
from gemmini_kernels._runner.accuracy import Accuracy
from gemmini_kernels._runner.advice import host_advice
from gemmini_sim import Config, Hazard, Report
from gemmini_sim._report import combine_reports
from gemmini_sim._trace import Layer as Span
from gemmini_sim._trace import Timeline, Trace, make_timeline, notebook_card


@dataclass(frozen=True, kw_only=True)
class LayerResult:
    name: str
    kind: str
    macs: int
    cycles: int
    utilization: float
    loaded_bytes: int
    stored_bytes: int
    dram_bytes: int
    bound: str
    runs_on: str
    seconds: float
    energy_joules: float
    area_mm2: float
    seconds_by_component: Mapping[str, float]
    energy_by_component: Mapping[str, float]
    area_by_component: Mapping[str, float]
    events: Mapping[str, int]


_TOTALS = "seconds", "energy_joules", "area_mm2", "events"
_COSTS = *_TOTALS, *(f"{name}_by_component" for name in ("seconds", "energy", "area"))


@dataclass(frozen=True, kw_only=True)
class NetworkResult:
    """The outcome of `run_network`. The layers' cycles and bytes add up to the report's."""

    name: str
    layers: Sequence[LayerResult]
    report: Report
    accelerator_macs: int
    notes: Sequence[str]
    outputs: Mapping[str, Array] = field(default_factory=dict, repr=False)
    verified: bool | None = None
    """Whether a list's results equal numpy's, or a checked model's agree with onnxruntime's."""
    accuracy: Accuracy | None = None
    """How far the outputs are from a float model's, if the array approximates that."""
    checked: Sequence[Mapping[str, Any]] = ()
    """Each tensor that was compared with onnxruntime's."""
    _spans: Sequence[Span] = field(default=(), repr=False)
    _timeline: Timeline | None = field(default=None, repr=False)

    @property
    def cycles(self) -> int:
        return self.report.cycles or 0

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def hazards(self) -> list[Hazard]:
        return self.report.hazards

    def _repr_html_(self) -> str:
        return notebook_card(self.report, self._spans, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return self.report.to_dict() | {
            "name": self.name,
            "macs": self.macs,
            "accelerator_macs": self.accelerator_macs,
            "verified": self.verified,
            "accuracy": self.accuracy and asdict(self.accuracy),
            "checked": list(self.checked),
            "notes": list(self.notes),
            "layers": [asdict(layer) for layer in self.layers],
        }


def _layer_result(layer: Layer, report: Report, config: Config) -> LayerResult:
    """`report` covers that layer alone."""
    cycles, on_host, traffic = report.cycles or 0, report.host_function_cycles or 0, report.traffic
    on_accelerator = traffic["loaded_bytes"] + traffic["stored_bytes"] > 0
    bound = "host" if 2 * on_host > cycles else report.verdict.partition("-bound")[0].lower()
    places = ["accelerator"] * on_accelerator + ["host"] * (on_host > 0)
    return LayerResult(
        name=layer.name,
        kind=layer.kind,
        macs=layer.macs,
        cycles=cycles,
        utilization=layer.accelerator_macs / (max(cycles, 1) * config.dim**2),
        loaded_bytes=traffic["loaded_bytes"],
        stored_bytes=traffic["stored_bytes"],
        dram_bytes=traffic["dram_read_bytes"] + traffic["dram_written_bytes"],
        bound=bound if cycles else "none",
        runs_on="both" if len(places) == 2 else "".join(places) or "none",
        **{name: getattr(report, name) for name in _COSTS},
    )


def shares_between(options: Options, marks: Sequence[Report]) -> list[Report]:
    """The difference between each pair of successive reports from one machine.

    A report's cycles run until all commands so far would end. Later traffic can make them end a
    little sooner, so each report's cycles are capped at those of every later one.
    """
    ends = accumulate((each.cycles or 0 for each in reversed(marks)), min)
    marks = [replace(each, cycles=end) for each, end in zip(marks, [*ends][::-1], strict=True)]
    terms = ([(1, end), (-1, start)] for start, end in pairwise(marks))
    return [combine_reports(options.config, options.costs, each) for each in terms]


def network_result(
    program: Program,
    config: Config,
    total: Report,
    shares: Sequence[Report],
    notes: Sequence[str],
    trace: Trace | None,
) -> NetworkResult:
    """`shares` has a report for each layer."""
    layers = [_layer_result(*each, config) for each in zip(program.layers, shares, strict=True)]
    # The array also multiplies padding, and adds by identities. No layer needs those MACs.
    macs = sum(layer.accelerator_macs for layer in program.layers)
    utilization = macs / (max(total.cycles or 0, 1) * config.dim**2)
    total, timeline = replace(total, macs=macs, utilization=utilization), None
    on_host = [each.host_function_cycles or 0 for each in shares]
    notes = [*notes, *host_advice(program, on_host, total.cycles or 0)]
    starts = accumulate((each.cycles for each in layers), initial=0)
    spans = [_span(*each) for each in zip(layers, shares, starts, strict=False)]
    if trace:
        timeline = make_timeline(trace, config, total, program.name, spans, notes)
    return NetworkResult(
        name=program.name,
        layers=layers,
        report=total,
        accelerator_macs=macs,
        notes=notes,
        _spans=spans,
        _timeline=timeline,
    )


def _span(layer: LayerResult, share: Report, start: int) -> Span:
    return Span(
        name=layer.name,
        start=start,
        cycles=layer.cycles,
        macs=layer.macs,
        utilization=layer.utilization,
        kind=layer.kind,
        bound=layer.bound,
        traffic=share.traffic,
    )


def timeline_of(result: NetworkResult) -> Timeline | None:
    """The timeline for trace files, if the network ran with `Options.trace`."""
    return result._timeline  # noqa: SLF001
