"""The methods of `gemmini_sim.Program`, taking index expressions and building IR commands."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Final

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, INDEX
from gemmini_compiler._ir.expressions import Buffer, Expr, Scope, Var
from gemmini_compiler._ir.operands import dram_address, element_stride, local_address
from gemmini_compiler._ir.statements import Allocate, Block, Command, For, If, Stmt, Tile
from gemmini_compiler._ir.traversal import when
from gemmini_sim import Config
from gemmini_sim import _isa as isa
from gemmini_sim._host import Site
from gemmini_sim._isa import Funct, Packer

Index = Expr | int


@dataclass(frozen=True)
class Operand:
    """A tile's address, its shape in this iteration, and its strides."""

    address: Expr
    """A DRAM address, or a local address with its flags."""
    shape: tuple[Expr, ...]
    strides: tuple[int, ...]
    """One for each axis: in bytes for DRAM; otherwise in local rows, and 0 along a row."""


def _index(value: Any, what: str) -> Expr:
    if isinstance(value, Expr) and value.dtype == INDEX:
        return value
    if isinstance(value, Expr) or not hasattr(value, "__index__"):
        raise CompileError(f"{what} is {value!r}; it must be an integer or an index expression")
    return x.Const(int(value))


class _IndexPacker(Packer[Index, Index]):
    def __init__(self, config: Config, take: Callable[[int, Index, Index], None]) -> None:
        super().__init__(config)
        self._take = take

    def command(self, funct: int, rs1: Index = 0, rs2: Index = 0) -> None:
        self._take(funct, rs1, rs2)

    def _put(self, name: str, value: Index, field: isa.Field) -> Expr:
        index = _index(value, name)
        if isinstance(index, x.Const) and index.value >> field.width:
            raise CompileError(
                f"in a command, {name} is {index.value}; it must be from 0 to {2**field.width - 1}"
            )
        return index * (1 << field.low)


class Commands:
    """Collects an intrinsic's commands. `config_*` take numbers; the rest take indices too."""

    GARBAGE: Final = isa.GARBAGE

    def __init__(self, config: Config, site: Site | None) -> None:
        self.config, self._site = config, site
        self._packer = _IndexPacker(config, self.command)
        self._block: list[Stmt] = []

    @contextmanager
    def _nested(self) -> Iterator[list[Stmt]]:
        outer, self._block = self._block, []
        yield self._block
        self._block = outer

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        """The commands of a `with` block are issued only where `condition` holds."""
        with self._nested() as body:
            yield
        test, last = x.condition(condition), self._block[-1] if self._block else None
        if isinstance(last, If) and not last.otherwise and last.condition == ~test:
            self._block[-1] = replace(last, otherwise=tuple(body))
        else:
            self._block += when(test, tuple(body))

    @contextmanager
    def repeat(self, count: Index) -> Iterator[Expr]:
        """The commands of a `with` block are issued `count` times. Yields the counter."""
        extent = _index(count, "the count")
        most = x.bounds(extent)[1]
        counter = Var("step", most) if most > 1 else x.ZERO
        with self._nested() as body:
            yield counter
        loop: Block = (For(counter, extent, (*body,)),) if isinstance(counter, Var) else (*body,)
        self._block += when(x.less(0, extent), loop)

    @staticmethod
    def acc(row: Index, **flags: Any) -> Expr:
        return _index(row, "the row") + Packer.acc(0, **flags)

    def command(self, funct: int, rs1: Index = 0, rs2: Index = 0) -> None:
        if funct not in tuple(Funct):
            raise CompileError(f"no command has the function code {funct!r}")
        words = _index(rs1, "rs1"), _index(rs2, "rs2")
        self._block.append(Command(Funct(funct), *words, self._site))

    def config_ex(self, *arguments: Any, **settings: Any) -> None:
        self._packer.config_ex(*arguments, **settings)

    def config_ld(self, *arguments: Any, **settings: Any) -> None:
        self._packer.config_ld(*arguments, **settings)

    def config_st(self, *arguments: Any, **settings: Any) -> None:
        self._packer.config_st(*arguments, **settings)

    def config_norm(self, *arguments: Any, **settings: Any) -> None:
        self._packer.config_norm(*arguments, **settings)

    def mvin(self, dram: Index, local: Index, *size: Index, **named: Index) -> None:
        self._packer.mvin(dram, local, *size, **named)

    def mvin2(self, dram: Index, local: Index, *size: Index, **named: Index) -> None:
        self._packer.mvin2(dram, local, *size, **named)

    def mvin3(self, dram: Index, local: Index, *size: Index, **named: Index) -> None:
        self._packer.mvin3(dram, local, *size, **named)

    def mvout(self, dram: Index, local: Index, *size: Index, **named: Index) -> None:
        self._packer.mvout(dram, local, *size, **named)

    def preload(self, *given: Index, **named: Index) -> None:
        self._packer.preload(*given, **named)

    def compute_preloaded(self, *given: Index, **named: Index) -> None:
        self._packer.compute_preloaded(*given, **named)

    def compute_accumulated(self, *given: Index, **named: Index) -> None:
        self._packer.compute_accumulated(*given, **named)

    def loop_ws(self, **parameters: Index) -> None:
        self._packer.loop_ws(**parameters)

    def loop_conv_ws(self, **parameters: Index) -> None:
        self._packer.loop_conv_ws(**parameters)


class Expansion(Commands):
    """`Commands` plus members for the built-in intrinsics, which are not public API."""

    def __init__(
        self,
        config: Config,
        site: Site | None,
        allocs: Mapping[Buffer, Allocate],
        repetitions: list[Var] | None,
    ) -> None:
        super().__init__(config, site)
        self._allocs = allocs
        self.repetitions = repetitions
        """The loops around the call, if nothing else uses the local memories while they run."""

    @property
    def block(self) -> list[Stmt]:
        """The statements so far, within the innermost `when` or `repeat`."""
        return self._block

    def operand(self, tile: Tile) -> Operand:
        shape = tuple(span.count for span in tile.spans)
        if tile.buffer.scope == Scope.DRAM:
            size = ELEMENT_BYTES[tile.buffer.dtype]
            strides = tuple(element_stride(tile, n) * size for n in range(len(shape)))
            return Operand(dram_address(tile), shape, strides)
        alloc = self._allocs[tile.buffer]
        assert alloc.layout is not None
        strides = tuple(span.step[alloc.layout.row_dimension] for span in tile.spans)
        return Operand(local_address(tile, alloc), shape, strides)
