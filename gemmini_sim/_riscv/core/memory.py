"""Fetches, loads and stores: through the address map, the race check and the L1 caches to DRAM."""

from gemmini_sim._dispatch import Outcome, catch_up
from gemmini_sim._native import call, compiled, inlined, items, location, outlined
from gemmini_sim._riscv.core import blocks, open_lines, state
from gemmini_sim._riscv.core.caches import has_code, is_hit, touch_code, touch_data
from gemmini_sim._riscv.core.decode import decode
from gemmini_sim._riscv.core.ports import reach_port
from gemmini_sim._riscv.core.state import PAGE_BITS, PAGE_BYTES, Cause, Hart, Stop, fault, halt
from gemmini_sim._riscv.core.words import (
    add,
    peek,
    poke,
    shift_right,
    sign_extend,
    subtract,
    zero_extend,
)
from gemmini_sim._values import dram
from gemmini_sim._visibility.findings import HOST_LOAD, HOST_STORE, OUT_OF_MEMORY, RACE
from gemmini_sim._visibility.model import is_near


@compiled
def _may_race(hart: Hart, address: int, size: int, is_store: bool) -> bool:
    if not hart.unfenced or hart.check.function == 0:
        return False
    return is_near(items(hart.visibility)[0], address, size, is_store)


@inlined
def needs_slow_path(hart: Hart, address: int, size: int, is_store: bool) -> bool:
    """Whether an aligned access, or a whole line or page, may hit the watchpoint or race."""
    is_watched = is_store and (address ^ hart.watched) & -max(size, 8) == 0
    return is_watched or _may_race(hart, address, size, is_store)


@compiled
def fast_pointer(hart: Hart, address: int, size: int, is_store: bool) -> int:
    """A pointer for an aligned cache hit that needs no check and no stop; otherwise 0."""
    page = hart.pages[state.page_index(address)]
    # The mask keeps the low bits, so that a misaligned address fails the comparison.
    if page.address != address & (-PAGE_BYTES | size - 1) or not is_hit(hart, address, is_store):
        return 0
    return 0 if needs_slow_path(hart, address, size, is_store) else add(address, page.offset)


@compiled
def mapping_end(hart: Hart, address: int) -> int:
    """The page after the mapping that holds an address, or 0 if none does."""
    mappings, page = items(hart.mappings), shift_right(address, PAGE_BITS)
    low, high = 0, hart.mappings.length
    while low < high:
        middle = (low + high) >> 1
        if mappings[middle].end_page <= page:
            low = middle + 1
        else:
            high = middle
    is_inside = low < hart.mappings.length and mappings[low].first_page <= page
    return mappings[low].end_page if is_inside else 0


@outlined
def enter_page(hart: Hart, address: int) -> bool:
    """Put an address's page in `Hart.pages`. False if it is unmapped, or memory has run out."""
    # A loop that runs behind the core may be adding pages too.
    catch_up(items(hart.dispatch)[0])
    start = dram.touch_page(items(hart.dram)[0], address) if mapping_end(hart, address) else 0
    if start != 0:
        page = hart.pages[state.page_index(address)]
        open_lines.close_page(hart, address)
        page.address = address & -PAGE_BYTES
        page.offset = subtract(start, address & -dram.PAGE_BYTES)
    return start != 0


@compiled
def _pointer(hart: Hart, address: int, cause: int) -> int:
    """A pointer to a byte. 0 means that `cause` was raised, or that memory ran out."""
    page = hart.pages[state.page_index(address)]
    if page.address == address & -PAGE_BYTES or enter_page(hart, address):
        return add(address, page.offset)
    if mapping_end(hart, address) == 0:
        fault(hart, cause, address)
    else:
        halt(hart, Stop.OUT_OF_MEMORY)
    return 0


@compiled
def _check_for_races(hart: Hart, address: int, size: int, is_store: bool) -> None:
    dispatch, access = items(hart.dispatch)[0], hart.access
    catch_up(dispatch)
    access.command.funct = HOST_STORE if is_store else HOST_LOAD
    access.command.index, access.command.site, access.cycle = dispatch.taken, -hart.pc, hart.cycle
    access.address, access.row_bytes, access.rows, access.planes = address, size, 1, 1
    found = call(hart.check, location(access), 0, 0)
    if found == OUT_OF_MEMORY:
        halt(hart, Stop.OUT_OF_MEMORY)
    elif found == RACE and dispatch.stops_at_hazard:
        hart.outcome = Outcome.HAZARD.value
        halt(hart, Stop.HAZARD)


@compiled
def misaligned(hart: Hart, address: int, is_store: bool) -> bool:
    cause = Cause.STORE_ADDRESS_MISALIGNED if is_store else Cause.LOAD_ADDRESS_MISALIGNED
    return fault(hart, cause, address)


@compiled
def begin_access(hart: Hart, address: int, size: int, is_store: bool) -> int:
    """Check an access and charge its cache misses. Returns a pointer to it, or 0 if it fails."""
    is_misaligned = address & (size - 1) != 0
    if is_misaligned and not hart.splits_misaligned:
        misaligned(hart, address, is_store)
        return 0
    cause = Cause.STORE_ACCESS_FAULT if is_store else Cause.LOAD_ACCESS_FAULT
    last, pointer = add(address, size - 1), _pointer(hart, address, cause)
    if pointer == 0:
        return reach_port(hart, address, size, is_store) if hart.raised.cause != 0 else 0
    if is_misaligned and _pointer(hart, last & ~7, cause) == 0:
        return 0
    if _may_race(hart, address, size, is_store):
        _check_for_races(hart, address, size, is_store)
    touch_data(hart, address, is_store)
    if is_misaligned:
        touch_data(hart, last, is_store)
    if is_store and (address & ~7 == hart.watched or last & ~7 == hart.watched):
        halt(hart, Stop.WATCH)
    return pointer


@compiled
def _byte_pointer(hart: Hart, address: int) -> int:
    """A pointer to one byte of an access that `begin_access` has accepted."""
    return add(address, hart.pages[state.page_index(address)].offset)


@compiled
def load(hart: Hart, address: int, size: int) -> bool:
    """Put the signed number at an address in `hart.loaded`."""
    pointer = fast_pointer(hart, address, size, False) or begin_access(hart, address, size, False)
    if pointer == 0:
        return False
    if dram.within_page(address, size):
        hart.loaded = peek(pointer, size)
        return True
    value = 0
    for byte in range(size):
        value |= (peek(_byte_pointer(hart, add(address, byte)), 1) & 0xFF) << 8 * byte
    hart.loaded = sign_extend(value, 8 * size)
    return True


@compiled
def store(hart: Hart, address: int, size: int, value: int) -> bool:
    pointer = fast_pointer(hart, address, size, True) or begin_access(hart, address, size, True)
    if pointer == 0:
        return False
    if dram.within_page(address, size):
        poke(pointer, size, value)
        return True
    for byte in range(size):
        poke(_byte_pointer(hart, add(address, byte)), 1, value >> 8 * byte)
    return True


@outlined
def fetch_again(hart: Hart, pc: int) -> bool:
    """`fetch` for an evicted instruction that has not changed, once its line is back."""
    this, page = state.decoded_at(hart, pc), hart.pages[state.page_index(pc)]
    if this.pc != pc | state.EVICTED or page.address != pc & -PAGE_BYTES:
        return False
    is_in_one_line = (pc ^ add(pc, this.length - 1)) >> state.LINE_BITS == 0
    if not (is_in_one_line and has_code(hart, pc)) or _may_race(hart, pc, this.length, False):
        return False
    # A page has slack after it, so that a whole word can be read.
    if zero_extend(peek(add(pc, page.offset), 4) ^ this.bits, 8 * this.length) != 0:
        return False
    this.pc = pc
    return True


@compiled
def fetch(hart: Hart) -> bool:
    """Decode the instruction at pc into its slot."""
    bits = 0
    for offset in range(0, 4, 2):
        address = add(hart.pc, offset)
        pointer = _pointer(hart, address, Cause.INSTRUCTION_ACCESS_FAULT)
        if pointer == 0:
            return False
        if _may_race(hart, address, 2, False):
            _check_for_races(hart, address, 2, False)
        touch_code(hart, address)
        bits |= (peek(pointer, 2) & 0xFFFF) << 8 * offset
        if bits & 3 != 3:
            break
    hart.lowest_pc = min(hart.lowest_pc, hart.pc)
    hart.highest_pc = max(hart.highest_pc, address + 1)
    displaced = state.decoded_at(hart, hart.pc)
    if displaced.length != 0 and displaced.pc & state.EVICTED == 0:
        blocks.disable(hart, hart.pc, 2)
    decode(hart, bits)
    return True
