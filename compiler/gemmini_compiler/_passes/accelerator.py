"""The passes that rewrite one Gemmini function at a time, in the order in which they run."""

from collections.abc import Callable

from gemmini_compiler._ir.statements import Function
from gemmini_compiler._passes.buffering import schedule_buffers
from gemmini_compiler._passes.commands import encode_moves
from gemmini_compiler._passes.configuration import hoist_configuration
from gemmini_compiler._passes.expand import expand_intrinsics
from gemmini_compiler._passes.features import check_features
from gemmini_compiler._passes.layouts import choose_layouts
from gemmini_compiler._passes.moves import select_moves
from gemmini_compiler._passes.pooling import select_pooling
from gemmini_compiler._passes.rows import assign_rows
from gemmini_compiler._passes.scalar_loops import refuse_scalar_loops
from gemmini_compiler._passes.simplify import simplify
from gemmini_compiler._passes.tensorize import tensorize
from gemmini_compiler._passes.tile_sites import name_tiles
from gemmini_compiler._passes.unclaimed import fence_unclaimed_rows
from gemmini_compiler._passes.uniform_fills import fill_by_array
from gemmini_compiler._passes.weights import keep_weights
from gemmini_sim import Config

FunctionPass = Callable[[Function, Config], Function]

TO_INTRINSICS: tuple[FunctionPass, ...] = (
    fill_by_array,
    tensorize,
    select_pooling,
    choose_layouts,
    select_moves,
    check_features,
    assign_rows,
    refuse_scalar_loops,
)
"""Lower scalar loops to intrinsics on tiles with local rows. Fences are placed on the result."""

TO_COMMANDS: tuple[FunctionPass, ...] = (
    name_tiles,
    keep_weights,
    fence_unclaimed_rows,
    expand_intrinsics,
    encode_moves,
    schedule_buffers,
    simplify,
    hoist_configuration,
)
"""Lower intrinsics to the control flow, calls and commands that a back end takes."""
