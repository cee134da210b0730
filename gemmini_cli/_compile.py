"""`gemmini-sim compile`. A new operator needs one line at the end."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from gemmini_cli import _options as options
from gemmini_cli import _workloads as workloads
from gemmini_cli._command import OperatorOrFile, SimulatorCommand
from gemmini_cli._configuration import load_config
from gemmini_cli._conv import conv_job, conv_options
from gemmini_cli._matmul import matmul_job, matmul_options
from gemmini_cli._network_file import NetworkFiles, input_option, network_options
from gemmini_cli._status import Status, note

if TYPE_CHECKING:
    from gemmini_cli._operator import Job
    from gemmini_compiler._driver import Example, Pipeline, Weights
    from gemmini_compiler._ir import Module

_SUFFIXES = {"ir": ".ir", "llvm": ".ll", "c": ".c", "elf": ".elf", "so": ".so", "bundle": ".bundle"}
_TEXT = "ir", "llvm", "c"
_MOST_C_BYTES = 16 << 20

_shared_options = options.together(
    click.option(
        "--emit",
        type=click.Choice(list(_SUFFIXES)),
        help="Loop IR, LLVM IR, C, a RISC-V executable, the host functions as a library for this "
        "computer, or a bundle for `call`.  [default: by the suffix of -o (.ll is llvm), or ir]",
    ),
    click.option("-o", "--output", type=options.OUTPUT, help="Write to PATH instead of stdout."),
    click.option(
        "--via",
        type=click.Choice(["c", "llvm"]),
        default="c",
        show_default=True,
        help="Build the ELF from this.",
    ),
    options.repeated(
        "--link",
        type=options.INPUT,
        metavar="FILE.c",
        help="C source that defines the module's external functions, for an ELF or a bundle.",
    ),
    options.repeated(
        "--load-pass-plugin",
        "plugins",
        type=options.INPUT,
        metavar="FILE.py",
        help="Load a Python plugin that adds compiler passes.",
    ),
    click.option(
        "--enable-optimization-passes/--disable-optimization-passes",
        "optimize",
        default=True,
        help="Whether to optimise the functions that run on the host.  [default: enable]",
    ),
    workloads.no_fence,
    options.configuration,
)
_SHARED = "emit", "output", "via", "link", "plugins", "optimize", "no_fence", "preset", "settings"


def _file_command(args: list[str]) -> str:
    return "net" if any(word.lower().endswith((".mlir", ".onnx")) for word in args) else "module"


@click.group(
    "compile", cls=OperatorOrFile, fallback=_file_command, subcommand_metavar="OPERATOR ...|FILE"
)
def compile_group() -> None:
    """Compile to IR, C, LLVM, an ELF or a bundle.

    \b
    gemmini-sim compile matmul 512 512 512 --emit elf -o matmul.elf
    gemmini-sim compile model.onnx -o model.bundle
    gemmini-sim compile network.ir --emit c -o network.c

    For the options, see a subcommand's help, such as `gemmini-sim compile module --help`.
    """


@compile_group.command("module", cls=SimulatorCommand)
@click.argument("file", type=options.INPUT)
@_shared_options
def _module(file: Path, **shared: Any) -> Status:
    """Compile a module from its IR text. The word `module` may be left out."""
    from gemmini_compiler import load_module

    pipeline = _pipeline(shared)
    return _write(load_module(file), pipeline, shared)


@compile_group.command("net", cls=SimulatorCommand)
@network_options
@input_option
@_shared_options
def _net(budget: int | None, **shared: Any) -> Status:
    """Compile a network that `gemmini-sim net` runs.

    The entry function takes the inputs and then the outputs, each as a flat array. With -o NAME.c,
    a model also gets NAME.h and NAME_weights.bin. An ELF runs on --input. The word `net` may be
    left out before a .onnx or .mlir file.
    """
    from gemmini_cli._library import Library
    from gemmini_cli._outputs import check_outputs
    from gemmini_compiler._driver import Example
    from gemmini_compiler._ir import storage
    from gemmini_kernels import _runner as runner
    from gemmini_kernels._operators import DEFAULT_BUDGET
    from gemmini_sim._host import local_cores

    form, output = _form(shared), shared["output"]
    pipeline, read = _pipeline(shared), NetworkFiles(shared)
    network, model, config = read.network, read.model, pipeline.config
    arrays = runner.checked_inputs(network, read.inputs)
    if model:
        network = model = runner.calibrated_on(model, config, arrays)
        model.check_compilable(config)
    is_library = form == "c" and output and output.suffix.lower() == ".c" and model
    library = Library(output) if is_library else None
    check_outputs({"--output": output} | (library.files if library else {}), read.paths)
    budget = DEFAULT_BUDGET if budget is None else budget
    how = runner.Options(config=config, budget=budget, workers=local_cores())
    program = (lowered := network.lowered(config)).program
    for each in lowered.notes if model else ():
        note(f"note: {each}")
    runner.check_memory(program, how, as_one_program=True)
    assembled = runner.assemble(program, how, lambda stage, done: None)
    if library and model:
        code = _emit(assembled.module, pipeline, shared, weights=library.weights)
        library.write(code, runner.header(program, model.scales, assembled, output.stem))
        return Status.FINE
    values = {program.inputs[name]: array for name, array in arrays.items()}
    given = {
        assembled.arguments.index(value.memory): array.astype(storage(value.dtype)).ravel()
        for value, array in values.items()
    }
    return _write(assembled.module, pipeline, shared, Example(given, {}))


def _add_operator(name: str, own_options: options.Decorator, job: Callable[..., Job]) -> None:
    def command(**given: Any) -> Status:
        import numpy as np

        from gemmini_compiler._driver import Example

        shared = {key: given.pop(key) for key in _SHARED}
        pipeline = _pipeline(shared)
        work = job(pipeline.config, **given)
        compiled = work.compile(pipeline.fences).kernel
        example = None
        if _form(shared) == "elf":
            *operands, result = work.arguments(compiled)
            # Start the output as the result's complement, so a byte that is never stored is wrong.
            arrays = [*operands, ~np.ascontiguousarray(result).view(np.uint8)]
            example = Example(dict(enumerate(arrays)), {len(operands): result})
        return _write(compiled.lowered, pipeline, shared, example)

    compile_group.command(
        name,
        cls=SimulatorCommand,
        help=f"Compile the kernel that `gemmini-sim {name}` runs.",
        context_settings={"ignore_unknown_options": True},
    )(own_options(_shared_options(command)))


def _pipeline(shared: dict[str, Any]) -> Pipeline:
    from gemmini_cli._outputs import check_outputs
    from gemmini_compiler._driver import Pipeline, load_plugins

    output, emit = shared["output"], _form(shared)
    via_source = click.get_current_context().get_parameter_source("via")
    for option, is_given, forms in (
        ("--via", via_source != ParameterSource.DEFAULT, ["elf"]),
        ("--input", shared.get("inputs"), ["elf"]),
        ("--link", shared["link"], ["elf", "bundle"]),
        ("--disable-optimization-passes", not shared["optimize"], [*_SUFFIXES][1:]),
    ):
        if is_given and emit not in forms:
            raise click.UsageError(
                f"{option} has no effect on {emit}; it is for {', '.join(forms)}"
            )
    check_outputs({"--output": output})
    if not output and emit not in _TEXT:
        raise click.UsageError(f"--emit {emit} is not text, so it needs -o FILE")
    return Pipeline(
        config=load_config(shared["preset"], shared["settings"]),
        fences="none" if shared["no_fence"] else "auto",
        optimize=shared["optimize"],
        plugins=load_plugins(shared["plugins"]),
    )


def _form(shared: dict[str, Any]) -> str:
    """The output format: from --emit, or else from the output's suffix."""
    if shared["emit"]:
        return str(shared["emit"])
    output = shared["output"]
    forms = {"": "ir", ".gir": "ir"} | {suffix: form for form, suffix in _SUFFIXES.items()}
    if (suffix := output.suffix.lower() if output else "") not in forms:
        raise click.UsageError(
            f"compile writes no {suffix} file: end {output} in {', '.join(_SUFFIXES.values())}, "
            "or say what to write with --emit"
        )
    return forms[suffix]


def _emit(
    module: Module,
    pipeline: Pipeline,
    shared: dict[str, Any],
    example: Example | None = None,
    weights: Weights | None = None,
) -> bytes:
    from gemmini_compiler._driver import emit_module, linked
    from gemmini_sim._files import read_text

    form, via = _form(shared), shared["via"]
    with linked(module, tuple(read_text(path, _MOST_C_BYTES) for path in shared["link"])):
        return emit_module(module, pipeline, form, via=via, example=example, weights=weights)


def _write(
    module: Module, pipeline: Pipeline, shared: dict[str, Any], example: Example | None = None
) -> Status:
    from gemmini_sim._files import open_output

    data = _emit(module, pipeline, shared, example)
    if shared["output"]:
        with open_output(shared["output"]) as stream:
            stream.write(data)
    else:
        click.echo(data, nl=False)
    return Status.FINE


_add_operator("matmul", matmul_options, matmul_job)
_add_operator("conv", conv_options, conv_job)
