"""The compile pipeline: the order of the passes, and the code or file that results."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from gemmini_compiler._codegen import linkage
from gemmini_compiler._codegen.elf import Example, build_elf, extern_sources
from gemmini_compiler._codegen.host_llvm import host_llvm
from gemmini_compiler._codegen.riscv_c import BANNER as C_BANNER
from gemmini_compiler._codegen.riscv_c import WEIGHTS_TAG, Weights, c_entry, emit_c
from gemmini_compiler._codegen.riscv_llvm import emit_llvm
from gemmini_compiler._codegen.toolchain import find_toolchain
from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import Extern, defaults, is_fence
from gemmini_compiler._ir.parser import stored_text
from gemmini_compiler._ir.statements import Block, Call, Command, Module, Stmt, Target
from gemmini_compiler._ir.traversal import rewrite
from gemmini_compiler._ir.wellformed import check_module
from gemmini_compiler._ir.wellformed_bounds import check_bounds
from gemmini_compiler._language.schedule import Schedule, to_function
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._passes import Pass
from gemmini_compiler._passes.accelerator import TO_COMMANDS, TO_INTRINSICS, FunctionPass
from gemmini_compiler._passes.commands import flush_tlb
from gemmini_compiler._passes.fences import MODES, place_fences
from gemmini_compiler._passes.hoist import hoist_host_work
from gemmini_compiler._passes.neighbours import separate_nests
from gemmini_compiler._passes.pragmas import lower_pragmas
from gemmini_compiler._passes.tables import tabulate
from gemmini_compiler._passes.workspace import lift_workspace, share_workspace
from gemmini_compiler._plugins import Plugin, load_plugins
from gemmini_compiler._runtime import native
from gemmini_compiler._runtime.bundle import bundle_bytes, read_bundle
from gemmini_compiler._runtime.cache import cached_build, config_key
from gemmini_compiler._runtime.example import seeded_inputs, simulated_example
from gemmini_compiler._runtime.jit import NativeCode
from gemmini_compiler._runtime.kernel import Executable, Kernel
from gemmini_sim import Config
from gemmini_sim._files import open_output
from gemmini_sim._isa import Funct

__all__ = [
    "C_BANNER",
    "WEIGHTS_TAG",
    "Example",
    "Executable",
    "Pipeline",
    "Weights",
    "c_entry",
    "emit_module",
    "linked",
    "load_plugins",
    "read_bundle",
    "seeded_inputs",
    "to_module",
]

_FORMS = "ir", "llvm", "c", "elf", "so", "bundle"


def _on_gemmini(step: FunctionPass) -> Pass:
    """A pass that applies `step` to each Gemmini function."""

    def run(module: Module, config: Config) -> Module:
        functions = (step(f, config) if f.target == Target.GEMMINI else f for f in module.functions)
        return Module(tuple(functions))

    return Pass(step.__name__, run)


def lowering_passes(fences: str = "auto", host: Collection[str] = ()) -> list[Pass]:
    """The passes of `lower`. They do not change a module that is already lowered."""
    if fences not in MODES:
        raise CompileError(f"fences is {fences!r}; it must be one of {', '.join(MODES)}")
    return [
        Pass("hoist_host_work", lambda module, _: hoist_host_work(module, host)),
        Pass("tabulate", lambda module, _: tabulate(module)),
        Pass("lift_workspace", lambda module, _: lift_workspace(module)),
        Pass("share_workspace", lambda module, _: share_workspace(module)),
        *map(_on_gemmini, TO_INTRINSICS),
        Pass("place_fences", lambda module, _: place_fences(module, fences)),
        _on_gemmini(lower_pragmas),
    ]


def command_passes() -> list[Pass]:
    """The passes from a lowered module to the commands that a back end takes."""
    return [
        Pass("separate_nests", separate_nests),
        *map(_on_gemmini, TO_COMMANDS),
        Pass("flush_tlb", lambda module, _: flush_tlb(module)),
    ]


@dataclass(frozen=True)
class Pipeline:
    """How a module is compiled. `lower`, `build`, `export`, the tuner and networks all use one."""

    config: Config
    fences: str = "auto"
    host: Collection[str] = ()
    """The tensors and functions that run on the host even if they have local tiles."""
    plugins: Sequence[Plugin] = ()
    optimize: bool = True
    """Whether host functions are optimised."""
    checks: bool = True
    """Whether to check the module after each pass. That is too slow for trials and networks."""
    on_pass: Callable[[float], object] = lambda done: None
    """Called before each built-in pass with the fraction of them that has run."""

    def lower(self, module: Module) -> Module:
        passes = lowering_passes(self.fences, self.host)
        module = self._run(module, passes)
        if added := [step for plugin in self.plugins for step in plugin.passes]:
            # What the plugins add needs lowering and fences too.
            module = self._run(to_module(self._run(module, added)), passes)
        return module

    def to_commands(self, lowered: Module) -> Module:
        return self._run(lowered, command_passes())

    def build(self, module: Module) -> Executable:
        lowered = self.lower(module)
        return Executable(lowered, self.to_commands(lowered), self.config, self.optimize)

    def build_cached(self, module: Module) -> Executable:
        """`build`, kept on disk. The module must use no plugin and nothing that is registered."""

        def parts() -> tuple[Module, Module, dict[str, NativeCode]]:
            commands = self.to_commands(lowered := self.lower(module))
            functions = (each for each in commands.functions if each.target == Target.GEMMINI)
            return lowered, commands, {f.name: NativeCode(f, is_kept=True) for f in functions}

        settings = repr((config_key(self.config), self.fences, sorted(self.host), self.checks))
        lowered, commands, code = cached_build(module, settings, parts)
        return Executable(lowered, commands, self.config, self.optimize, code=code)

    def _run(self, module: Module, passes: Iterable[Pass]) -> Module:
        names = [step.name for step in (*lowering_passes(), *command_passes())]
        for step in passes:
            if step.name in names:
                self.on_pass(names.index(step.name) / len(names))
            before, module = module, _apply(step, module, self.config)
            if self.checks and module != before:
                try:
                    check_module(module)
                except CompileError as error:
                    raise CompileError(f"after the pass {step.name}, {error}") from None
        return module


def _apply(step: Pass, module: Module, config: Config) -> Module:
    try:
        return step.run(module, config)
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        # A module's text can give an intrinsic operands that no schedule would.
        raise CompileError(f"the pass {step.name} cannot handle this module: {error!r}") from error


def to_module(
    source: Schedule | Module, arguments: Sequence[Tensor] | None = None, name: str = "kernel"
) -> Module:
    """A schedule as a module, or a module once it has been checked."""
    if isinstance(source, Schedule):
        return Module((to_function(source, arguments, name),))
    if not isinstance(source, Module):
        raise CompileError(f"only a schedule or a module can be compiled, not {source!r}")
    if arguments is not None:
        raise CompileError("a module declares its own arguments; pass config by name")
    check_module(source)
    check_bounds(source)
    return source


def _pipeline(
    config: Config | None, host: Collection[Tensor | str] = (), **options: Any
) -> Pipeline:
    """A pipeline from the arguments of a public function, which are checked here."""
    if not isinstance(config, Config | None):
        raise CompileError(f"config is {config!r}; it must be a Config")
    named = [host] if isinstance(host, str | Tensor) else host
    names = {each.name if isinstance(each, Tensor) else str(each) for each in named}
    return Pipeline(config or Config(), host=names, **options)


def lower(
    source: Schedule | Module,
    arguments: Sequence[Tensor] | None = None,
    config: Config | None = None,
    *,
    fences: str = "auto",
    name: str = "kernel",
    host: Collection[Tensor | str] = (),
) -> Module:
    """Lower a schedule or module to printable loop IR with moves, intrinsics, rows and fences.

    With `fences="auto"` the fewest fences that make it safe are added. "manual" adds none and
    refuses an unsafe program. "none" neither adds nor checks. A stage with no local tile runs on
    the host, and so does each tensor or function that `host` names.
    """
    return _pipeline(config, host, fences=fences).lower(to_module(source, arguments, name))


def build(
    source: Schedule | Module,
    arguments: Sequence[Tensor] | None = None,
    config: Config | None = None,
    *,
    fences: str = "auto",
    name: str = "kernel",
    host: Collection[Tensor | str] = (),
    enable_optimization_passes: bool = True,
) -> Kernel:
    """Compile a schedule or a module to native code, to call as `kernel(machine, *buffers)`."""
    pipeline = _pipeline(config, host, fences=fences, optimize=enable_optimization_passes)
    return Kernel(pipeline.build(to_module(source, arguments, name)))


def export(
    module: Module,
    path: str | PathLike[str],
    emit: str,
    config: Config | None = None,
    *,
    fences: str = "auto",
    via: str = "c",
    enable_optimization_passes: bool = True,
    plugins: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write a module, lowered or not, as "ir", "llvm", "c", "elf", "so" or "bundle".

    An ELF is built `via` the C or the LLVM IR. `plugins` names files to load beside the installed
    ones. The file is written whole or not at all.
    """
    if emit not in _FORMS:
        raise CompileError(f"emit is {emit!r}; it must be one of {', '.join(_FORMS)}")
    if via not in ("c", "llvm"):
        raise CompileError(f"via is {via!r}; it must be c or llvm")
    if not isinstance(module, Module):
        raise CompileError(f"export takes a module, such as lower gives, not {module!r}")
    loaded = load_plugins([plugins] if isinstance(plugins, str | PathLike) else plugins)
    pipeline = _pipeline(config, fences=fences, plugins=loaded, optimize=enable_optimization_passes)
    data = emit_module(module, pipeline, emit, via=via)
    with open_output(path) as stream:
        stream.write(data)


def emit_module(
    module: Module,
    pipeline: Pipeline,
    emit: str,
    *,
    via: str = "c",
    example: Example | None = None,
    weights: Weights | None = None,
) -> bytes:
    """The contents of the file that `export` writes.

    `example` is what an ELF runs on and expects. If it expects nothing, the outputs are simulated,
    and the inputs that it lacks are seeded. `weights` takes the constants out of C.
    """
    config, optimize = pipeline.config, pipeline.optimize
    module = pipeline.lower(to_module(module))
    for plugin in pipeline.plugins:
        if (output := plugin.take_over(module, config, emit)) is not None:
            return output
    if emit == "ir":
        return (stored_text(module).rstrip("\n") + "\n").encode()
    if emit == "so":
        if not linkage.host_functions(module):
            raise CompileError(f"{module.entry.name} has no host function to put in a library")
        return native.shared_library(host_llvm(module), optimize)
    commands = pipeline.to_commands(module)
    if emit == "bundle":
        return bundle_bytes(module, commands, config, optimize)
    is_llvm = (via if emit == "elf" else emit) == "llvm"
    if is_llvm:
        code = emit_llvm(commands, config, optimize)
    else:
        code = emit_c(module, commands, config, optimize, weights)
    if emit != "elf":
        return code.encode()
    toolchain, sources = find_toolchain(reads_llvm=is_llvm), extern_sources(commands)
    if not (example and example.expected):
        kernel = Executable(module, _without_pragmas(commands), config)
        example = simulated_example(
            kernel, example.given if example else {}, pipeline.fences == "none"
        )
    file = "kernel.ll" if is_llvm else "kernel.c"
    return build_elf(commands, (file, code), sources, example, toolchain)


def linked(module: Module, sources: tuple[str, ...]) -> AbstractContextManager[None]:
    """Within the block, `sources` are the C for each external function that is not registered."""
    names = linkage.extern_calls(module)
    if sources and not names:
        raise CompileError("--link has no effect: the module calls no external function")
    return defaults(dict.fromkeys(names, Extern(sources=sources)))


def _without_pragmas(commands: Module) -> Module:
    """Drop pragma calls, which take no data and may be RISC-V only. Their fences stay."""

    def rule(statement: Stmt) -> Block | None:
        if not isinstance(statement, Call):
            return None
        return (Command(Funct.FENCE),) if is_fence(statement.name) else ()

    return Module(tuple(replace(f, body=rewrite(f.body, rule)) for f in commands.functions))
