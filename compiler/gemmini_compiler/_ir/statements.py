"""Statements, from scalar loops down to commands. A pass replaces one level by the next."""

from __future__ import annotations

from dataclasses import dataclass

from gemmini_compiler._ir.expressions import ZERO, Buffer, Expr, Var
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._site import Site


class Stmt:
    pass


Block = tuple[Stmt, ...]


@dataclass(frozen=True)
class For(Stmt):
    """Run `body` with `var` in `range(extent)`. The extent is at least 1."""

    var: Var
    extent: Expr
    body: Block
    prologue: tuple[str, ...] = ()
    epilogue: tuple[str, ...] = ()
    tensorize: str | None = None
    """The intrinsic that is to replace this loop."""


@dataclass(frozen=True)
class If(Stmt):
    condition: Expr
    body: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Layout:
    """How a buffer lies in local rows.

    Two of its dimensions are cut into blocks of `block_rows` x `block_columns`. The blocks are in
    row-major order, `pitch` rows apart, and the other dimensions are outermost.
    """

    row_dimension: int
    column_dimension: int
    block_rows: int
    block_columns: int
    pitch: int


@dataclass(frozen=True)
class Allocate(Stmt):
    """A buffer that lives while `body` runs. Successive runs take turns among `copies` places."""

    buffer: Buffer
    body: Block
    copies: int = 1
    layout: Layout | None = None
    row: Expr | None = None


@dataclass(frozen=True)
class Store(Stmt):
    """Write one element, or add to it where `adds` is 1."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    adds: Expr = ZERO
    site: Site | None = None


@dataclass(frozen=True)
class Tile:
    """A matrix whose element (r, c) is `buffer[origin + r * row_step + c * column_step]`."""

    buffer: Buffer
    origin: tuple[Expr, ...]
    row_step: tuple[int, ...]
    column_step: tuple[int, ...]
    rows: Expr
    columns: Expr


@dataclass(frozen=True)
class Invoke(Stmt):
    """An intrinsic. It writes its first tile and reads the others."""

    name: str
    tiles: tuple[Tile, ...]
    options: tuple[tuple[str, Expr | float], ...] = ()
    site: Site | None = None

    def index_option(self, name: str) -> Expr:
        """An option that is an index, or 0 if it is absent."""
        value = dict(self.options).get(name)
        return value if isinstance(value, Expr) else ZERO


@dataclass(frozen=True)
class Call(Stmt):
    """A call of an external `void(void)` function."""

    name: str
    site: Site | None = None


@dataclass(frozen=True)
class Command(Stmt):
    """One RoCC instruction, or the host's fence."""

    funct: Funct
    rs1: Expr = ZERO
    rs2: Expr = ZERO
    site: Site | None = None


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Buffer, ...]
    workspace: tuple[Buffer, ...]
    """DRAM buffers that the caller provides but does not look at."""
    body: Block

    def __str__(self) -> str:
        from gemmini_compiler._ir.printer import Printer

        return Printer().function(self)
