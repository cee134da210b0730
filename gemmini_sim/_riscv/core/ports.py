"""Loads, stores and atomics on the registers of devices, which lie in unmapped pages.

Each register is a `Port`, which holds what a load would give. An access works on that as on memory.
If it has an effect, the slice ends and `devices.py` carries that out.
"""

from gemmini_sim._native import items, location, outlined
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core.interrupts import mtime
from gemmini_sim._riscv.core.state import Hart, Stop, halt

CLINT, CLINT_BYTES = 0x0200_0000, 0xC_0000
MTIME = CLINT + 0xBFF8
_END_OF_DEVICES = 0x1100_0000


@outlined
def reach_port(hart: Hart, address: int, size: int, is_store: bool) -> int:
    """A pointer for an access that has just faulted, with the fault taken back; otherwise 0."""
    if hart.user_mode or not CLINT <= address < _END_OF_DEVICES or address & (size - 1) != 0:
        return 0
    if hart.ports.length == 0:
        # The devices are set up at this first use, and the instruction runs again.
        hart.raised.cause = 0
        halt(hart, Stop.DEVICE)
    for index in range(hart.ports.length):
        port = items(hart.ports)[index]
        if port.address <= address and address + size <= port.address + port.size:
            hart.raised.cause, hart.heeds_devices = 0, True
            hart.cycle += latencies.DEVICE
            hart.timer.is_used |= address < CLINT + CLINT_BYTES
            if port.address == MTIME:
                port.value = mtime(hart)
            if is_store or port.stops_at_load:
                hart.accessed_port, hart.stored_to_port = index, is_store
                halt(hart, Stop.DEVICE)
            return location(port) + ((address - port.address) & 7)
    return 0
