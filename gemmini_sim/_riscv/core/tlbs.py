"""The core's two L1 TLBs.

A page is in `Hart.pages` or `Hart.code_pages`, and its instructions are decoded, only while using
it would hit in its TLB and change nothing there. So a hit costs the simulator no time.

For the same reason the hardware's pseudo-LRU is approximated by a clock, which watches one group
at a time: the next victim is spared if it is used before the next miss.
"""

from gemmini_sim._native import compiled, entry, items, outlined
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import caches, walker
from gemmini_sim._riscv.core.csrs import MACHINE, MPP, MPP_SHIFT, MPRV, MSTATUS, MXR, SATP, SUM
from gemmini_sim._riscv.core.state import (
    CODE_PAGES,
    GROUP_BITS,
    GROUP_PAGES,
    NOWHERE,
    PAGE_BITS,
    PAGE_BYTES,
    SUSPENDED,
    TLB_GROUPS,
    TLB_SUPERPAGES,
    UNPAGED,
    Hart,
    Tlb,
    TlbEntry,
    page_index,
)


@outlined
def _suspend_all(hart: Hart, tlb: Tlb) -> None:
    if tlb.is_for_code:
        for index in range(CODE_PAGES):
            hart.code_pages[index].address |= SUSPENDED
        caches.forget_code(hart, 0, 0)
        return
    for number in range(hart.entered_count):
        page = hart.pages[hart.entered[number]]
        page.address, page.is_entered = page.address | SUSPENDED, False
    hart.entered_count = 0


@compiled
def _suspend(hart: Hart, tlb: Tlb, held: TlbEntry) -> None:
    """Make the next use of an entry's pages ask the TLB."""
    if held.span_bits > GROUP_BITS:
        _suspend_all(hart, tlb)
    elif held.span_bits != 0:
        for number in range(GROUP_PAGES):
            index = page_index(held.start + number * PAGE_BYTES)
            page = hart.code_pages[index % CODE_PAGES] if tlb.is_for_code else hart.pages[index]
            page.address |= SUSPENDED
        if tlb.is_for_code:
            caches.forget_code(hart, held.start, -1 << GROUP_BITS)


@compiled
def _advance(hart: Hart, tlb: Tlb) -> None:
    tlb.victim = (tlb.victim + 1) % TLB_GROUPS
    _suspend(hart, tlb, tlb.entries[tlb.victim])


@compiled
def _sector(address: int) -> int:
    return address >> PAGE_BITS & GROUP_PAGES - 1


@compiled
def _covers(held: TlbEntry, address: int) -> bool:
    return held.span_bits != 0 and (held.start ^ address) >> held.span_bits == 0


@compiled
def _replace(hart: Hart, tlb: Tlb, address: int, span_bits: int) -> int:
    if span_bits == GROUP_BITS:
        index, tlb.spared = tlb.victim, 0
        _advance(hart, tlb)
    else:
        index = TLB_GROUPS + tlb.superpage_victim
        tlb.superpage_victim = (tlb.superpage_victim + 1) % TLB_SUPERPAGES
    held = tlb.entries[index]
    _suspend(hart, tlb, held)
    held.start, held.span_bits = address & -1 << span_bits, span_bits
    for sector in range(GROUP_PAGES):
        held.leaves[sector] = 0
    return index


@compiled
def look_up(hart: Hart, tlb: Tlb, address: int) -> tuple[int, int]:
    """An address's page-table entry and physical address. A miss stalls, and keeps a fault too."""
    index = NOWHERE
    for each in range(TLB_GROUPS + TLB_SUPERPAGES):
        if _covers(tlb.entries[each], address):
            index = each
    if index == tlb.victim and tlb.spared < TLB_GROUPS - 1:
        tlb.spared += 1
        _advance(hart, tlb)
    if index == NOWHERE or (
        index < TLB_GROUPS and tlb.entries[index].leaves[_sector(address)] == 0
    ):
        hart.cycle += latencies.REPLAY
        leaf, _ = walker.walk(hart, address, hart.walk, walker.Client.CORE.value)
        if index == NOWHERE or hart.walk.page_bits != PAGE_BITS:
            index = _replace(hart, tlb, address, max(hart.walk.page_bits, GROUP_BITS))
        tlb.entries[index].leaves[_sector(address) if index < TLB_GROUPS else 0] = leaf
    held = tlb.entries[index]
    leaf = held.leaves[_sector(address) if index < TLB_GROUPS else 0]
    page_bits = PAGE_BITS if index < TLB_GROUPS else held.span_bits
    return leaf, walker.physical_address(leaf, page_bits, address)


@compiled
def _drop(hart: Hart, tlb: Tlb, address: int, is_all: bool) -> None:
    for index in range(TLB_GROUPS + TLB_SUPERPAGES):
        held = tlb.entries[index]
        if is_all or _covers(held, address):
            held.leaves[_sector(address)] = 0
            if is_all or index >= TLB_GROUPS:
                held.span_bits = 0
    _suspend_all(hart, tlb)


@outlined
def fence(hart: Hart, address: int, is_all: bool) -> None:
    """SFENCE.VMA, for one address or for all. There are no address-space identifiers."""
    _drop(hart, hart.data_tlb, address, is_all)
    _drop(hart, hart.code_tlb, address, is_all)
    if is_all:
        hart.walker.count = 0


@entry
def flush(hart: Hart) -> None:
    """What a kernel does when it takes pages from a process."""
    fence(hart, 0, True)


@compiled
def _set_mode(hart: Hart, tlb: Tlb, privilege: int, status: int) -> None:
    if privilege == MACHINE or items(hart.csrs)[SATP].value >= 0:
        privilege, status = UNPAGED, 0
    if privilege != tlb.privilege or status != tlb.status:
        tlb.privilege, tlb.status = privilege, status
        _suspend_all(hart, tlb)


@outlined
def follow_mode(hart: Hart) -> None:
    """Allow for a change of privilege, mstatus or satp."""
    status = items(hart.csrs)[MSTATUS].value
    as_previous = hart.privilege == MACHINE and status & MPRV != 0
    privilege = (status & MPP) >> MPP_SHIFT if as_previous else hart.privilege
    _set_mode(hart, hart.data_tlb, privilege, status & (SUM | MXR))
    _set_mode(hart, hart.code_tlb, hart.privilege, 0)
