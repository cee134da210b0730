"""From a trap to its words."""

from gemmini_sim._binary.host import BadAddress, Memory
from gemmini_sim._binary.names import BinaryNames

ENVIRONMENT_CALLS = (8, 9, 11)
_FETCH_FAULT, _ILLEGAL_INSTRUCTION = 1, 2
_VECTOR_OPCODE = 0x57
_CAUSES = {
    0: "jump to the misaligned address {}",
    1: "jump to the wild address {}",
    3: "breakpoint (ebreak)",
    4: "load from the misaligned address {}",
    5: "load from the wild address {}",
    6: "store to the misaligned address {}",
    7: "store to the wild address {}",
    **dict.fromkeys(ENVIRONMENT_CALLS, "ecall with no trap handler"),
}


def _illegal(pc: int, memory: Memory) -> str:
    try:
        bits = int.from_bytes(memory.read(pc, 2), "little")
        if bits & 3 != 3:
            return f"illegal instruction {bits:#06x}"
        bits = int.from_bytes(memory.read(pc, 4), "little")
    except BadAddress:
        return "illegal instruction"
    hint = " (the host is RV64GC, with no vectors)" if bits & 0x7F == _VECTOR_OPCODE else ""
    return f"illegal instruction {bits:#010x}{hint}"


def describe_trap(
    trap: tuple[int, int, int], return_address: int, memory: Memory, names: BinaryNames
) -> str:
    """What happened, and where. A wild jump leaves only `return_address` as a clue."""
    cause, pc, value = trap
    if cause == _ILLEGAL_INSTRUCTION:
        return f"{_illegal(pc, memory)} {names.where(pc)}"
    address = f"{value:#x}"
    if (buffer := names.buffer_at(value)) is not None:
        address += f" ({buffer.offset(value)})"
    what = _CAUSES.get(cause, f"trap with cause {cause}").format(address)
    if cause == _FETCH_FAULT and names.symbol(return_address):
        # Two bytes back is inside the call, whatever its length.
        return f"{what}; the latest call was {names.where(return_address - 2)}"
    return f"{what} {names.where(pc)}"
