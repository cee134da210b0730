"""The order of the passes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.expressions import Scope
from gemmini_compiler._ir.statements import Allocate, Function, Module, Store, Target
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._ir.wellformed import check_module
from gemmini_compiler._ir.wellformed_bounds import check_bounds
from gemmini_compiler._language.functions import to_function
from gemmini_compiler._language.schedule import Schedule
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._passes.accelerator import TO_COMMANDS, TO_INTRINSICS, FunctionPass
from gemmini_compiler._passes.commands import flush_tlb
from gemmini_compiler._passes.fences import MODES, place_fences
from gemmini_compiler._passes.hoist import hoist_host_work
from gemmini_compiler._passes.neighbours import separate_nests
from gemmini_compiler._passes.pragmas import lower_pragmas
from gemmini_compiler._passes.workspace import lift_workspace, share_workspace
from gemmini_compiler._runtime.kernel import Kernel
from gemmini_sim._config import Config


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Module, Config], Module]


def _on_gemmini(step: FunctionPass) -> Pass:
    """A pass that applies `step` to each Gemmini function."""

    def run(module: Module, config: Config) -> Module:
        functions = module.functions
        return Module(
            tuple(step(f, config) if f.target == Target.GEMMINI else f for f in functions)
        )

    return Pass(step.__name__, run)


def refuse_scalar_loops(function: Function, config: Config) -> Function:
    for store in find(function.body, Store):
        raise CompileError(
            f"{store.buffer.name} is computed by scalar loops in a nest that uses the accelerator; "
            "tensorize them, or name the tensor in host=[...]"
        )
    for each in find(function.body, Allocate):
        if each.buffer.scope == Scope.DRAM:
            raise CompileError(f"only host code has temporaries; make {each.buffer.name} workspace")
    return function


def lowering_passes(fences: str = "auto", host: Collection[str] = ()) -> list[Pass]:
    """From scalar loops to what `lower` returns. They leave such a module as it is."""
    if fences not in MODES:
        raise CompileError(f"fences is {fences!r}; it must be one of {', '.join(MODES)}")
    return [
        Pass("hoist_host_work", lambda module, _: hoist_host_work(module, host)),
        Pass("lift_workspace", lambda module, _: lift_workspace(module)),
        Pass("share_workspace", lambda module, _: share_workspace(module)),
        *map(_on_gemmini, (*TO_INTRINSICS, refuse_scalar_loops)),
        Pass("place_fences", lambda module, _: place_fences(module, fences)),
        _on_gemmini(lower_pragmas),
    ]


def command_passes() -> list[Pass]:
    """From what `lower` returns to what a back end takes."""
    return [
        Pass("separate_nests", separate_nests),
        *map(_on_gemmini, TO_COMMANDS),
        Pass("flush_tlb", lambda module, _: flush_tlb(module)),
    ]


def run_passes(
    module: Module, passes: Iterable[Pass], config: Config, *, check: bool = True
) -> Module:
    """With `check`, each pass that changes the module must leave it well formed."""
    for step in passes:
        before, module = module, _run(step, module, config)
        if check and module != before:
            try:
                check_module(module)
            except CompileError as error:
                raise CompileError(f"after the pass {step.name}, {error}") from None
    return module


def _run(step: Pass, module: Module, config: Config) -> Module:
    try:
        return step.run(module, config)
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        # A module's text can give an intrinsic operands that no schedule would.
        raise CompileError(f"the pass {step.name} cannot handle this module: {error!r}") from error


def to_commands(lowered: Module, config: Config) -> Module:
    return run_passes(lowered, command_passes(), config)


def to_module(source: Schedule | Module, arguments: Sequence[Tensor] | None, name: str) -> Module:
    if isinstance(source, Schedule):
        return Module((to_function(source, arguments, name),))
    if not isinstance(source, Module):
        raise CompileError(f"only a schedule or a module can be compiled, not {source!r}")
    if arguments is not None:
        raise CompileError("a module declares its own arguments; pass config by name")
    check_module(source)
    check_bounds(source)
    return source


def _config_or_default(config: Config | None) -> Config:
    if not isinstance(config, Config | None):
        raise CompileError(f"config is {config!r}; it must be a Config")
    return config or Config()


def lower(
    source: Schedule | Module,
    arguments: Sequence[Tensor] | None = None,
    config: Config | None = None,
    *,
    fences: str = "auto",
    name: str = "kernel",
    host: Collection[Tensor | str] = (),
) -> Module:
    """A schedule or a module as loop IR, to print: its moves, intrinsics, local rows and fences.

    With `fences="auto"` the fewest fences that make it safe are added. "manual" adds none and
    refuses an unsafe program. "none" neither adds nor checks. A stage with no local tile runs on
    the host, and so does each tensor or function that `host` names.
    """
    config = _config_or_default(config)
    named = [host] if isinstance(host, str | Tensor) else host
    names = {each.name if isinstance(each, Tensor) else str(each) for each in named}
    return run_passes(to_module(source, arguments, name), lowering_passes(fences, names), config)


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
    """Compile what `lower` takes to native code: `kernel(machine, *buffers)`."""
    config = _config_or_default(config)
    lowered = lower(source, arguments, config, fences=fences, name=name, host=host)
    return Kernel(lowered, to_commands(lowered, config), config, enable_optimization_passes)
