"""The CSR instructions, privilege and traps."""

from enum import IntEnum

from gemmini_sim._dispatch import catch_up
from gemmini_sim._native import compiled, copy, items, outlined
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import interrupts, state, tlbs
from gemmini_sim._riscv.core.csrs import (
    COUNTERS,
    CYCLE,
    FCSR,
    FFLAGS,
    FRM,
    FS,
    INSTRET,
    MACHINE,
    MCAUSE,
    MCOUNTEREN,
    MCYCLE,
    MEDELEG,
    MEPC,
    MHARTID,
    MIDELEG,
    MINSTRET,
    MIP,
    MPP,
    MPP_SHIFT,
    MPRV,
    MSCRATCH,
    MSTATUS,
    MTVAL,
    MTVEC,
    PMPADDR0,
    PMPCFG0,
    SATP,
    SAVED,
    SCOUNTEREN,
    SD,
    SEPC,
    SIE,
    SIP,
    SPP,
    SPP_SHIFT,
    SSTATUS,
    SSTATUS_FIELDS,
    SUPERVISOR,
    SV39,
    TIME,
    TSR,
    TVM,
    TW,
    USER,
    UXL_64,
    XS,
)
from gemmini_sim._riscv.core.formats import EBREAK, WFI, writes_csr
from gemmini_sim._riscv.core.mappings import mapping_end
from gemmini_sim._riscv.core.state import Cause, Hart, Instruction, Stop, fault, halt, illegal
from gemmini_sim._riscv.core.words import add, field, subtract

_SUPERVISOR_SOFTWARE = 1 << 1
_PMP_PERMISSIONS, _PMP_MATCHING = 0x07, 0x18
_EVERY_BYTE = 0x0101_0101_0101_0101

_ECALL, SRET, MRET = 0x0000_0073, 0x1020_0073, 0x3020_0073
_SFENCE_VMA, _SFENCE_OPERANDS = 0x1200_0073, 0x01FF_8000


class _Update(IntEnum):
    """The low bits of a CSR instruction's funct3."""

    CSRRW = 1
    CSRRS = 2
    CSRRC = 3


@compiled
def floats_are_dirty(hart: Hart) -> bool:
    """Whether the float unit is on, and mstatus.FS is already Dirty."""
    return items(hart.csrs)[MSTATUS].value & FS == FS


@compiled
def accelerator_is_on(hart: Hart) -> bool:
    return items(hart.csrs)[MSTATUS].value & XS != 0


@compiled
def use_floats(hart: Hart) -> bool:
    """False if the float unit is off. Any use of it counts as making it dirty."""
    status = items(hart.csrs)[MSTATUS]
    if status.value & FS == 0:
        return False
    status.value |= FS
    return True


@compiled
def _may_access(hart: Hart, number: int, writes: bool) -> bool:
    csrs = items(hart.csrs)
    if not csrs[number].exists or hart.privilege < field(number, 9, 8):
        return False
    if writes and field(number, 11, 10) == 3:
        return False
    if CYCLE <= number < CYCLE + COUNTERS and hart.privilege != MACHINE:
        enabled = csrs[MCOUNTEREN].value
        if hart.privilege == USER:
            enabled &= csrs[SCOUNTEREN].value
        return enabled >> (number - CYCLE) & 1 != 0
    if number == SATP and hart.privilege == SUPERVISOR:
        return csrs[MSTATUS].value & TVM == 0
    return number > FCSR or use_floats(hart)


@compiled
def held_in(number: int) -> int:
    """The CSR that holds another's bits: sstatus, sie and sip are views of the machine's."""
    return number + MSTATUS - SSTATUS if number in (SSTATUS, SIE, SIP) else number


@compiled
def read_csr(hart: Hart, number: int) -> int:
    csrs, floats = items(hart.csrs), hart.floats
    if number == FFLAGS:
        return floats.fflags
    if number == FRM:
        return floats.frm
    if number == FCSR:
        return floats.frm << 5 | floats.fflags
    if number == TIME:
        return interrupts.read_time(hart)
    if number == MIP:
        return interrupts.pending(hart)
    if number in (SIE, SIP):
        return csrs[held_in(number)].value & csrs[MIDELEG].value
    # A counter's CSR holds the offset that the program's writes have added to the true count.
    if number in (CYCLE, MCYCLE):
        return add(hart.cycle, csrs[MCYCLE].value)
    if number in (INSTRET, MINSTRET):
        return add(hart.instructions, csrs[MINSTRET].value)
    if number in (MSTATUS, SSTATUS):
        status = csrs[MSTATUS].value
        if status & FS == FS or status & XS == XS:
            status |= SD
        return status if number == MSTATUS else status & (SSTATUS_FIELDS | UXL_64 | SD)
    return csrs[number].value


@compiled
def _write(hart: Hart, number: int, value: int) -> None:
    csrs, floats = items(hart.csrs), hart.floats
    if number <= FCSR:
        if number != FRM:
            floats.fflags = value & 31
        if number != FFLAGS:
            floats.frm = (value if number == FRM else value >> 5) & 7
        return
    mask = csrs[number].writable
    if number == MCYCLE:
        value = subtract(value, hart.cycle)
    elif number == MINSTRET:
        value = subtract(value, hart.instructions + 1)
    elif number == MSTATUS and (value & MPP) >> MPP_SHIFT == 2:
        # Privilege mode 2 is reserved, so MPP keeps its value.
        mask &= ~MPP
    elif number in (SIE, SIP):
        mask = csrs[MIDELEG].value & (-1 if number == SIE else _SUPERVISOR_SOFTWARE)
    csr = csrs[held_in(number)]
    csr.value = csr.value & ~mask | value & mask
    if PMPCFG0 <= number < PMPADDR0:
        hart.has_pmp_entry |= value & _PMP_MATCHING * _EVERY_BYTE != 0
    elif number == SATP:
        catch_up(items(hart.dispatch)[0])
        hart.dma_tlb.is_used |= csr.value < 0
        if hart.dma_pages.length != 0:
            items(hart.dma_pages)[0].is_on = csr.value < 0
    tlbs.follow_mode(hart)
    interrupts.schedule(hart)


@compiled
def _is_unmodelled(number: int, value: int) -> bool:
    """Whether a write turns on another paging mode than Sv39, or protects memory."""
    if PMPCFG0 <= number < PMPADDR0:
        for shift in range(0, 64, 8):
            entry = value >> shift
            if entry & _PMP_MATCHING != 0 and entry & _PMP_PERMISSIONS != _PMP_PERMISSIONS:
                return True
    return number == SATP and field(value, 63, 60) not in (0, SV39)


@compiled
def access_csr(hart: Hart, instruction: Instruction) -> bool:
    """The Zicsr instructions."""
    word = instruction.immediate
    number, source, update = field(word, 31, 20), field(word, 19, 15), field(word, 13, 12)
    writes = writes_csr(word)
    if not _may_access(hart, number, writes):
        return illegal(hart, instruction)
    if number <= FCSR:
        ports = hart.float_port_at
        hart.cycle = max(hart.cycle, ports[0], ports[1], hart.float_divider_free_at)
    old = read_csr(hart, number)
    hart.has_read_hart_id |= number == MHARTID
    if writes:
        value = source if field(word, 14, 14) else hart.x[source]
        if update != _Update.CSRRW:
            value = old | value if update == _Update.CSRRS else old & ~value
        if _is_unmodelled(number, value):
            hart.unmodelled_csr, hart.unmodelled_value = number, value
            halt(hart, Stop.UNMODELLED)
            return False
        _write(hart, number, value)
        if not MSCRATCH <= number | MSTATUS <= MTVAL:
            hart.cycle += latencies.FLUSH
    hart.x[instruction.rd] = old
    return True


@compiled
def _return_from_trap(hart: Hart, mode: int) -> None:
    csrs = items(hart.csrs)
    status = csrs[MSTATUS].value
    previous, shift = (MPP, MPP_SHIFT) if mode == MACHINE else (SPP, SPP_SHIFT)
    hart.privilege = (status & previous) >> shift
    enable = 1 << mode
    status = status & ~(previous | enable) | (status >> SAVED) & enable | enable << SAVED
    csrs[MSTATUS].value = status if hart.privilege == MACHINE else status & ~MPRV
    hart.next_pc = csrs[MEPC if mode == MACHINE else SEPC].value
    hart.cycle += latencies.FLUSH
    tlbs.follow_mode(hart)
    interrupts.schedule(hart)


@compiled
def _supervisor_may(hart: Hart, forbidding_field: int) -> bool:
    forbidden = items(hart.csrs)[MSTATUS].value & forbidding_field != 0
    return hart.privilege == MACHINE or (hart.privilege == SUPERVISOR and not forbidden)


@compiled
def run_privileged(hart: Hart, instruction: Instruction) -> bool:
    """ECALL, EBREAK, MRET, SRET, WFI and SFENCE.VMA."""
    word = instruction.immediate
    if word == _ECALL:
        if not hart.user_mode:
            return fault(hart, Cause.USER_ECALL.value + hart.privilege, 0)
        halt(hart, Stop.ECALL)
    elif word == EBREAK:
        return fault(hart, Cause.BREAKPOINT, hart.pc)
    elif word == MRET and hart.privilege == MACHINE:
        _return_from_trap(hart, MACHINE)
    elif word == SRET and _supervisor_may(hart, TSR):
        _return_from_trap(hart, SUPERVISOR)
    elif word == WFI and _supervisor_may(hart, TW):
        interrupts.wait(hart)
    elif word & ~_SFENCE_OPERANDS == _SFENCE_VMA and _supervisor_may(hart, TVM):
        tlbs.fence(hart, hart.x[instruction.rs1], instruction.rs1 == 0)
        hart.cycle += latencies.FLUSH
    else:
        return illegal(hart, instruction)
    return True


@outlined
def take_trap(hart: Hart) -> None:
    """Enter the handler of the trap that was raised, or stop if there is none that works."""
    csrs, trap = items(hart.csrs), hart.trap
    copy(trap, hart.raised)
    trap.pc, hart.raised.cause, hart.reserved = hart.pc, 0, state.NOWHERE
    hart.divider_slot = state.NOWHERE
    is_interrupt, code = trap.cause < 0, trap.cause & 63
    delegated = csrs[MIDELEG if is_interrupt else MEDELEG].value
    is_delegated = hart.privilege != MACHINE and delegated >> code & 1 != 0
    mode = SUPERVISOR if is_delegated else MACHINE
    # The supervisor's trap registers are laid out as the machine's are.
    bank = SSTATUS - MSTATUS if is_delegated else 0
    handler = csrs[MTVEC + bank].value & ~3
    if is_interrupt and csrs[MTVEC + bank].value & 1 != 0:
        handler = add(handler, 4 * code)
    would_repeat = handler == hart.pc and mode == hart.privilege and not is_interrupt
    is_wild = mapping_end(hart, handler) == 0 and not (is_delegated and csrs[SATP].value < 0)
    if hart.user_mode or handler == 0 or would_repeat or is_wild:
        halt(hart, Stop.TRAP)
        return
    csrs[MEPC + bank].value = trap.pc
    csrs[MCAUSE + bank].value = trap.cause
    csrs[MTVAL + bank].value = trap.value
    previous, shift = (SPP, SPP_SHIFT) if is_delegated else (MPP, MPP_SHIFT)
    status, enable = csrs[MSTATUS].value, 1 << mode
    kept = status & ~(previous | enable | enable << SAVED)
    csrs[MSTATUS].value = kept | (status & enable) << SAVED | hart.privilege << shift
    hart.privilege, hart.pc = mode, handler
    hart.cycle += 1 + latencies.FLUSH
    tlbs.follow_mode(hart)


@outlined
def begin_slice(hart: Hart) -> None:
    """Take an interrupt that is due, and make the slice end at the next."""
    cause = interrupts.due(hart)
    if cause != 0:
        fault(hart, cause, 0)
        take_trap(hart)
    interrupts.schedule(hart)
