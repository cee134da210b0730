"""The order of the passes."""

from collections.abc import Sequence

from gemmini_compiler._backends.kernel import Kernel
from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.statements import Function, Store
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._language.nests import to_function
from gemmini_compiler._language.schedule import Schedule
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._passes.accelerator import TO_COMMANDS, TO_INTRINSICS
from gemmini_compiler._passes.fences import MODES, place_fences
from gemmini_compiler._passes.pragmas import lower_pragmas
from gemmini_sim._config import Config


def lower(
    schedule: Schedule,
    arguments: Sequence[Tensor],
    config: Config | None = None,
    *,
    fences: str = "auto",
    name: str = "kernel",
) -> Function:
    """A schedule as loop IR, to print: its moves, intrinsics, local rows and fences.

    With `fences="auto"` the fewest fences that make it safe are added. "manual" adds none and
    refuses an unsafe schedule. "none" neither adds nor checks.
    """
    if fences not in MODES:
        raise CompileError(f"fences is {fences!r}; it must be one of {', '.join(MODES)}")
    config = config or Config()
    if config.element != "int8" or config.dataflow == "os":
        raise CompileError(
            "the compiler needs int8 elements and the weight-stationary dataflow; "
            f"this build has element {config.element} and dataflow {config.dataflow}"
        )
    function = to_function(schedule, arguments, name)
    for step in TO_INTRINSICS:
        function = step(function, config)
    for store in find(function.body, Store):
        raise CompileError(f"{store.buffer.name} is computed by scalar loops")
    function = place_fences(function, fences)
    return lower_pragmas(function)


def build(
    schedule: Schedule,
    arguments: Sequence[Tensor],
    config: Config | None = None,
    *,
    fences: str = "auto",
    name: str = "kernel",
) -> Kernel:
    """Compile a schedule, as `lower` takes it, to native code: `kernel(machine, *buffers)`."""
    config = config or Config()
    function = lower(schedule, arguments, config, fences=fences, name=name)
    commands = function
    for step in TO_COMMANDS:
        commands = step(commands, config)
    return Kernel(function, commands, config)
