"""What a front end reads from a file: a model as a graph, or a list of separate layers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from gemmini_compiler._ir import types_of
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph import pipeline
from gemmini_kernels._graph.lower import lower
from gemmini_kernels._graph.passes.fold import fold
from gemmini_kernels._graph.program import MOST_LAYERS, Layer, Program, Step, new_value
from gemmini_kernels._graph.quantize import Approximation, Recipe, float_products, narrow, quantize
from gemmini_kernels._graph.quantize.calibrate import Sample
from gemmini_sim import Config, GemminiError

_NOT_CALIBRATED = "it is a float model, and the array takes int8; give it samples with --calibrate"


@dataclass(frozen=True)
class Lowered:
    """A network, made ready for one kind of array."""

    program: Program
    notes: Sequence[str]
    approximation: Approximation | None = None
    has_values: bool = True
    """False for a float model that is only timed."""


def kind_of(config: Config) -> object:
    """All that `Network.lowered` reads of a configuration."""
    return config.element, _recipe(config)


def _recipe(config: Config) -> Recipe:
    if not (config.has_normalizations and config.has_full_width_reads):
        return Recipe(config.has_full_width_reads)
    # Master's normaliser has no exponential.
    kinds = *["softmax"] * (config.hardware_version != "master"), "layernorm", "igelu"
    return Recipe(True, kinds, min(config.accumulator_rows * config.dim, 0xFFFF))


@dataclass(kw_only=True)
class Network(ABC):
    name: str
    notes: list[str] = field(default_factory=list)
    """Caveats to print with the results."""
    warnings: list[str] = field(default_factory=list)
    """Warnings from reading the file. Unlike notes, they do not appear in a result."""
    files: list[Path] = field(default_factory=list)
    """The external files that hold the network's weights."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @property
    @abstractmethod
    def macs(self) -> int: ...

    @abstractmethod
    def lowered(self, config: Config) -> Lowered: ...

    @property
    def layers(self) -> list[Layer]:
        """The rows of its report on the default configuration."""
        return self.lowered(Config()).program.layers


@dataclass(kw_only=True)
class LayerList(Network):
    rows: list[tuple[str, g.Graph]] = field(default_factory=list)
    """Each layer's name, and a graph that becomes one operator. Equal layers share a graph."""

    def add(self, name: str, graph: g.Graph) -> None:
        if len(self.rows) == MOST_LAYERS:
            raise GemminiError(f"{self.name} has more than the limit of {MOST_LAYERS:,} layers")
        self.rows.append((name, graph))

    @property
    def macs(self) -> int:
        return sum(g.macs_of(node) for _, graph in self.rows for node in graph.nodes)

    def lowered(self, config: Config) -> Lowered:
        @cache
        def layer_of(graph: g.Graph) -> Layer:
            placed = pipeline.run(graph, pipeline.SIMPLIFYING + pipeline.placing("int8"))
            lower(placed, own := Program(self.name, is_list=True))
            return own.layers[0]

        program = Program(self.name, is_list=True)
        for number, (name, graph) in enumerate(self.rows, 1):
            like = layer_of(graph)
            (step,), layer = like.steps, program.layer(name, like.kind)
            x = program.input(f"x{number}", step.operands[0].shape)
            constants = (program.constant("weights", v.shape, v.dtype) for v in step.operands[1:])
            result = new_value(name, step.result.shape, step.result.dtype)
            layer.macs, layer.steps = like.macs, [Step(step.work, (x, *constants), result)]
            program.output(f"y{number}", result)
        return Lowered(program, self.notes)


@dataclass(kw_only=True)
class Model(Network):
    graph: g.Graph
    source: Path | None = None
    """The file, if it is ONNX."""
    tensors: Mapping[str, g.Node] = field(default_factory=dict)
    """An ONNX file's tensors, by name."""
    input_types: dict[str, str] = field(default_factory=dict)
    """For each input that is held in a wider type, numpy's name for its type in the file."""
    scales: dict[str, tuple[float, int]] = field(default_factory=dict)
    """The scale and zero point of each quantised input and output."""
    printed: list[str] = field(default_factory=list)
    """The outputs that the file prints."""
    why_no_values: str | None = None
    """If the file lacks some of its weights, the reason to give."""
    samples: Sequence[Sample] | None = None
    """The data to calibrate on."""
    _quantized: dict[Recipe, Approximation] = field(default_factory=dict, init=False, repr=False)

    @property
    def inputs(self) -> Mapping[str, g.Node]:
        return self.graph.inputs

    @property
    def outputs(self) -> Mapping[str, g.Node]:
        return self.graph.outputs

    @property
    def macs(self) -> int:
        return sum(map(g.macs_of, self.graph.nodes))

    def needs_samples(self, config: Config) -> bool:
        """Whether this is an ONNX float model, which an int8 array can only time without them."""
        if not self.source or self.samples or config.element != "int8":
            return False
        kinds = g.Quantize | g.Dequantize
        is_quantized = any(isinstance(x.op, kinds) and not x.is_constant for x in self.graph.nodes)
        return not is_quantized and bool(float_products(self.graph))

    def check_compilable(self, config: Config | None = None) -> None:
        if reason := self.why_no_values or (
            self.needs_samples(config or Config()) and _NOT_CALIBRATED
        ):
            raise GemminiError(f"{self.name} cannot be compiled: {reason}")

    def approximated(self, config: Config) -> tuple[g.Graph, Approximation | None]:
        """The simplified graph, with float products in the array's type where that is wanted."""
        graph, element = pipeline.run(self.graph, pipeline.SIMPLIFYING), types_of(config)[0]
        if self.samples and not float_products(graph):
            raise GemminiError(f"{self.name} has no product of floats, so nothing to calibrate")
        if self.samples and element != "int8":
            raise GemminiError(
                f"an array of {config.element} takes floats, so needs no calibration"
            )
        if self.samples or self.needs_samples(config):
            if (recipe := _recipe(config)) not in self._quantized:
                self._quantized[recipe] = quantize(graph, self.samples or (), recipe)
            found = self._quantized[recipe]
        elif element in g.HALVES and float_products(graph):
            found = narrow(graph, element, config.has_full_width_reads)
        else:
            return graph, None
        return fold(found.graph), found

    def lowered(self, config: Config) -> Lowered:
        graph, approximation = self.approximated(config)
        graph = pipeline.run(graph, pipeline.placing(types_of(config)[0]))
        # An MLIR function has an argument for each result.
        lower(graph, program := Program(self.name), copies_outputs=not self.source)
        lowered = Lowered(program, self.notes, approximation)
        if self.needs_samples(config):
            note = (
                "This is a float model, timed by its shapes as int8. For outputs, --calibrate it."
            )
            return replace(lowered, notes=[*self.notes, note], approximation=None, has_values=False)
        return lowered
