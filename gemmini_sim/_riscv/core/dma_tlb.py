"""What the accelerator's TLB and filter registers hold, for a move's bytes and its findings.

Bytes follow program order. But the load and store engines share the TLB and run in no fixed order
between two fences, so an entry counts for a finding until it is gone in every order.
"""

from gemmini_sim._native import compiled, copy, entry, items, outlined
from gemmini_sim._riscv.core import walker
from gemmini_sim._riscv.core.csrs import MIP, MSTATUS, SATP, USER
from gemmini_sim._riscv.core.interrupts import ACCELERATOR
from gemmini_sim._riscv.core.state import (
    DMA_ENTRIES,
    GROUP_BITS,
    NOWHERE,
    PAGE_BITS,
    PAGE_BYTES,
    DmaEntry,
    DmaTlb,
    Hart,
)
from gemmini_sim._visibility.findings import Refusal

LOADS, STORES, SETTLED = range(3)
"""The two engines, and the `DmaEntry.engine` of an entry from before the latest fence."""


@compiled
def _covers(held: DmaEntry, address: int) -> bool:
    return held.page_bits != 0 and (held.address ^ address) >> held.page_bits == 0


@compiled
def _outcome(hart: Hart, held: DmaEntry, address: int, engine: int) -> int:
    """A frame's address, plus a `Refusal`. Gemmini asks as user mode, whatever the core's mode."""
    needed = walker.WRITE if engine == STORES else walker.READ
    refusal = walker.refusal(held.leaf, needed, USER, items(hart.csrs)[MSTATUS].value)
    return walker.physical_address(held.leaf, held.page_bits, address & -PAGE_BYTES) | refusal


@compiled
def _remove(tlb: DmaTlb, index: int) -> None:
    tlb.count -= 1
    copy(tlb.entries[index], tlb.entries[tlb.count])


@compiled
def _settle(hart: Hart) -> None:
    """Allow for any fence since the last request: what either engine displaced is gone."""
    tlb, fences = hart.dma_tlb, items(hart.dispatch)[0].fences
    for index in range(tlb.count - 1 if tlb.fences != fences else -1, -1, -1):
        held = tlb.entries[index]
        held.engine = SETTLED
        if max(held.displaced[LOADS], held.displaced[STORES]) >= tlb.lifetime:
            _remove(tlb, index)
    tlb.fences = fences


@compiled
def _is_in_group(held: DmaEntry, address: int) -> bool:
    return held.page_bits == PAGE_BITS and (held.address ^ address) >> GROUP_BITS == 0


@compiled
def _use_group(tlb: DmaTlb, address: int, engine: int) -> None:
    """Age the 4 KiB entries of every other group."""
    is_held = may_be_held = False
    for index in range(tlb.count if tlb.groups > 1 else 0):
        if _is_in_group(tlb.entries[index], address):
            may_be_held, is_held = True, is_held or tlb.entries[index].age < tlb.groups
    for index in range(tlb.count - 1, -1, -1):
        held = tlb.entries[index]
        if _is_in_group(held, address):
            if held.age < tlb.groups:
                held.age = held.displaced[engine] = 0
        elif held.page_bits == PAGE_BITS:
            held.age += not is_held
            held.displaced[engine] += not may_be_held and held.engine in (engine, SETTLED)
            # To change the entry of an unfenced move is a race, which is reported as such.
            if held.engine == engine and held.displaced[engine] >= tlb.lifetime:
                _remove(tlb, index)


@compiled
def _ask(hart: Hart, address: int, engine: int, fresh: int) -> None:
    """Leave the TLB's answer in the engine's filter, which holds the tables' own entry."""
    tlb, own = hart.dma_tlb, NOWHERE
    answer = tlb.filters[engine]
    for index in range(tlb.count):
        held = tlb.entries[index]
        if _covers(held, address) and held.displaced[engine] < tlb.lifetime:
            tlb.is_stale |= _outcome(hart, held, address, engine) != fresh
            if held.age < tlb.groups:
                answer.leaf, answer.page_bits = held.leaf, held.page_bits
            if held.leaf == answer.leaf and held.engine != 1 - engine:
                own = index
    if own == NOWHERE:
        own = min(tlb.count, DMA_ENTRIES - 1)
        tlb.count = own + 1
    answer.engine = engine
    copy(tlb.entries[own], answer)
    if answer.page_bits == PAGE_BITS:
        _use_group(tlb, address, engine)


@outlined
def translate(hart: Hart, address: int, engine: int) -> int:
    """The frame that a move uses for an address, plus a `Refusal`.

    It sets `DmaTlb.is_stale` and `DmaTlb.entry_place`.
    """
    tlb, is_on = hart.dma_tlb, items(hart.csrs)[SATP].value < 0
    fresh, last = tlb.fresh, tlb.filters[engine]
    fresh.address, fresh.leaf, fresh.page_bits = address, walker.open_entry(address), PAGE_BITS
    tlb.entry_place = NOWHERE
    if is_on and not hart.user_mode:
        fresh.leaf, place = walker.walk(hart, address, hart.walk, walker.Client.VALUES.value)
        fresh.page_bits, tlb.entry_place = hart.walk.page_bits, place
    due = _outcome(hart, fresh, address, engine)
    if is_on and not walker.is_canonical(hart, address):
        tlb.is_stale = False
        items(hart.csrs)[MIP].value |= ACCELERATOR
        return Refusal.INVALID.value
    if last.page_bits != 0 and (last.address ^ address) >> PAGE_BITS == 0:
        used = _outcome(hart, last, address, engine)
        tlb.is_stale, tlb.entry_place = used != due, NOWHERE
    else:
        copy(last, fresh)
        tlb.is_stale = False
        if is_on:
            _settle(hart)
            _ask(hart, address, engine, due)
        used = _outcome(hart, last, address, engine)
        if used & PAGE_BYTES - 1 != Refusal.NONE and not hart.user_mode:
            items(hart.csrs)[MIP].value |= ACCELERATOR
    return address & -PAGE_BYTES if hart.user_mode else used


@outlined
def flush(hart: Hart) -> None:
    """FLUSH acts at once, so a move that has not ended may bring its entries back."""
    tlb = hart.dma_tlb
    _settle(hart)
    tlb.filters[LOADS].page_bits = tlb.filters[STORES].page_bits = 0
    for index in range(tlb.count - 1, -1, -1):
        tlb.entries[index].age = tlb.groups
        if tlb.entries[index].engine == SETTLED:
            _remove(tlb, index)
    tlb.has_lost_frames &= tlb.count != 0
    items(hart.csrs)[MIP].value &= ~ACCELERATOR


@entry
def take_frames(hart: Hart, start: int, end: int) -> None:
    """Make the entries for some of a process's addresses stale: the kernel has freed the frames."""
    tlb = hart.dma_tlb
    for index in range(-2, tlb.count):
        held = tlb.entries[index] if index >= 0 else tlb.filters[index + 2]
        if start <= held.address | PAGE_BYTES - 1 and held.address & -PAGE_BYTES < end:
            held.leaf, tlb.has_lost_frames = 0, True
