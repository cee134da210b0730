"""The computations that `tensorize` can put in place of loops, by name."""

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.conv_loop import CONV_LOOP
from gemmini_compiler._intrinsics.intrinsic import Intrinsic, Meaning
from gemmini_compiler._intrinsics.matmul_loop import MATMUL_LOOP
from gemmini_compiler._intrinsics.normalizer import NORMALIZATIONS
from gemmini_compiler._intrinsics.product import PRODUCTS
from gemmini_compiler._ir.expressions import Scope
from gemmini_compiler._ir.statements import Invoke

INTRINSICS: dict[str, Intrinsic] = {
    **PRODUCTS,
    "loop_ws": MATMUL_LOOP,
    "loop_conv_ws": CONV_LOOP,
    **NORMALIZATIONS,
}


def lookup(name: str) -> Intrinsic:
    if not isinstance(name, str) or name not in INTRINSICS:
        raise CompileError(f"no intrinsic is called {name!r}; there is {', '.join(INTRINSICS)}")
    return INTRINSICS[name]


def meaning(name: str) -> Meaning:
    """What an `Invoke` of this name does to its tiles."""
    return lookup(name).meaning


def works_from_dram(call: Invoke) -> bool:
    """Whether every operand of an intrinsic is in DRAM. Such a call may use any local row."""
    return call.name in INTRINSICS and all(tile.buffer.scope == Scope.DRAM for tile in call.tiles)
