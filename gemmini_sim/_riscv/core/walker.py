"""Sv39's page tables, and the walker that the core's TLBs and the accelerator's share.

A process has no tables in memory. Its entries are made up, at the addresses that a kernel's would
have among themselves, and give it 4 KiB frames in the order of its pages.
"""

from enum import IntEnum

from gemmini_sim._native import compiled, entry, items, outlined
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import caches
from gemmini_sim._riscv.core.csrs import MXR, SATP, SUM, USER
from gemmini_sim._riscv.core.mappings import mapping_end
from gemmini_sim._riscv.core.state import PAGE_BITS, WALKER_ENTRIES, Hart
from gemmini_sim._riscv.core.words import add, peek
from gemmini_sim._timing.host import Walk
from gemmini_sim._values import dram
from gemmini_sim._visibility.findings import Refusal

VALID, READ, WRITE, EXECUTE, FOR_USER, GLOBAL, ACCESSED, DIRTY = (1 << bit for bit in range(8))
PRESENT, UNREADABLE = 1 << 8, 1 << 9
"""These take the place of the bits for software. The first is set in every walk's result, and the
second if a table lies outside memory."""
_OPEN = VALID | READ | WRITE | EXECUTE | FOR_USER | ACCESSED | DIRTY | PRESENT
_FLAG_BITS, _NUMBER_BITS, _LEVEL_BITS, _LEVELS = 10, 44, 9, 3
ADDRESS_BITS = PAGE_BITS + _LEVELS * _LEVEL_BITS
_NUMBER = (1 << _NUMBER_BITS) - 1
_PROCESS_TABLES = 1 << 48
"""Above every address of a process."""


class Client(IntEnum):
    CORE = 0
    """It stalls for the walk."""
    DMA = 1
    """The timing model charges for the walk."""
    TRIAL = 2
    """As DMA, but the caches stay as they are."""
    VALUES = 3
    """The caches play no part."""


@compiled
def is_canonical(hart: Hart, address: int) -> bool:
    return hart.user_mode or -1 <= address >> ADDRESS_BITS - 1 <= 0


@compiled
def open_entry(address: int) -> int:
    """An entry that maps an address's page to itself, with every permission."""
    return (address >> PAGE_BITS & _NUMBER) << _FLAG_BITS | _OPEN


@compiled
def physical_address(leaf: int, page_bits: int, address: int) -> int:
    return (leaf >> _FLAG_BITS & _NUMBER) << PAGE_BITS | address & (1 << page_bits) - 1


@compiled
def refusal(leaf: int, needed: int, privilege: int, status: int) -> int:
    """Why an entry does not allow READ, WRITE or EXECUTE, as a `Refusal`."""
    if leaf & VALID == 0 or (leaf & READ == 0 and leaf & (WRITE | EXECUTE) != EXECUTE):
        return Refusal.INVALID.value
    if leaf & FOR_USER == 0:
        if privilege == USER:
            return Refusal.PRIVILEGE.value
    elif privilege != USER and (needed == EXECUTE or status & SUM == 0):
        return Refusal.PRIVILEGE.value
    if leaf & (needed | EXECUTE if needed == READ and status & MXR else needed) == 0:
        return Refusal.PERMISSION.value
    # Rocket leaves these two bits to software.
    is_marked = leaf & ACCESSED != 0 and (needed != WRITE or leaf & DIRTY != 0)
    return Refusal.NONE.value if is_marked else Refusal.UNMARKED.value


@compiled
def _entry_at(hart: Hart, place: int, address: int, page_bits: int) -> int:
    if hart.user_mode:
        if page_bits == PAGE_BITS:
            return open_entry(address)
        table = _PROCESS_TABLES + (page_bits << ADDRESS_BITS) + (address >> page_bits << PAGE_BITS)
        return open_entry(table) & ~_OPEN | VALID
    if mapping_end(hart, place) == 0:
        return UNREADABLE
    page = dram.find_page(items(hart.dram)[0], place)
    found = peek(add(page, place & dram.PAGE_BYTES - 1), 8) & ~UNREADABLE if page else 0
    is_reserved = found >> _FLAG_BITS + _NUMBER_BITS != 0
    is_misaligned = found & (READ | WRITE | EXECUTE) != 0 and (
        physical_address(found, 0, 0) & (1 << page_bits) - 1 != 0
    )
    return found & ~VALID if is_reserved or is_misaligned else found


@compiled
def _read(hart: Hart, place: int, outcome: Walk, client: int) -> None:
    outcome.reads += 1
    if client == Client.CORE:
        hart.cycle += latencies.WALKER_READ
        caches.touch_data(hart, place, False)
    elif client != Client.VALUES and not caches.is_hit(hart, place, False):
        outcome.missed[outcome.misses] = place
        outcome.misses += 1
        if client == Client.DMA:
            caches.install_data(hart, place)


@compiled
def _cached(hart: Hart, place: int, client: int) -> int:
    """The non-leaf entry at an address, if the walker's cache has it; otherwise 0."""
    walker = hart.walker
    for index in range(walker.count if client != Client.VALUES else 0):
        if walker.places[index] == place:
            if client != Client.TRIAL:
                walker.used_at[index] = walker.uses = walker.uses + 1
            hart.cycle += latencies.WALKER_HIT * (client == Client.CORE)
            return walker.entries[index]
    return 0


@compiled
def _keep(hart: Hart, place: int, found: int) -> None:
    walker, victim = hart.walker, 0
    if walker.count < WALKER_ENTRIES:
        victim, walker.count = walker.count, walker.count + 1
    else:
        for index in range(WALKER_ENTRIES):
            victim = index if walker.used_at[index] < walker.used_at[victim] else victim
    walker.places[victim], walker.entries[victim] = place, found
    walker.used_at[victim] = walker.uses = walker.uses + 1


@outlined
def walk(hart: Hart, address: int, outcome: Walk, client: int) -> tuple[int, int]:
    """Fill in `outcome`, and give the entry that ends the walk, valid or not, and its address."""
    table = _PROCESS_TABLES if hart.user_mode else items(hart.csrs)[SATP].value << PAGE_BITS
    outcome.reads = outcome.misses = 0
    page_bits = ADDRESS_BITS
    while True:
        page_bits -= _LEVEL_BITS
        place = table + 8 * (address >> page_bits & (1 << _LEVEL_BITS) - 1)
        found = _cached(hart, place, client) if page_bits != PAGE_BITS else 0
        if found == 0:
            _read(hart, place, outcome, client)
            found = _entry_at(hart, place, address, page_bits)
            if page_bits == PAGE_BITS or found & _OPEN & ~PRESENT != VALID:
                break
            if client <= Client.DMA:
                _keep(hart, place, found)
        table = physical_address(found, 0, 0)
    outcome.page_bits, outcome.physical = page_bits, physical_address(found, 0, 0)
    return found | PRESENT, place


@entry
def walk_for_dma(hart: Hart, address: int, outcome: Walk, is_trial: int) -> None:
    """`Pages.walk` of the timing model."""
    walk(hart, address, outcome, Client.TRIAL.value if is_trial else Client.DMA.value)
