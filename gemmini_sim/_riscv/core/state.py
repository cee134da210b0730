"""The state of one hart, its pipeline and its caches."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._dispatch import Dispatch
from gemmini_sim._isa.encoding import Command
from gemmini_sim._native import Items, Link, Record, Span, compiled, i8, i32, u8
from gemmini_sim._riscv.core.floats import FloatUnit
from gemmini_sim._values.dram import Dram
from gemmini_sim._visibility.findings import Access
from gemmini_sim._visibility.model import State as VisibilityState

DISCARD = 32
"""The register that takes the place of x0 as a destination."""
F0 = 64
"""The number by which the scoreboard knows f0."""
REGISTERS = F0 + 32

PAGE_BITS = 12
PAGE_BYTES = 1 << PAGE_BITS
RECENT_PAGES = 1024
DECODED = 1 << 15
"""Room for the instructions of 64 KiB of code."""
NOWHERE = -1
"""An address that no instruction, page or doubleword starts at."""

LINE_BITS = 6
SETS, WAYS = 64, 4
BRANCH_HISTORIES, BRANCH_TARGETS, RETURN_ADDRESSES = 512, 32, 6
CSRS = 4096


class Stop(IntEnum):
    """Why `Core.run` returned."""

    SLICE = 0
    """Nothing happened: run again."""
    LIMIT = 1
    WATCH = 2
    ECALL = 3
    TRAP = 4
    HAZARD = 5
    DISPATCH = 6
    WILD_MOVE = 7
    UNMODELLED = 8
    """A write to a CSR would turn on what the core lacks."""
    SPIN = 9
    OUT_OF_MEMORY = 10
    """`Core.run` raises in place of returning this."""


class Cause(IntEnum):
    """The exception codes of mcause."""

    INSTRUCTION_ACCESS_FAULT = 1
    ILLEGAL_INSTRUCTION = 2
    BREAKPOINT = 3
    LOAD_ADDRESS_MISALIGNED = 4
    LOAD_ACCESS_FAULT = 5
    STORE_ADDRESS_MISALIGNED = 6
    STORE_ACCESS_FAULT = 7
    USER_ECALL = 8
    SUPERVISOR_ECALL = 9
    MACHINE_ECALL = 11


class Instruction(Record):
    """One decoded instruction. A source that it lacks is x0."""

    pc: int
    immediate: int
    bits: i32
    """As fetched, so a compressed one is not expanded."""
    next_slot: i32
    """That of the instruction after it, which the interpreter can then load sooner."""
    op: u8
    rd: u8
    rs1: u8
    rs2: u8
    rs3: u8
    length: i8
    size: i8
    """The bytes that it loads or stores."""
    latency: i8
    """Cycles from its issue to that of an instruction which uses its result."""


class RecentPage(Record):
    address: int
    offset: int
    """From an address in the page to a pointer."""


class Mapping(Record):
    first_page: int
    end_page: int


class Predictor(Record):
    history: int
    was_taken: Annotated[Items[i8], BRANCH_HISTORIES]
    targets: Annotated[Items[int], BRANCH_TARGETS]
    returns: Annotated[Items[int], RETURN_ADDRESSES]
    top: int


class Csr(Record):
    value: int
    writable: int
    """A mask."""
    exists: bool


class Trap(Record):
    cause: int
    """0 for none: with compressed instructions a fetch is never misaligned."""
    pc: int
    value: int


class WildMove(Record):
    index: int
    is_store: bool
    address: int
    """The first byte that has no memory."""


class LogEntry(Record):
    index: int
    pc: int
    funct: int
    rs1: int
    rs2: int
    offered: int
    accepted: int


class Hart(Record):
    x: Annotated[Items[int], REGISTERS]
    ready_at: Annotated[Items[int], REGISTERS]
    """The scoreboard: when an instruction that reads each register can issue."""
    pc: int
    next_pc: int
    cycle: int
    """When the next instruction can issue."""
    instructions: int
    pause_at: int
    """The cycle at which this slice ends."""
    stop: int
    outcome: int
    stepped_pc: int
    """That of the latest instruction that could stop the run."""

    extensions: int
    """As in misa."""
    custom_opcode: int
    splits_misaligned: bool
    stops_at_illegal: bool
    """An illegal instruction may belong to an extension that was asked for: no handler gets it."""
    knows_hart_id: bool
    unmodelled_csr: int
    unmodelled_value: int

    floats: FloatUnit
    float_unit: Link
    privilege: int
    user_mode: bool
    """The environment plays the operating system, so every trap goes to it."""
    csrs: Span[Csr]
    raised: Trap
    trap: Trap
    reserved: int
    loaded: int
    """The result of the latest `load`."""

    dram: Span[Dram]
    mappings: Span[Mapping]
    watched: int
    lowest_pc: int
    highest_pc: int
    """With `lowest_pc`, the bounds of the bytes that have been fetched."""
    pages: Annotated[Items[RecentPage], RECENT_PAGES]

    predictor: Predictor
    divider_free_at: int
    float_divider_free_at: int
    data_lines: Annotated[Items[int], SETS * WAYS]
    """By set and way: 0, or (line number + 1) * 2 + dirty."""
    code_lines: Annotated[Items[int], SETS * WAYS]
    lfsr: int
    l2: Link

    dispatch: Span[Dispatch]
    issue: Link
    values: Link
    wild_move: WildMove
    command: Command
    unfenced: bool
    """The accelerator has had a command since the last fence."""
    log: Span[LogEntry]
    logged: int
    visibility: Span[VisibilityState]
    check: Link
    access: Access

    decoded: Annotated[Items[Instruction], DECODED]
    """By address. It holds only instructions whose line is in `code_lines`."""


@compiled
def slot_of(pc: int) -> int:
    return (pc >> 1) & (DECODED - 1)


@compiled
def decoded_at(hart: Hart, pc: int) -> Instruction:
    """The slot for an address, which may hold another's instruction."""
    return hart.decoded[slot_of(pc)]


@compiled
def fault(hart: Hart, cause: int, value: int) -> bool:
    """Raise an exception. Returns False, as does every instruction that does not retire."""
    hart.raised.cause, hart.raised.value = cause, value
    return False


@compiled
def illegal(hart: Hart, instruction: Instruction) -> bool:
    return fault(hart, Cause.ILLEGAL_INSTRUCTION, instruction.bits & 0xFFFF_FFFF)


@compiled
def halt(hart: Hart, stop: int) -> None:
    """End the slice after the current instruction."""
    hart.stop = max(hart.stop, stop)
    hart.pause_at = 0
