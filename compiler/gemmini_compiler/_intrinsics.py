"""The computations that `tensorize` can put in place of loops, each defined by those loops."""

from collections.abc import Callable
from dataclasses import dataclass

from gemmini_compiler._ir.expressions import ONE, Buffer, Load, Scope, Var
from gemmini_compiler._ir.statements import Store
from gemmini_sim._config import Config


@dataclass(frozen=True)
class Pattern:
    """A statement in a nest of loops, in any order, that are at most as long as `axes`.

    Each buffer stands for a tile in its scope, and is indexed by a row axis and a column axis.
    """

    axes: tuple[Var, ...]
    statement: Store


def _matmul(config: Config) -> Pattern:
    i, j, k = Var("i", config.dim), Var("j", config.dim), Var("k", config.dim, reduces=True)
    shape = config.dim, config.dim
    a = Load(Buffer("a", shape, "int8", Scope.SCRATCHPAD), (i, k))
    b = Load(Buffer("b", shape, "int8", Scope.SCRATCHPAD), (k, j))
    c = Buffer("c", shape, "int32", Scope.ACCUMULATOR)
    return Pattern((i, j, k), Store(c, (i, j), a.astype("int32") * b.astype("int32"), adds=ONE))


INTRINSICS: dict[str, Callable[[Config], Pattern]] = {"matmul": _matmul}
