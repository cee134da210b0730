"""What the passes and the interpreter need to know about an intrinsic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._intrinsics.commands import Expansion
from gemmini_compiler._ir.expressions import Expr, bounds
from gemmini_compiler._ir.statements import Invoke, Stmt
from gemmini_sim import Config

Meaning = Callable[[list[NDArray[Any]], dict[str, Any]], None]
"""Takes writable views of an `Invoke`'s tiles, the destination first, and its options' values."""


@dataclass(frozen=True)
class Intrinsic:
    match: Callable[[Stmt, Config], Invoke]
    """Gives the call that is equivalent to a loop, or raises a `CompileError` with the reason."""
    emit: Callable[[Expansion, Invoke], None]
    """Issues a call's commands, starting with all the config commands that they need."""
    meaning: Meaning
    takes_sums: bool = False
    """Whether `match` takes and replaces the `Allocate` of the loop's sums, if there is one."""


def widened(view: NDArray[Any]) -> NDArray[Any]:
    """The elements converted to the accumulator's type. A bfloat16 is held as its bits."""
    if view.dtype == np.uint16:
        return (view.astype(np.uint32) << 16).view(np.float32)
    return view.astype(np.float32 if view.dtype.kind == "f" else np.int32)


def constant(call: Invoke, option: str) -> int:
    """An option that is a whole number, or 0 if it is absent."""
    return bounds(call.index_option(option))[1]


def most(count: Expr) -> int:
    return bounds(count)[1]
