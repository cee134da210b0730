"""Fetches, loads and stores: through the TLBs, the map, the race check and the L1s to DRAM."""

from gemmini_sim._dispatch import Outcome, catch_up
from gemmini_sim._isa.page_map import add_frame
from gemmini_sim._native import call, compiled, copy, inlined, items, location, outlined
from gemmini_sim._riscv.core import blocks, open_lines, state, tlbs, walker
from gemmini_sim._riscv.core.caches import claim_code, is_hit, touch_code, touch_data
from gemmini_sim._riscv.core.decode import decode
from gemmini_sim._riscv.core.mappings import mapping_end
from gemmini_sim._riscv.core.ports import reach_port
from gemmini_sim._riscv.core.state import (
    PAGE_BYTES,
    Cause,
    Hart,
    RecentPage,
    Stop,
    fault,
    halt,
)
from gemmini_sim._riscv.core.walker import EXECUTE, READ, WRITE
from gemmini_sim._riscv.core.words import (
    add,
    peek,
    poke,
    sign_extend,
    subtract,
    zero_extend,
)
from gemmini_sim._values import dram
from gemmini_sim._visibility.findings import HOST_LOAD, HOST_STORE, OUT_OF_MEMORY, RACE, Refusal
from gemmini_sim._visibility.model import is_near

_NO_MEMORY = -1


@compiled
def _may_race(hart: Hart, address: int, size: int, is_store: bool) -> bool:
    if not hart.unfenced or hart.check.function == 0:
        return False
    return is_near(items(hart.visibility)[0], address, size, is_store)


@inlined
def needs_slow_path(hart: Hart, address: int, size: int, is_store: bool) -> bool:
    """Whether aligned physical bytes, up to a whole page, may hit the watchpoint or race."""
    is_watched = is_store and (address ^ hart.watched) & -max(size, 8) == 0
    return is_watched or _may_race(hart, address, size, is_store)


@compiled
def fast_pointer(hart: Hart, address: int, size: int, is_store: bool) -> int:
    """A pointer for an aligned cache hit that needs no check and no stop; otherwise 0."""
    page = hart.pages[state.page_index(address)]
    # The mask keeps the low bits, so that a misaligned address fails the comparison.
    if page.address != address & (-PAGE_BYTES | size - 1) or (is_store and not page.is_writable):
        return 0
    physical = add(address, page.to_physical)
    if not is_hit(hart, physical, is_store) or needs_slow_path(hart, physical, size, is_store):
        return 0
    return add(address, page.offset)


@inlined
def _page_for(hart: Hart, address: int, needed: int) -> RecentPage:
    index = state.page_index(address)
    return hart.code_pages[index % state.CODE_PAGES] if needed == EXECUTE else hart.pages[index]


@compiled
def _cause(needed: int, is_page_fault: bool) -> int:
    if needed == EXECUTE:
        return (
            Cause.INSTRUCTION_PAGE_FAULT if is_page_fault else Cause.INSTRUCTION_ACCESS_FAULT
        ).value
    if needed == READ:
        return (Cause.LOAD_PAGE_FAULT if is_page_fault else Cause.LOAD_ACCESS_FAULT).value
    return (Cause.STORE_PAGE_FAULT if is_page_fault else Cause.STORE_ACCESS_FAULT).value


@outlined
def _enter_page(hart: Hart, address: int, needed: int) -> int:
    tlb, page = (
        hart.code_tlb if needed == EXECUTE else hart.data_tlb,
        _page_for(hart, address, needed),
    )
    physical, is_writable, hart.physical = address, True, state.NOWHERE
    if tlb.privilege != state.UNPAGED:
        if not walker.is_canonical(hart, address):
            return _cause(needed, True)
        leaf, physical = tlbs.look_up(hart, tlb, address)
        if not hart.user_mode:
            if walker.refusal(leaf, needed, tlb.privilege, tlb.status) != Refusal.NONE:
                return _cause(needed, leaf & walker.UNREADABLE == 0)
            is_writable = walker.refusal(leaf, WRITE, tlb.privilege, tlb.status) == Refusal.NONE
    hart.physical, start, shift = physical, address & -PAGE_BYTES, subtract(physical, address)
    is_same = page.address == start | state.SUSPENDED and page.to_physical == shift
    if not is_same or page.is_writable != is_writable:
        if mapping_end(hart, physical) == 0:
            return _cause(needed, False)
        # A loop that runs behind the core may be adding pages too.
        catch_up(items(hart.dispatch)[0])
        pointer = dram.touch_page(items(hart.dram)[0], physical)
        if pointer == 0:
            return _NO_MEMORY
        open_lines.close_page(page)
        page.offset = subtract(add(pointer, physical & dram.PAGE_BYTES - 1), address)
        page.to_physical, page.is_writable = shift, is_writable
    page.address = start
    if needed != EXECUTE and not page.is_entered:
        page.is_entered, hart.entered[hart.entered_count] = True, state.page_index(address)
        hart.entered_count += 1
    return 0


@inlined
def enter_page(hart: Hart, address: int, needed: int) -> int:
    """Make an address's page a recent one, for READ, WRITE or EXECUTE. A TLB miss stalls.

    Gives 0, or the cause of a fault, which it does not raise, or else that memory has run out.
    """
    page = _page_for(hart, address, needed)
    if page.address == address & -PAGE_BYTES and (needed != WRITE or page.is_writable):
        return 0
    return _enter_page(hart, address, needed)


@compiled
def may_use(hart: Hart, address: int, needed: int) -> bool:
    """`enter_page`, which raises its fault."""
    cause = enter_page(hart, address, needed)
    if cause == _NO_MEMORY:
        halt(hart, Stop.OUT_OF_MEMORY)
    elif cause != 0:
        fault(hart, cause, address)
    return cause == 0


@compiled
def _check_for_races(hart: Hart, address: int, physical: int, size: int, is_store: bool) -> None:
    """Check an access that lies in one page, or in two adjacent frames."""
    if not _may_race(hart, physical, size, is_store):
        return
    dispatch, access, pages = items(hart.dispatch)[0], hart.access, hart.page_map
    catch_up(dispatch)
    if physical != address:
        pages.count = 0
        add_frame(pages, address, physical)
        add_frame(pages, add(address, size - 1), add(physical, size - 1))
        copy(items(hart.visibility)[0].pages, pages)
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
    needed, last = WRITE if is_store else READ, add(address, size - 1)
    if not may_use(hart, address, needed):
        return reach_port(hart, hart.physical, size, is_store) if hart.raised.cause != 0 else 0
    if is_misaligned and not may_use(hart, last & ~7, needed):
        return 0
    physical, end = _physical(hart, address), _physical(hart, last)
    head = size if end == physical + size - 1 else -address & PAGE_BYTES - 1
    _check_for_races(hart, address, physical, head, is_store)
    if head != size:
        _check_for_races(hart, last & -PAGE_BYTES, end & -PAGE_BYTES, size - head, is_store)
    touch_data(hart, physical, is_store)
    if is_misaligned:
        touch_data(hart, end, is_store)
    if is_store and (physical & ~7 == hart.watched or end & ~7 == hart.watched):
        halt(hart, Stop.WATCH)
    return _byte_pointer(hart, address)


@compiled
def _physical(hart: Hart, address: int) -> int:
    return add(address, hart.pages[state.page_index(address)].to_physical)


@compiled
def _is_in_one_page(address: int, size: int) -> bool:
    return (address & PAGE_BYTES - 1) + size <= PAGE_BYTES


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
    if _is_in_one_page(address, size):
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
    if _is_in_one_page(address, size):
        poke(pointer, size, value)
        return True
    for byte in range(size):
        poke(_byte_pointer(hart, add(address, byte)), 1, value >> 8 * byte)
    return True


@outlined
def fetch_again(hart: Hart, pc: int) -> bool:
    """`fetch` for an evicted instruction that has not changed, once its line is back."""
    this, page = state.decoded_at(hart, pc), _page_for(hart, pc, EXECUTE)
    if this.pc != pc | state.EVICTED or page.address != pc & -PAGE_BYTES:
        return False
    is_in_one_line = (pc ^ add(pc, this.length - 1)) >> state.LINE_BITS == 0
    physical = add(pc, page.to_physical)
    if not (is_in_one_line and claim_code(hart, pc, physical)):
        return False
    if _may_race(hart, physical, this.length, False):
        return False
    # A page has slack after it, so that a whole word can be read.
    if zero_extend(peek(add(pc, page.offset), 4) ^ this.bits, 8 * this.length) != 0:
        return False
    this.pc = pc
    return True


@compiled
def prefetch(hart: Hart, address: int) -> None:
    """Bring in a line of code near pc, unless that would need a walk."""
    page = _page_for(hart, address, EXECUTE)
    if hart.code_tlb.privilege == state.UNPAGED:
        touch_code(hart, address, address)
    elif page.address == address & -PAGE_BYTES == hart.pc & -PAGE_BYTES:
        touch_code(hart, address, add(address, page.to_physical))


@compiled
def fetch(hart: Hart) -> bool:
    """Decode the instruction at pc into its slot."""
    bits = 0
    for offset in range(0, 4, 2):
        address = add(hart.pc, offset)
        if not may_use(hart, address, EXECUTE):
            return False
        page = _page_for(hart, address, EXECUTE)
        _check_for_races(hart, address, add(address, page.to_physical), 2, False)
        touch_code(hart, address, add(address, page.to_physical))
        bits |= (peek(add(address, page.offset), 2) & 0xFFFF) << 8 * offset
        if bits & 3 != 3:
            break
    hart.lowest_pc = min(hart.lowest_pc, hart.pc)
    hart.highest_pc = max(hart.highest_pc, address + 1)
    displaced = state.decoded_at(hart, hart.pc)
    if displaced.length != 0 and displaced.pc & state.EVICTED == 0:
        blocks.disable(hart, hart.pc, 2)
    decode(hart, bits)
    return True
