"""Control and status registers, privilege and traps. There is no paging and no interrupt."""

from enum import IntEnum

from gemmini_sim._native import Items, compiled, copy, items, zeros
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import state
from gemmini_sim._riscv.core.extensions import bit_of
from gemmini_sim._riscv.core.formats import EBREAK
from gemmini_sim._riscv.core.memory import mapping_end
from gemmini_sim._riscv.core.state import Cause, Hart, Instruction, Stop, fault, halt, illegal
from gemmini_sim._riscv.core.words import add, field, subtract

USER, SUPERVISOR, MACHINE = 0, 1, 3

FFLAGS, FRM, FCSR = 0x001, 0x002, 0x003
SSTATUS, SIE, STVEC, SCOUNTEREN = 0x100, 0x104, 0x105, 0x106
SENVCFG, SSCRATCH, SEPC, SCAUSE, STVAL, SIP, SATP = 0x10A, 0x140, 0x141, 0x142, 0x143, 0x144, 0x180
MSTATUS, MISA, MEDELEG, MIDELEG, MIE, MTVEC, MCOUNTEREN = range(0x300, 0x307)
MENVCFG, MCOUNTINHIBIT, MHPMEVENT3 = 0x30A, 0x320, 0x323
MSCRATCH, MEPC, MCAUSE, MTVAL, MIP = range(0x340, 0x345)
PMPCFG0, PMPADDR0, MVENDORID, MHARTID, MCONFIGPTR = 0x3A0, 0x3B0, 0xF11, 0xF14, 0xF15
MCYCLE, MINSTRET, MHPMCOUNTER3, CYCLE, TIME, INSTRET = 0xB00, 0xB02, 0xB03, 0xC00, 0xC01, 0xC02
_COUNTERS = 32

# The fields of mstatus. A mode's interrupt enable is bit `mode`, and its saved one is 4 above.
_SPP_SHIFT, _MPP_SHIFT, _SAVED = 8, 11, 4
_SPP, _MPP, FS, _XS = 1 << _SPP_SHIFT, 3 << _MPP_SHIFT, 3 << 13, 3 << 15
_MPRV, _SUM, _MXR, _TVM, _TW, _TSR = (1 << bit for bit in range(17, 23))
_UXL_64, _SXL_64, _SD = 2 << 32, 2 << 34, -1 << 63
_SSTATUS_FIELDS = 0x22 | _SPP | FS | _XS | _SUM | _MXR
_MSTATUS_FIELDS = _SSTATUS_FIELDS | 0x88 | _MPP | _MPRV | _TVM | _TW | _TSR
_SUPERVISOR_INTERRUPTS = 0x222
_PMP_PERMISSIONS, _PMP_MATCHING = 0x07, 0x18

_ECALL, _SRET, _MRET, WFI = 0x0000_0073, 0x1020_0073, 0x3020_0073, 0x1050_0073
_SFENCE_VMA, _SFENCE_OPERANDS = 0x1200_0073, 0x01FF_8000


class _Update(IntEnum):
    """The low bits of a CSR instruction's funct3."""

    CSRRW = 1
    CSRRS = 2
    CSRRC = 3


def reset_csrs(extensions: int, *, user_mode: bool) -> Items[state.Csr]:
    """Every CSR as at reset, or as an operating system leaves them for a process."""
    csrs: Items[state.Csr] = zeros(state.Csr, state.CSRS)
    constant = [
        *(MISA, MIP, SIP, SIE, SATP, MENVCFG, SENVCFG, MCOUNTINHIBIT),
        *range(MVENDORID, MCONFIGPTR + 1),
        *range(PMPCFG0, PMPADDR0, 2),
        *range(PMPADDR0, PMPADDR0 + 64),
        *range(MHPMEVENT3, MCOUNTINHIBIT + _COUNTERS),
        *range(MHPMCOUNTER3, MCYCLE + _COUNTERS),
        *range(CYCLE, CYCLE + _COUNTERS),
    ]
    for mask, numbers in (
        (0, constant),
        (-1, [FFLAGS, FRM, FCSR, MCYCLE, MINSTRET]),
        (-1, [MSCRATCH, MCAUSE, MTVAL, SSCRATCH, SCAUSE, STVAL]),
        (~1, [MEPC, SEPC]),
        (~2, [MTVEC, STVEC]),
        (2**_COUNTERS - 1, [MCOUNTEREN, SCOUNTEREN]),
        (_MSTATUS_FIELDS, [MSTATUS]),
        (_SSTATUS_FIELDS, [SSTATUS]),
        (0xB3FF, [MEDELEG]),
        (_SUPERVISOR_INTERRUPTS, [MIDELEG]),
        (0xAAA, [MIE]),
    ):
        for number in numbers:
            csrs[number].exists, csrs[number].writable = True, mask
    csrs[MISA].value = _SD | extensions | sum(map(bit_of, "sux"))
    csrs[MSTATUS].value = _UXL_64 | _SXL_64
    if user_mode:
        csrs[MSTATUS].value |= FS | _XS
        csrs[MCOUNTEREN].value = csrs[SCOUNTEREN].value = 2**_COUNTERS - 1
    return csrs


@compiled
def floats_are_dirty(hart: Hart) -> bool:
    """Whether the float unit is on, and mstatus.FS is already Dirty."""
    return items(hart.csrs)[MSTATUS].value & FS == FS


@compiled
def accelerator_is_on(hart: Hart) -> bool:
    return items(hart.csrs)[MSTATUS].value & _XS != 0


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
    if CYCLE <= number < CYCLE + _COUNTERS and hart.privilege != MACHINE:
        enabled = csrs[MCOUNTEREN].value
        if hart.privilege == USER:
            enabled &= csrs[SCOUNTEREN].value
        return enabled >> (number - CYCLE) & 1 != 0
    if number == SATP and hart.privilege == SUPERVISOR:
        return csrs[MSTATUS].value & _TVM == 0
    return number > FCSR or use_floats(hart)


@compiled
def _read(hart: Hart, number: int) -> int:
    csrs, floats = items(hart.csrs), hart.floats
    if number == FFLAGS:
        return floats.fflags
    if number == FRM:
        return floats.frm
    if number == FCSR:
        return floats.frm << 5 | floats.fflags
    if number == TIME:
        return hart.cycle
    # A counter's CSR holds the offset that the program's writes have added to the true count.
    if number in (CYCLE, MCYCLE):
        return add(hart.cycle, csrs[MCYCLE].value)
    if number in (INSTRET, MINSTRET):
        return add(hart.instructions, csrs[MINSTRET].value)
    if number in (MSTATUS, SSTATUS):
        status = csrs[MSTATUS].value
        if status & FS == FS or status & _XS == _XS:
            status |= _SD
        return status if number == MSTATUS else status & (_SSTATUS_FIELDS | _UXL_64 | _SD)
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
    elif number == MSTATUS and (value & _MPP) >> _MPP_SHIFT == 2:
        # Privilege mode 2 is reserved, so MPP keeps its value.
        mask &= ~_MPP
    csr = csrs[MSTATUS if number == SSTATUS else number]
    csr.value = csr.value & ~mask | value & mask


@compiled
def _is_unmodelled(number: int, value: int) -> bool:
    """Whether a write turns on paging, raises an interrupt or protects memory."""
    if PMPCFG0 <= number < PMPADDR0:
        for shift in range(0, 64, 8):
            entry = value >> shift
            if entry & _PMP_MATCHING != 0 and entry & _PMP_PERMISSIONS != _PMP_PERMISSIONS:
                return True
    if number == SATP:
        return field(value, 63, 60) != 0
    return number in (MIP, SIP) and value & _SUPERVISOR_INTERRUPTS != 0


@compiled
def access_csr(hart: Hart, instruction: Instruction) -> bool:
    """The Zicsr instructions."""
    word = instruction.immediate
    number, source, update = field(word, 31, 20), field(word, 19, 15), field(word, 13, 12)
    writes = update == _Update.CSRRW or source != 0
    if not _may_access(hart, number, writes):
        return illegal(hart, instruction)
    old = _read(hart, number)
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
        hart.cycle += latencies.FLUSH
    hart.x[instruction.rd] = old
    return True


@compiled
def _return_from_trap(hart: Hart, mode: int) -> None:
    csrs = items(hart.csrs)
    status = csrs[MSTATUS].value
    previous, shift = (_MPP, _MPP_SHIFT) if mode == MACHINE else (_SPP, _SPP_SHIFT)
    hart.privilege = (status & previous) >> shift
    enable = 1 << mode
    status = status & ~(previous | enable) | (status >> _SAVED) & enable | enable << _SAVED
    csrs[MSTATUS].value = status if hart.privilege == MACHINE else status & ~_MPRV
    hart.next_pc = csrs[MEPC if mode == MACHINE else SEPC].value
    hart.cycle += latencies.FLUSH


@compiled
def _supervisor_may(hart: Hart, forbidding_field: int) -> bool:
    forbidden = items(hart.csrs)[MSTATUS].value & forbidding_field != 0
    return hart.privilege == MACHINE or (hart.privilege == SUPERVISOR and not forbidden)


@compiled
def run_privileged(hart: Hart, instruction: Instruction) -> bool:
    """ECALL, EBREAK, MRET, SRET, and WFI and SFENCE.VMA, which have nothing to do."""
    word = instruction.immediate
    if word == _ECALL:
        if not hart.user_mode:
            return fault(hart, Cause.USER_ECALL.value + hart.privilege, 0)
        halt(hart, Stop.ECALL)
    elif word == EBREAK:
        return fault(hart, Cause.BREAKPOINT, hart.pc)
    elif word == _MRET and hart.privilege == MACHINE:
        _return_from_trap(hart, MACHINE)
    elif word == _SRET and _supervisor_may(hart, _TSR):
        _return_from_trap(hart, SUPERVISOR)
    elif not (
        (word == WFI and _supervisor_may(hart, _TW))
        or (word & ~_SFENCE_OPERANDS == _SFENCE_VMA and _supervisor_may(hart, _TVM))
    ):
        return illegal(hart, instruction)
    return True


@compiled
def take_trap(hart: Hart) -> None:
    """Enter the handler of the exception that was raised, or stop if there is none that works."""
    csrs, trap = items(hart.csrs), hart.trap
    copy(trap, hart.raised)
    trap.pc, hart.raised.cause, hart.reserved = hart.pc, 0, state.NOWHERE
    is_delegated = hart.privilege != MACHINE and csrs[MEDELEG].value >> trap.cause & 1 != 0
    mode = SUPERVISOR if is_delegated else MACHINE
    # The supervisor's trap registers are laid out as the machine's are.
    bank = SSTATUS - MSTATUS if is_delegated else 0
    handler = csrs[MTVEC + bank].value & ~3
    would_repeat = handler == hart.pc and mode == hart.privilege
    is_unhandled = handler == 0 or would_repeat or mapping_end(hart, handler) == 0
    may_be_unmodelled = hart.stops_at_illegal and trap.cause == Cause.ILLEGAL_INSTRUCTION
    if hart.user_mode or is_unhandled or may_be_unmodelled:
        halt(hart, Stop.TRAP)
        return
    csrs[MEPC + bank].value = trap.pc
    csrs[MCAUSE + bank].value = trap.cause
    csrs[MTVAL + bank].value = trap.value
    previous, shift = (_SPP, _SPP_SHIFT) if is_delegated else (_MPP, _MPP_SHIFT)
    status, enable = csrs[MSTATUS].value, 1 << mode
    kept = status & ~(previous | enable | enable << _SAVED)
    csrs[MSTATUS].value = kept | (status & enable) << _SAVED | hart.privilege << shift
    hart.privilege, hart.pc = mode, handler
    hart.cycle += 1 + latencies.FLUSH
