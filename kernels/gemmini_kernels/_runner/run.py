"""Load a network from a file, and run it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from gemmini_compiler._tuning import Progress
from gemmini_kernels._frontends import mlir, onnx
from gemmini_kernels._frontends.layer_lists.built_in import BUILT_IN
from gemmini_kernels._frontends.layer_lists.scalesim import read_topology
from gemmini_kernels._frontends.shapes import Data, suggester
from gemmini_kernels._graph.ir import Array, converted
from gemmini_kernels._graph.network import Model, Network
from gemmini_kernels._graph.options import Options
from gemmini_kernels._operators.problem import DEFAULT_BUDGET
from gemmini_kernels._runner import check as checks
from gemmini_kernels._runner.accuracy import accuracy_of
from gemmini_kernels._runner.connected import run_connected
from gemmini_kernels._runner.inputs import checked_inputs, samples_of, seeded_inputs
from gemmini_kernels._runner.lists import run_list
from gemmini_kernels._runner.memory import check_memory
from gemmini_kernels._runner.result import NetworkResult
from gemmini_sim import Config, Costs, GemminiError
from gemmini_sim._host import HazardMode
from gemmini_sim._report import checked_costs

_SUFFIXES = {".onnx": "onnx", ".mlir": "mlir", ".csv": "csv", ".tsv": "csv"}
_SNIFFED_BYTES = 1 << 16
_ONNX_START = b"\x08"
"""The tag of a model's first field, its IR version."""


def load_network(
    source: str | PathLike[str],
    shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    calibrate: Array | Mapping[str, Array] | None = None,
    entry: str | None = None,
) -> Network:
    """Read an ONNX model, MLIR or a SCALE-Sim topology; or name a built-in list of layers.

    `shapes` gives, by name, the shape of each input that has a dynamic dimension. `calibrate`
    quantises a float model: it has samples along the first axis, for the one input or for each by
    name. `entry` names an MLIR function.
    """

    def samples(names: list[str]) -> Mapping[str, Array]:
        if isinstance(calibrate, Mapping):
            return {name: np.asarray(stack) for name, stack in calibrate.items()}
        return dict.fromkeys(names[:1], np.asarray(calibrate))

    return load_with(
        source, shapes or {}, lambda _: {}, None if calibrate is None else samples, entry
    )


def load_with(
    source: str | PathLike[str],
    shapes: Mapping[str, Sequence[int]],
    inputs: Data,
    samples: Data | None,
    entry: str | None,
) -> Network:
    """`inputs` only gives dynamic dimensions their sizes."""
    path, given = Path(source), {name: tuple(shape) for name, shape in shapes.items()}
    built_in = BUILT_IN.get(source.lower()) if isinstance(source, str) else None
    kind = "built-in" if built_in else _SUFFIXES.get(path.suffix.lower()) or _kind_by_content(path)
    if entry is not None and kind != "mlir":
        raise GemminiError(f"{source} is not MLIR, so it has no function to choose as the entry")
    if kind not in ("onnx", "mlir"):
        if given or samples:
            raise GemminiError(f"{source} is a list of layers, whose shapes and types are fixed")
        return built_in() if built_in else read_topology(path)
    suggest = suggester(inputs, samples or (lambda _: {}))
    model = (
        onnx.read(path, given, suggest)
        if kind == "onnx"
        else mlir.read(path, given, suggest, entry)
    )
    if samples and model.why_no_values:
        raise GemminiError(f"{model.name} cannot be calibrated: {model.why_no_values}")
    if samples:
        model.samples = samples_of(model, samples([*model.inputs]))
    return model


def _kind_by_content(path: Path) -> str:
    try:
        if path.is_fifo():
            # Reading a pipe here would consume the start of its data.
            return "csv"
        with path.open("rb") as stream:
            head = stream.read(_SNIFFED_BYTES)
    except OSError as error:
        known = "" if path.suffix else f"; the built-in networks are {', '.join(BUILT_IN)}"
        raise GemminiError(f"cannot read {path}: {error.strerror}{known}") from None
    if head.startswith(_ONNX_START):
        return "onnx"
    text = head.replace(b"\0", b"")
    return "mlir" if b"func.func" in text or b"linalg." in text else "csv"


def run_network(
    network: Network,
    config: Config | None = None,
    *,
    values: bool = True,
    budget: int = DEFAULT_BUDGET,
    hazards: HazardMode = "raise",
    inputs: Mapping[str, Array] | None = None,
    progress: Progress | None = None,
    workers: int = 1,
    check: bool = False,
    profile: bool = False,
    costs: Costs | None = None,
) -> NetworkResult:
    """Tune, compile and simulate a network from `load_network`.

    `inputs` holds arrays by name; one that is missing is seeded and random. With `values=False` no
    data is allocated. `progress` is called with a stage's name and the fraction of it that is done.
    `workers` is the most processes to use; it changes no result. `check` compares each layer with
    onnxruntime's. `profile` and `costs` are as for a `Machine`.
    """
    if not isinstance(network, Network):
        raise GemminiError(f"run_network takes what load_network gives, not {network!r}")
    if not isinstance(config, Config | None):
        raise GemminiError(f"config is {config!r}; it must be a Config")
    options = Options(
        config=config or Config(),
        values=values,
        budget=budget,
        hazards=hazards,
        workers=workers,
        profile=profile,
        costs=checked_costs(costs),
    )
    return run_with(
        network, options, inputs or {}, progress or (lambda stage, done: None), check=check
    )


def calibrated_on(model: Model, config: Config, inputs: Mapping[str, Array]) -> Model:
    """A float model that has inputs and no samples is calibrated on those."""
    if not (inputs and model.needs_samples(config)):
        return model
    note = "the model is calibrated on its input alone, so other inputs lose more: use --calibrate"
    sample = {**seeded_inputs(model, inputs), **inputs}
    return replace(model, samples=[sample], notes=[*model.notes, note])


def run_with(
    network: Network,
    options: Options,
    inputs: Mapping[str, Array],
    progress: Progress,
    record: Path | None = None,
    check: bool = False,
) -> NetworkResult:
    """A recording covers one machine, so with `record` even a layer list runs as one program."""
    inputs = checked_inputs(network, inputs)
    if (inputs or check) and not options.values:
        raise GemminiError("a run without values reads no input, and checks nothing")
    if check:
        checks.require_checkable(network)
    if isinstance(network, Model):
        model = calibrated_on(network, options.config, inputs)
        if check and model.needs_samples(options.config):
            raise GemminiError(f"{model.name} is a float model: to check it, --calibrate it")
        return _run_model(model, options, inputs, progress, record, check)
    program = network.lowered(options.config).program
    check_memory(program, options, as_one_program=bool(record))
    if record:
        return run_connected(program, network.notes, options, {}, progress, record)
    return run_list(program, network.notes, options, progress)


def _run_model(
    model: Model,
    options: Options,
    inputs: Mapping[str, Array],
    progress: Progress,
    record: Path | None = None,
    check: bool = False,
) -> NetworkResult:
    lowered = model.lowered(options.config)
    check_memory(lowered.program, options, as_one_program=True)
    notes, missing = [*lowered.notes], [name for name in model.inputs if name not in inputs]
    if missing and options.values:
        is_sampled = bool(model.samples) and not inputs
        used = "the first calibration sample" if is_sampled else "seeded and random"
        notes.append(f"no data was given for {', '.join(missing)}, so it is {used}")
        inputs = {**seeded_inputs(model, inputs), **inputs}
        inputs = model.samples[0] if model.samples and is_sampled else inputs
    result = run_connected(lowered.program, notes, options, inputs, progress, record)
    if not (options.values and lowered.has_values):
        return replace(result, outputs={})
    notes = [
        *result.notes,
        *(_printed(model, name, result.outputs[name]) for name in model.printed),
    ]
    found = lowered.approximation
    accuracy = accuracy_of(found, inputs, result.outputs) if found else None
    result = replace(
        result, accuracy=accuracy, notes=notes + (accuracy.notes() if accuracy else [])
    )

    def outputs_of(other: Model) -> Mapping[str, Array]:
        return _run_model(
            other, replace(options, trace=False, profile=False), inputs, progress
        ).outputs

    return checks.checked(model, options.config, inputs, result, outputs_of) if check else result


def _printed(model: Model, name: str, array: Array) -> str:
    shown = (
        converted(array, "bfloat16", "float32")
        if model.outputs[name].dtype == "bfloat16"
        else array
    )
    return f"{name} is {' '.join(np.array2string(shown, threshold=64).split())}"
