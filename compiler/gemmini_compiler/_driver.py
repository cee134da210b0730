"""The order of the passes."""

from collections.abc import Sequence

from gemmini_compiler._backends.kernel import Kernel
from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.statements import Function
from gemmini_compiler._language.nests import to_function
from gemmini_compiler._language.schedule import Schedule
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._passes.commands import encode_commands
from gemmini_compiler._passes.fences import MODES, place_fences
from gemmini_compiler._passes.layouts import choose_layouts
from gemmini_compiler._passes.moves import select_moves
from gemmini_compiler._passes.pragmas import lower_pragmas
from gemmini_compiler._passes.rows import assign_rows
from gemmini_compiler._passes.simplify import simplify
from gemmini_compiler._passes.tensorize import tensorize
from gemmini_compiler._passes.weights import keep_weights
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
    function = tensorize(function, config)
    function = choose_layouts(function, config)
    function = select_moves(function, config)
    function = assign_rows(function, config)
    function = place_fences(function, fences)
    function = lower_pragmas(function)
    return keep_weights(function)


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
    return Kernel(function, simplify(encode_commands(function, config)), config)
