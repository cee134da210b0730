"""Messages for why a core stopped: a trap, a move to unmapped memory or a missing feature."""

from gemmini_sim._riscv.core import Cause, Core, Extensions, Stop
from gemmini_sim._riscv.core.csrs import FCSR, FFLAGS, SATP
from gemmini_sim._riscv.core.formats import CUSTOM_OPCODES, RA, Opcode, expand
from gemmini_sim._riscv.names import BinaryNames

ENVIRONMENT_CALLS = Cause.USER_ECALL, Cause.SUPERVISOR_ECALL, Cause.MACHINE_ECALL
_CAUSES = {
    Cause.INSTRUCTION_ACCESS_FAULT: "jump to the wild address {}",
    Cause.BREAKPOINT: "breakpoint (ebreak)",
    Cause.LOAD_ADDRESS_MISALIGNED: "load from the misaligned address {}",
    Cause.LOAD_ACCESS_FAULT: "load from the wild address {}",
    Cause.STORE_ADDRESS_MISALIGNED: "store to the misaligned address {}",
    Cause.STORE_ACCESS_FAULT: "store to the wild address {}",
    Cause.INSTRUCTION_PAGE_FAULT: "page fault on a jump to {}",
    Cause.LOAD_PAGE_FAULT: "page fault on a load from {}",
    Cause.STORE_PAGE_FAULT: "page fault on a store to {}",
    **dict.fromkeys(ENVIRONMENT_CALLS, "ecall with no trap handler"),
}
_INTERRUPTS = "software", "timer", "external", "accelerator"
_PLIC = range(0x0C00_0000, 0x0D00_0000)
_PAGING_MODES = {9: "Sv48", 10: "Sv57", 11: "Sv64"}
_VECTOR_WIDTHS = 0, 5, 6, 7
_VECTOR_CSRS = 0x008, 0x009, 0x00A, 0x00F, 0xC20, 0xC21, 0xC22


def _why_illegal(word: int, core: Core) -> str | None:
    opcode, funct3, extensions = word & 0x7F, word >> 12 & 7, core.extensions
    if opcode in CUSTOM_OPCODES:
        if (number := CUSTOM_OPCODES.index(opcode)) == core.custom_opcode:
            return "it is a Gemmini command, and mstatus.XS is off: set it in the start-up code"
        return (
            f"it is custom-{number}, and Gemmini is on custom-{core.custom_opcode}: "
            f"set custom_opcode={number}, or give the program's gemmini_params.h as --config"
        )
    moves_floats = opcode in (Opcode.LOAD_FP, Opcode.STORE_FP)
    csr = word >> 20 if opcode == Opcode.SYSTEM and funct3 & 3 else -1
    if opcode == Opcode.OP_V or (moves_floats and funct3 in _VECTOR_WIDTHS) or csr in _VECTOR_CSRS:
        return "the vector extension, V, is not modelled: build with -march=rv64gc"
    uses_floats = moves_floats or Opcode.MADD <= opcode <= Opcode.OP_FP or FFLAGS <= csr <= FCSR
    if uses_floats and not core.floats_are_on:
        return "it uses floats, and mstatus.FS is off: set it in the start-up code"
    if Extensions().mask & ~extensions.mask:
        return f"--isa gives the host only {extensions}"
    return None


def _address(address: int, names: BinaryNames) -> str:
    buffer = names.buffer_at(address)
    return f"{address:#x}" if buffer is None else f"{address:#x} ({buffer.offset(address)})"


def _trap(trap: tuple[int, int, int], core: Core, names: BinaryNames) -> str:
    cause, pc, value = trap
    if cause < 0:
        return f"{_INTERRUPTS[cause >> 2 & 3]} interrupt with no trap handler {names.where(pc)}"
    if cause == Cause.ILLEGAL_INSTRUCTION:
        is_compressed = value & 3 != 3
        why = _why_illegal(expand(value) if is_compressed else value, core)
        text = f"illegal instruction {value:#0{6 if is_compressed else 10}x} {names.where(pc)}"
        return text if why is None else f"{text}; {why}"
    what = _CAUSES[Cause(cause)].format(_address(value, names))
    if value in _PLIC and cause in (Cause.LOAD_ACCESS_FAULT, Cause.STORE_ACCESS_FAULT):
        return f"{what} {names.where(pc)}; the interrupt controller, PLIC, is not modelled"
    # A wild jump leaves only the return address as a clue.
    return_address = int(core.x[RA]) % 2**64
    if cause == Cause.INSTRUCTION_ACCESS_FAULT and names.symbol(return_address):
        # Two bytes back is inside the call, whatever its length.
        return f"{what}; the latest call was {names.where(return_address - 2)}"
    return f"{what} {names.where(pc)}"


def _unmodelled(csr: int, value: int) -> tuple[str, str]:
    if csr == SATP:
        mode = _PAGING_MODES.get(value >> 60, f"mode {value >> 60}")
        return f"turns on {mode} in satp", "paging other than Sv39"
    return "restricts memory in pmpcfg", "physical memory protection"


def describe_stop(stop: Stop, core: Core, names: BinaryNames) -> str:
    """What happened, and where. For `Stop.TRAP` it is the latest trap, handled or not."""
    if stop == Stop.TRAP and core.trap is not None:
        return _trap(core.trap, core, names)
    where = names.where(core.pc)
    if stop == Stop.WILD_MOVE:
        move = core.wild_move
        what = "mvout to" if move.is_store else "mvin from"
        return f"{what} the wild address {move.address % 2**64:#x}, by command {move.index} {where}"
    if stop == Stop.UNMODELLED:
        action, feature = _unmodelled(*core.unmodelled_write)
        return f"the program {action} {where}; {feature} is not modelled"
    awaited = "" if core.polled is None else f", loading {_address(core.polled, names)}"
    return (
        f"the program loops for ever {where}{awaited}; no interrupt is to come, "
        "and a second hart is not modelled"
    )
