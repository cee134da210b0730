"""From a module to a file: plugins, and then the back end that was asked for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from gemmini_compiler._codegen import linkage
from gemmini_compiler._codegen.elf import build_elf, extern_sources
from gemmini_compiler._codegen.host_llvm import host_llvm
from gemmini_compiler._codegen.riscv_c import emit_c
from gemmini_compiler._codegen.riscv_llvm import emit_llvm
from gemmini_compiler._codegen.toolchain import find_toolchain
from gemmini_compiler._driver import lower, run_passes, to_commands
from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import is_fence
from gemmini_compiler._ir.parser import stored_text
from gemmini_compiler._ir.statements import Block, Call, Command, Module, Stmt
from gemmini_compiler._ir.traversal import rewrite
from gemmini_compiler._plugins import Plugin, load_plugins
from gemmini_compiler._runtime import native
from gemmini_compiler._runtime.bundle import bundle_bytes
from gemmini_compiler._runtime.example import Example, simulated_example
from gemmini_compiler._runtime.kernel import Kernel
from gemmini_sim._config import Config
from gemmini_sim._files import open_output
from gemmini_sim._isa.encoding import Funct

_FORMS = "ir", "llvm", "c", "elf", "so", "bundle"


@dataclass(frozen=True, kw_only=True)
class Request:
    emit: str
    config: Config
    fences: str = "auto"
    via: str = "c"
    optimize: bool = True
    plugins: Sequence[Plugin] = ()
    example: Callable[[Kernel], Example] | None = None
    """What an ELF runs on, and expects. By default the simulator's outputs for seeded inputs."""

    def __post_init__(self) -> None:
        if self.emit not in _FORMS:
            raise CompileError(f"emit is {self.emit!r}; it must be one of {', '.join(_FORMS)}")
        if self.via not in ("c", "llvm"):
            raise CompileError(f"via is {self.via!r}; it must be c or llvm")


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
    request = Request(
        emit=emit,
        config=config or Config(),
        fences=fences,
        via=via,
        optimize=enable_optimization_passes,
        plugins=load_plugins([plugins] if isinstance(plugins, str | PathLike) else plugins),
    )
    if not isinstance(module, Module):
        raise CompileError(f"export takes a module, such as lower gives, not {module!r}")
    save(compile_module(module, request), Path(path))


def save(data: bytes, path: Path) -> None:
    with open_output(path) as stream:
        stream.write(data)


def compile_module(module: Module, request: Request) -> bytes:
    config = request.config
    module = lower(module, config=config, fences=request.fences)
    if passes := [step for plugin in request.plugins for step in plugin.passes]:
        # What they add needs its fences too.
        module = lower(run_passes(module, passes, config), config=config, fences=request.fences)
    for plugin in request.plugins:
        if (output := plugin.take_over(module, config, request.emit)) is not None:
            return output
    return _built_in(module, request)


def _built_in(module: Module, request: Request) -> bytes:
    config, optimize = request.config, request.optimize
    if request.emit == "ir":
        return (stored_text(module).rstrip("\n") + "\n").encode()
    if request.emit == "so":
        if not linkage.host_functions(module):
            raise CompileError(f"{module.entry.name} has no host function to put in a library")
        return native.shared_library(host_llvm(module), optimize)
    commands = to_commands(module, config)
    if request.emit == "bundle":
        return bundle_bytes(module, commands, config, optimize)
    is_llvm = (request.via if request.emit == "elf" else request.emit) == "llvm"
    code = (
        emit_llvm(commands, config, optimize)
        if is_llvm
        else emit_c(module, commands, config, optimize)
    )
    if request.emit != "elf":
        return code.encode()
    toolchain, sources = find_toolchain(reads_llvm=is_llvm), extern_sources(commands)
    kernel = Kernel(module, _without_pragmas(commands), config)
    may_race = request.fences == "none"
    example = request.example(kernel) if request.example else simulated_example(kernel, may_race)
    file = "kernel.ll" if is_llvm else "kernel.c"
    return build_elf(commands, (file, code), sources, example, toolchain)


def _without_pragmas(commands: Module) -> Module:
    """Their functions take no data, and their C may be for RISC-V alone. Their fences stay."""

    def rule(statement: Stmt) -> Block | None:
        if not isinstance(statement, Call):
            return None
        return (Command(Funct.FENCE),) if is_fence(statement.name) else ()

    return Module(tuple(replace(f, body=rewrite(f.body, rule)) for f in commands.functions))
