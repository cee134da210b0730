"""Statements, from scalar loops down to commands. A pass replaces one level by the next."""

from dataclasses import dataclass
from enum import StrEnum
from functools import singledispatch

from gemmini_compiler._ir.expressions import ZERO, Buffer, Expr, Register, Var
from gemmini_sim._host import Site
from gemmini_sim._isa import Funct


class Stmt:
    pass


Block = tuple[Stmt, ...]


class Pragma(str):
    """The name of a function that a loop calls, with the source line that asked for it."""

    line = ""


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
    unroll: bool = False
    interleaves: bool = False
    """The moves of the enclosing `Transfer`s are spread over this loop's iterations."""


@dataclass(frozen=True)
class If(Stmt):
    condition: Expr
    body: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class While(Stmt):
    condition: Expr
    body: Block


@dataclass(frozen=True)
class Assign(Stmt):
    register: Register
    value: Expr


@dataclass(frozen=True)
class Layout:
    """How a buffer's elements map to scratchpad or accumulator rows.

    Two dimensions are cut into blocks of `block_rows` x `block_columns`. An element's row is its
    row within its block, plus `strides` times its indices (block numbers, in those two dimensions).
    """

    row_dimension: int
    column_dimension: int
    block_rows: int
    block_columns: int
    strides: tuple[Expr, ...]
    rows: int
    """The number of local rows that one copy takes."""


@dataclass(frozen=True)
class Allocate(Stmt):
    """A buffer that is live while `body` runs. The fields after `body` affect only speed."""

    buffer: Buffer
    body: Block
    copy: Var | None = None
    """For double buffering: a variable, bound here, that counts executions modulo its extent."""
    keep: Var | None = None
    """An enclosing loop during which each distinct tile stays resident, and is loaded only once."""
    banks: tuple[int, ...] = ()
    """The banks that the schedule asked for."""
    move_columns: int = 0
    """The most columns in one move, if the schedule limits them."""
    layout: Layout | None = None
    row: Expr | None = None


@dataclass(frozen=True)
class Transfer(Stmt):
    """The moves that fill a buffer at the start of its `Allocate`, or drain it at the end.

    It just runs `body`, which pipelining may overlap with the previous or the next tile's work.
    """

    body: Block


@dataclass(frozen=True)
class Store(Stmt):
    """Write one element, or where `adds` is 1 combine it with the old one: `old op value`.

    `op` is "+", "max", or "fma", which adds a product of floats and rounds once.
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    adds: Expr = ZERO
    site: Site | None = None
    op: str = "+"


@dataclass(frozen=True)
class Span:
    """One axis of a tile: `count` elements, whose indices in the buffer advance by `step`."""

    step: tuple[int, ...]
    count: Expr


@dataclass(frozen=True)
class Tile:
    """An array whose element (i, j, ...) is `buffer[origin + i * step_i + j * step_j + ...]`.

    Only the row-major position counts, so a span may run on from one row of a buffer to the next.
    """

    buffer: Buffer
    origin: tuple[Expr, ...]
    spans: tuple[Span, ...]

    @property
    def rows(self) -> Span:
        return self.spans[-2]

    @property
    def columns(self) -> Span:
        return self.spans[-1]


Options = tuple[tuple[str, Expr | float], ...]


@dataclass(frozen=True)
class Invoke(Stmt):
    """An intrinsic or a move. It writes its first tile, reads the rest and uses no other DRAM."""

    name: str
    tiles: tuple[Tile, ...]
    options: Options = ()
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
class CallKernel(Stmt):
    """A call of a function of the module, which writes its results into some of `arguments`."""

    name: str
    arguments: tuple[Buffer, ...]
    site: Site | None = None


@dataclass(frozen=True)
class CallPacked(Stmt):
    """A call of a registered external function, which takes `inputs` and then `outputs`."""

    name: str
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    site: Site | None = None


@dataclass(frozen=True)
class Command(Stmt):
    """One RoCC instruction, or the host's fence."""

    funct: Funct
    rs1: Expr = ZERO
    rs2: Expr = ZERO
    site: Site | None = None


class Target(StrEnum):
    GEMMINI = "gemmini"
    """Issues commands and makes calls. It never touches an element itself."""
    HOST = "host"
    """Scalar loops over DRAM, with no commands and no calls."""


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Buffer, ...]
    workspace: tuple[Buffer, ...]
    """Temporary DRAM buffers, which the caller provides but does not read."""
    body: Block
    constants: tuple[Buffer, ...] = ()
    """DRAM buffers with `data`, which are in place before the program starts."""
    target: Target = Target.GEMMINI
    offsets: tuple[int, ...] = ()
    """If given, the byte at which each workspace buffer starts in one block. They may overlap."""

    def __str__(self) -> str:
        return text_of(self)


@dataclass(frozen=True)
class Module:
    """Functions with different names. The last is the entry, and each calls only earlier ones."""

    functions: tuple[Function, ...]

    @property
    def entry(self) -> Function:
        return self.functions[-1]

    def __str__(self) -> str:
        return text_of(self)


@singledispatch
def text_of(node: object) -> str:
    """The text of a function or a module. `printer`, which imports this file, registers both."""
    raise TypeError(f"{type(node).__name__} has no text")
