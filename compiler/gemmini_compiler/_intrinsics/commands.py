"""The vocabulary of `gemmini_sim.Program`, on index expressions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Final

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, INDEX
from gemmini_compiler._ir.expressions import Buffer, Expr, Scope, Var
from gemmini_compiler._ir.operands import dram_address, element_stride, local_address, word
from gemmini_compiler._ir.statements import Allocate, Block, Command, For, If, Stmt, Tile
from gemmini_compiler._ir.traversal import when
from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.loops.fields import CONV, MATMUL, Parameter
from gemmini_sim._program import Program
from gemmini_sim._site import Site

Index = Expr | int


@dataclass(frozen=True)
class Operand:
    """Where a tile is, and how much of it there is this time."""

    address: Expr
    """In DRAM, or a local address with its flags."""
    shape: tuple[Expr, ...]
    strides: tuple[int, ...]
    """From one index to the next: bytes in DRAM, and otherwise local rows, 0 along a row."""


def _index(value: Any, what: str) -> Expr:
    if isinstance(value, Expr) and value.dtype == INDEX:
        return value
    if isinstance(value, Expr) or not hasattr(value, "__index__"):
        raise CompileError(f"{what} is {value!r}; it must be an integer or an index expression")
    return x.Const(int(value))


class Commands:
    """Collects an intrinsic's commands. Configuration takes numbers; the rest takes indices too."""

    GARBAGE: Final = e.GARBAGE

    def __init__(
        self,
        config: Config,
        homes: Mapping[Buffer, Allocate],
        site: Site | None,
        repetitions: list[Var] | None,
    ) -> None:
        self.config = config
        self._repetitions = repetitions
        """The loops around the call, if nothing else uses the local memories while they run."""
        self._homes, self._site = homes, site
        self._program = Program(config)
        self._block: list[Stmt] = []

    def _operand(self, tile: Tile) -> Operand:
        shape = tuple(span.count for span in tile.spans)
        if tile.buffer.scope == Scope.DRAM:
            size = ELEMENT_BYTES[tile.buffer.dtype]
            strides = tuple(element_stride(tile, n) * size for n in range(len(shape)))
            return Operand(dram_address(tile), shape, strides)
        home = self._homes[tile.buffer]
        assert home.layout is not None
        strides = tuple(span.step[home.layout.row_dimension] for span in tile.spans)
        return Operand(local_address(tile, home), shape, strides)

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
        """The commands of a `with` block are issued `count` times. It gives the counter."""
        extent = _index(count, "the count")
        most = x.bounds(extent)[1]
        counter = Var("step", most) if most > 1 else x.ZERO
        with self._nested() as body:
            yield counter
        loop: Block = (For(counter, extent, (*body,)),) if isinstance(counter, Var) else (*body,)
        self._block += when(x.less(0, extent), loop)

    @staticmethod
    def acc(row: Index, **flags: Any) -> Expr:
        return _index(row, "the row") + Program.acc(0, **flags)

    def command(self, funct: int, rs1: Index = 0, rs2: Index = 0) -> None:
        if funct not in tuple(Funct):
            raise CompileError(f"no command has the function code {funct!r}")
        words = _index(rs1, "rs1"), _index(rs2, "rs2")
        self._block.append(Command(Funct(funct), *words, self._site))

    def _configure(self, method: Any, *arguments: Any, **settings: Any) -> None:
        start = len(self._program)
        method(*arguments, **settings)
        for funct, rs1, rs2, *_ in self._program._commands[start:]:
            self.command(funct, rs1 % 2**64, rs2 % 2**64)

    def config_ex(self, *arguments: Any, **settings: Any) -> None:
        self._configure(self._program.config_ex, *arguments, **settings)

    def config_ld(self, *arguments: Any, **settings: Any) -> None:
        self._configure(self._program.config_ld, *arguments, **settings)

    def config_st(self, *arguments: Any, **settings: Any) -> None:
        self._configure(self._program.config_st, *arguments, **settings)

    def config_norm(self, *arguments: Any, **settings: Any) -> None:
        self._configure(self._program.config_norm, *arguments, **settings)

    def _matrix(self, address: Index, cols: Index | None = None, rows: Index | None = None) -> Expr:
        dim = self.config.dim
        return word(
            (e.LOCAL_ADDRESS, _index(address, "a local address")),
            (e.COLUMNS, _index(dim if cols is None else cols, "cols")),
            (e.ROWS, _index(dim if rows is None else rows, "rows")),
        )

    def mvin(self, dram: Index, local: Index, *size: Index, **named: Index) -> None:
        self.command(Funct.MVIN, dram, self._matrix(local, *size, **named))

    def mvin2(self, dram: Index, local: Index, *size: Index, **named: Index) -> None:
        self.command(Funct.MVIN2, dram, self._matrix(local, *size, **named))

    def mvin3(self, dram: Index, local: Index, *size: Index, **named: Index) -> None:
        self.command(Funct.MVIN3, dram, self._matrix(local, *size, **named))

    def mvout(self, dram: Index, local: Index, *size: Index, **named: Index) -> None:
        self.command(Funct.MVOUT, dram, self._matrix(local, *size, **named))

    def _execute(self, funct: Funct, names: tuple[str, str], *given: Any, **named: Any) -> None:
        """Two matrices, as `Program` takes them: both addresses, then each one's size."""
        sizes = [f"{name}_{side}" for name in names for side in ("cols", "rows")]
        keys = [*names, *sizes]
        values = {names[1]: e.GARBAGE} | dict(zip(keys, given, strict=False)) | named
        if len(given) > len(keys) or values.keys() - keys or names[0] not in values:
            raise CompileError(f"{funct.name.lower()} takes {', '.join(keys)}")
        words = (
            self._matrix(values[name], values.get(f"{name}_cols"), values.get(f"{name}_rows"))
            for name in names
        )
        self.command(funct, *words)

    def preload(self, *given: Index, **named: Index) -> None:
        self._execute(Funct.PRELOAD, ("bd", "c"), *given, **named)

    def compute_preloaded(self, *given: Index, **named: Index) -> None:
        self._execute(Funct.COMPUTE_PRELOADED, ("a", "bd"), *given, **named)

    def compute_accumulated(self, *given: Index, **named: Index) -> None:
        self._execute(Funct.COMPUTE_ACCUMULATED, ("a", "bd"), *given, **named)

    def _loop(self, start: Funct, table: dict[str, Parameter], given: dict[str, Index]) -> None:
        words = [x.as_expr(0)] * (1 + max(parameter.word for parameter in table.values()))
        for name, value in given.items():
            if name not in table:
                raise CompileError(f"{start.name} has no {name!r}; try {', '.join(table)}")
            place, low, width = table[name]
            index = _index(value, name)
            if isinstance(index, x.Const) and index.value >> width:
                raise CompileError(
                    f"{start.name}'s {name} is {index.value}; it must be from 0 to {2**width - 1}"
                )
            words[place] += index * (1 << low)
        for place in [*range(1, len(words) // 2), 0]:
            self.command(start + place, words[2 * place], words[2 * place + 1])

    def loop_ws(self, **parameters: Index) -> None:
        self._loop(Funct.LOOP_WS, MATMUL, parameters)

    def loop_conv_ws(self, **parameters: Index) -> None:
        self._loop(Funct.LOOP_CONV_WS, CONV, parameters)
