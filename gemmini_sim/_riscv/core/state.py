"""The state of one hart, its pipeline and its caches."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._dispatch import Dispatch
from gemmini_sim._isa.encoding import Command
from gemmini_sim._isa.page_map import PAGE_BITS as PAGE_BITS
from gemmini_sim._isa.page_map import PAGE_BYTES as PAGE_BYTES
from gemmini_sim._isa.page_map import PageMap
from gemmini_sim._native import Items, Link, Record, Span, compiled, i8, i32, u8
from gemmini_sim._riscv.core.floats import FloatUnit
from gemmini_sim._timing.host import Pages, Walk
from gemmini_sim._timing.latencies import HOST_WAYS
from gemmini_sim._values.dram import Dram
from gemmini_sim._visibility.findings import Access
from gemmini_sim._visibility.model import State as VisibilityState

DISCARD = 32
"""A spare register that takes the writes to x0, so that x0 stays zero."""
F0 = 64
"""f0's index in the scoreboard."""
REGISTERS = F0 + 32

RECENT_PAGES, CODE_PAGES = 8192, 64
SUSPENDED = 8
"""Set in the address of a recent page whose next use must ask the TLB."""
TLB_GROUPS, TLB_SUPERPAGES, WALKER_ENTRIES = 8, 4, 8
GROUP_PAGES = 4
"""An entry of a TLB has one tag for this many aligned pages."""
GROUP_BITS = PAGE_BITS + 2
UNPAGED = -1
DMA_ENTRIES = 512
MOST_FRAMES = 1 << 17
"""Two for each row of the largest pooled image."""
DECODED = 1 << 15
"""The slots in the cache of decoded instructions: enough for 64 KiB of code."""
NOWHERE = -1
"""An address that no instruction, page or doubleword starts at."""
EVICTED = 1
"""Set in the pc of a decoded instruction whose line has left the instruction cache."""
BLOCK_INSTRUCTIONS = 48
"""The most that are translated as one block."""
LONGEST_INSTRUCTION = 100
"""More cycles than a translated instruction can wait and stall for, unless it calls `reach`."""
HOT_BLOCKS = 256
"""The most that one slice reports."""
FOREVER = 1 << 60
"""A cycle that no run passes."""
INTERRUPT = -1 << 63
"""The bit of mcause that marks an interrupt."""

LINE_BITS = 6
SETS, WAYS = 64, HOST_WAYS
"""A set has room for this many ways, of which `Hart.ways` are used."""
BRANCH_HISTORIES, BRANCH_TARGETS, RETURN_ADDRESSES = 512, 32, 6
CSRS = 4096


class Stop(IntEnum):
    """Why `Core.run` returned."""

    SLICE = 0
    """The time slice ended: run again."""
    LIMIT = 1
    WATCH = 2
    """A store hit the watchpoint, which is on tohost."""
    ECALL = 3
    TRAP = 4
    HAZARD = 5
    DISPATCH = 6
    WILD_MOVE = 7
    UNMODELLED = 8
    """A write to a CSR would turn on a feature that the core lacks."""
    SPIN = 9
    OUT_OF_MEMORY = 10
    """`Core.run` raises an error and never returns this."""
    DEVICE = 11
    """An access to a device needs `Core.serve_device`."""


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
    INSTRUCTION_PAGE_FAULT = 12
    LOAD_PAGE_FAULT = 13
    STORE_PAGE_FAULT = 15


class Instruction(Record):
    """One decoded instruction. A source register that it does not use is x0."""

    pc: int
    immediate: int
    """For a float operation, the stages of its pipeline; 0 if it uses none."""
    bits: i32
    """As fetched, so a compressed one is not expanded."""
    next_slot: i32
    """The slot of the next instruction, computed in advance to speed up the interpreter."""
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
    """Added to a simulated address in the page, it gives a pointer."""
    loadable: int
    storable: int
    """A bit for each open line: translated code may access it with no stall and no check."""
    to_physical: int
    """Added to an address in the page, it gives the physical one."""
    is_writable: bool
    is_entered: bool
    """It is listed in `Hart.entered`."""
    openness: u8
    """CLOSED, LISTED or PLAIN."""
    unused: Annotated[Items[int], 2]
    """This makes the size a power of two."""


class TlbEntry(Record):
    start: int
    span_bits: int
    """log2 of the bytes that it covers; 0 if it is empty."""
    leaves: Annotated[Items[int], GROUP_PAGES]
    """The page-table entry of each page of a group, or 0. A superpage uses the first."""


class Tlb(Record):
    is_for_code: bool
    privilege: int
    """The mode that its accesses are made in, or UNPAGED."""
    status: int
    entries: Annotated[Items[TlbEntry], TLB_GROUPS + TLB_SUPERPAGES]
    victim: int
    spared: int
    """How many victims have been spared since the last replacement."""
    superpage_victim: int


class Walker(Record):
    """Its cache of non-leaf entries, by their addresses."""

    count: int
    uses: int
    places: Annotated[Items[int], WALKER_ENTRIES]
    entries: Annotated[Items[int], WALKER_ENTRIES]
    used_at: Annotated[Items[int], WALKER_ENTRIES]


class DmaEntry(Record):
    address: int
    leaf: int
    page_bits: int
    """0 in an empty filter."""
    engine: int
    """The one that last asked for it."""
    age: int
    """The misses of other groups since then, in program order."""
    displaced: Annotated[Items[int], 2]
    """By engine, those among them that come after it in every order."""


class DmaTlb(Record):
    is_used: bool
    """Paging has been on."""
    has_lost_frames: bool
    groups: int
    lifetime: int
    """After this many misses of other groups, an entry is certainly gone."""
    fences: int
    is_stale: bool
    entry_place: int
    """With `is_stale`, about the latest translation: where a walk may read, or NOWHERE."""
    fresh: DmaEntry
    filters: Annotated[Items[DmaEntry], 2]
    count: int
    entries: Annotated[Items[DmaEntry], DMA_ENTRIES]
    """All that it may hold."""


class Block(Record):
    """The translation of a run of instructions that only the last can branch out of."""

    pc: int
    code: int
    words: Span[i32]
    """The `Instruction.bits` that it was made from. Empty if there is no block."""


class Translations(Record):
    threshold: int
    hot_count: int
    blocks: Span[Block]
    entries: Span[int]
    """By slot, and both empty until the first translation. An entry is the code that a jump goes
    to: a block's own only while `decoded` holds all of its instructions, and otherwise `leave`."""
    leave: int
    enter: Link
    open_count: int

    hot: Annotated[Items[int], HOT_BLOCKS]
    """The pc of each block that reached the threshold in this slice, and has no translation."""
    heat: Annotated[Items[i32], DECODED]
    """By slot: how often the interpreter has begun a block there, up to `threshold`."""
    open_pages: Annotated[Items[i32], RECENT_PAGES]
    """The `Hart.pages` that may have open lines."""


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
    """A mask of the bits that a write can change."""
    exists: bool


class Trap(Record):
    cause: int
    """0 means no trap. Cause 0, a misaligned fetch, cannot arise with the C extension."""
    pc: int
    value: int


class Port(Record):
    """A register of a device. One of over 8 bytes repeats its value."""

    value: int
    address: int
    size: int
    stops_at_load: bool


class Timer(Record):
    is_used: bool
    offset: int
    """Added to the ticks since reset, it gives mtime."""
    fires_at: int
    """The cycle from which its interrupt is pending."""


class WildMove(Record):
    index: int
    is_store: bool
    address: int
    """The move's first unmapped byte."""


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
    """The pc of the latest instruction that took the slow path. No other can stop the run."""

    extensions: int
    """As in misa."""
    custom_opcode: int
    splits_misaligned: bool
    has_read_hart_id: bool
    unmodelled_csr: int
    unmodelled_value: int

    floats: FloatUnit
    float_unit: Link
    privilege: int
    user_mode: bool
    """The simulator acts as the operating system, so every trap stops the run."""
    csrs: Span[Csr]
    raised: Trap
    trap: Trap
    reserved: int
    loaded: int
    """The result of the latest `load`."""

    timer: Timer
    slept: int
    """The cycles that were skipped in sleeps."""
    ports: Span[Port]
    accessed_port: int
    stored_to_port: bool
    heeds_devices: bool
    """In this slice the program has used a device, or had an interrupt to come."""

    dram: Span[Dram]
    mappings: Span[Mapping]
    watched: int
    lowest_pc: int
    highest_pc: int
    """With `lowest_pc`, the bounds of the bytes that have been fetched."""
    pages: Annotated[Items[RecentPage], RECENT_PAGES]
    entered_count: int
    entered: Annotated[Items[i32], RECENT_PAGES]
    """The `pages` that may be in use, and not suspended."""
    code_pages: Annotated[Items[RecentPage], CODE_PAGES]
    physical: int
    """The latest address that `memory.enter_page` translated."""

    data_tlb: Tlb
    code_tlb: Tlb
    walker: Walker
    walk: Walk
    has_pmp_entry: bool

    predictor: Predictor
    divider_free_at: int
    divider_slot: int
    """An instruction that issues in this cycle takes the write port from the divider's result."""
    divider_rd: int
    float_divider_free_at: int
    float_port_at: Annotated[Items[int], 2]
    """When recent float operations leave their pipelines, by `pipeline.port_of`."""
    store_done_at: int
    store_address: int
    store_mask: int
    """The latest store is in the data cache's buffer until `store_done_at`. A load is refused
    meanwhile if its address is the same in these bits."""
    dirtied_at: int
    """When a store last hit a clean line."""
    ways: int
    data_lines: Annotated[Items[int], SETS * WAYS]
    """By set and way: 0, or (line number + 1) * 2 + dirty."""
    code_lines: Annotated[Items[int], SETS * WAYS]
    data_owners: Annotated[Items[int], SETS * WAYS]
    """The virtual address under which each line was last opened."""
    code_owners: Annotated[Items[int], SETS * WAYS]
    """The virtual address under which each line may be decoded, plus 1; or 0."""
    data_lfsr: int
    code_lfsr: int
    l2: Link
    was_probed: Annotated[Items[int], 1]
    """L2 sets this when it cleans or invalidates one of `data_lines`."""

    dispatch: Span[Dispatch]
    issue: Link
    dma_tlb: DmaTlb
    dma_pages: Span[Pages]
    """The timing model's, if it is on."""
    page_map: PageMap
    values_pages: Span[PageMap]
    moves_pages: bool
    """Some page of the current move is not at its virtual address."""
    move_findings: int
    """A bit for each kind of finding that the current move has had."""
    wild_move: WildMove
    command: Command
    unfenced: bool
    """The accelerator has had a command since the last fence."""
    log: Span[LogEntry]
    logged: int
    visibility: Span[VisibilityState]
    check: Link
    access: Access

    translations: Translations
    decoded: Annotated[Items[Instruction], DECODED]
    """Indexed by `slot_of`. It holds only instructions whose line is in `code_lines`."""


@compiled
def slot_of(pc: int) -> int:
    return (pc >> 1) & (DECODED - 1)


@compiled
def decoded_at(hart: Hart, pc: int) -> Instruction:
    """The slot for an address, which may hold the instruction of another address."""
    return hart.decoded[slot_of(pc)]


@compiled
def page_index(address: int) -> int:
    """Where in `Hart.pages` an address's page goes."""
    return (address >> PAGE_BITS) & (RECENT_PAGES - 1)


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
