"""The control and status registers: their numbers, fields, names and values at reset."""

from gemmini_sim._native import Items, zeros
from gemmini_sim._riscv.core import state
from gemmini_sim._riscv.core.extensions import LETTER_BITS, bit_of

USER, SUPERVISOR, MACHINE = 0, 1, 3

FFLAGS, FRM, FCSR = 0x001, 0x002, 0x003
SSTATUS, SIE, STVEC, SCOUNTEREN = 0x100, 0x104, 0x105, 0x106
SENVCFG, SSCRATCH, SEPC, SCAUSE, STVAL, SIP, SATP = 0x10A, 0x140, 0x141, 0x142, 0x143, 0x144, 0x180
MSTATUS, MISA, MEDELEG, MIDELEG, MIE, MTVEC, MCOUNTEREN = range(0x300, 0x307)
MENVCFG, MCOUNTINHIBIT, MHPMEVENT3 = 0x30A, 0x320, 0x323
MSCRATCH, MEPC, MCAUSE, MTVAL, MIP = range(0x340, 0x345)
PMPCFG0, PMPADDR0, MVENDORID, MHARTID, MCONFIGPTR = 0x3A0, 0x3B0, 0xF11, 0xF14, 0xF15
MCYCLE, MINSTRET, MHPMCOUNTER3, CYCLE, TIME, INSTRET = 0xB00, 0xB02, 0xB03, 0xC00, 0xC01, 0xC02
COUNTERS = 32
SV39 = 8
"""The one mode of satp besides 0, so that satp is negative exactly when paging is on."""

# The fields of mstatus. A mode's interrupt enable is bit `mode`, and its saved one is 4 above.
SPP_SHIFT, MPP_SHIFT, SAVED = 8, 11, 4
SPP, MPP, FS, XS = 1 << SPP_SHIFT, 3 << MPP_SHIFT, 3 << 13, 3 << 15
MPRV, SUM, MXR, TVM, TW, TSR = (1 << bit for bit in range(17, 23))
UXL_64, _SXL_64, SD = 2 << 32, 2 << 34, -1 << 63
SSTATUS_FIELDS = 0x22 | SPP | FS | XS | SUM | MXR
_MSTATUS_FIELDS = SSTATUS_FIELDS | 0x88 | MPP | MPRV | TVM | TW | TSR
_SUPERVISOR_INTERRUPTS = 0x222

_NAMES = {
    FFLAGS: "fflags frm fcsr",
    SSTATUS: "sstatus",
    SIE: "sie stvec scounteren",
    SENVCFG: "senvcfg",
    SSCRATCH: "sscratch sepc scause stval sip",
    SATP: "satp",
    MSTATUS: "mstatus misa medeleg mideleg mie mtvec mcounteren",
    MENVCFG: "menvcfg",
    MCOUNTINHIBIT: "mcountinhibit",
    MSCRATCH: "mscratch mepc mcause mtval mip",
    MCYCLE: "mcycle",
    MINSTRET: "minstret",
    CYCLE: "cycle time instret",
    MVENDORID: "mvendorid marchid mimpid mhartid mconfigptr",
}
"""The names of consecutive registers, by the first one's number."""
_SERIES = (
    ("mhpmevent", MCOUNTINHIBIT, range(3, COUNTERS)),
    ("mhpmcounter", MCYCLE, range(3, COUNTERS)),
    ("hpmcounter", CYCLE, range(3, COUNTERS)),
    ("pmpcfg", PMPCFG0, range(16)),
    ("pmpaddr", PMPADDR0, range(64)),
)


def reset_csrs(extensions: int, *, user_mode: bool) -> Items[state.Csr]:
    """Every CSR as at reset, or as an operating system leaves them for a process."""
    csrs: Items[state.Csr] = zeros(state.Csr, state.CSRS)
    constant = [
        *(MISA, SIP, SIE, MENVCFG, SENVCFG, MCOUNTINHIBIT),
        *range(MVENDORID, MCONFIGPTR + 1),
        *range(PMPCFG0, PMPADDR0, 2),
        *range(PMPADDR0, PMPADDR0 + 64),
        *range(MHPMEVENT3, MCOUNTINHIBIT + COUNTERS),
        *range(MHPMCOUNTER3, MCYCLE + COUNTERS),
        *range(CYCLE, CYCLE + COUNTERS),
    ]
    for mask, numbers in (
        (0, constant),
        (-1, [FFLAGS, FRM, FCSR, MCYCLE, MINSTRET]),
        (-1, [MSCRATCH, MCAUSE, MTVAL, SSCRATCH, SCAUSE, STVAL]),
        (~1, [MEPC, SEPC]),
        (~2, [MTVEC, STVEC]),
        (2**COUNTERS - 1, [MCOUNTEREN, SCOUNTEREN]),
        (_MSTATUS_FIELDS, [MSTATUS]),
        (SSTATUS_FIELDS, [SSTATUS]),
        (0xB3FF, [MEDELEG]),
        (_SUPERVISOR_INTERRUPTS, [MIDELEG, MIP]),
        (0x2AAA, [MIE]),
        (-1 << 63 | 2**44 - 1, [SATP]),
    ):
        for number in numbers:
            csrs[number].exists, csrs[number].writable = True, mask
    csrs[MISA].value = SD | extensions & LETTER_BITS | sum(map(bit_of, "sux"))
    csrs[MSTATUS].value = UXL_64 | _SXL_64
    if user_mode:
        csrs[MSTATUS].value |= FS | XS
        csrs[SATP].value = -1 << 63
        csrs[MCOUNTEREN].value = csrs[SCOUNTEREN].value = 2**COUNTERS - 1
    return csrs


def csr_name(number: int) -> str:
    """As in the specification."""
    for first, names in _NAMES.items():
        if first <= number < first + len(names.split()):
            return names.split()[number - first]
    for prefix, zero, indices in _SERIES:
        if number - zero in indices:
            return f"{prefix}{number - zero}"
    return f"unknown_{number:03x}"
