"""The timer, and which interrupt is due when.

No instruction tests for an interrupt. Whatever may bring one nearer ends the slice at its cycle,
and a slice begins by taking any that is due.
"""

from gemmini_sim._native import compiled, items
from gemmini_sim._riscv.core.csrs import MACHINE, MIDELEG, MIE, MIP, MSTATUS, SUPERVISOR
from gemmini_sim._riscv.core.state import FOREVER, INTERRUPT, Hart
from gemmini_sim._riscv.core.words import add

CYCLES_PER_TICK = 100
"""As on Spike, whose timer counts at 10 MHz beside a core of 1 GHz."""
SOFTWARE, TIMER = 1 << 3, 1 << 7
"""The bits of mip that the CLINT drives."""
ACCELERATOR = 1 << 13
"""A move has faulted since the latest FLUSH."""
_BY_PRIORITY = 13, 3, 7, 9, 1, 5


@compiled
def mtime(hart: Hart) -> int:
    return add(hart.cycle // CYCLES_PER_TICK, hart.timer.offset)


@compiled
def read_time(hart: Hart) -> int:
    """The `time` CSR: cycles until the program uses the CLINT, and mtime from then on."""
    if not hart.timer.is_used:
        # mtime will go on from here, so that time never runs backwards.
        hart.timer.offset = hart.cycle - hart.cycle // CYCLES_PER_TICK
    return mtime(hart)


@compiled
def pending(hart: Hart) -> int:
    """The value of mip."""
    return items(hart.csrs)[MIP].value | (TIMER if hart.cycle >= hart.timer.fires_at else 0)


@compiled
def _is_on(hart: Hart, mode: int) -> bool:
    """Whether interrupts for a mode can be taken now."""
    status = items(hart.csrs)[MSTATUS].value
    return hart.privilege < mode or (hart.privilege == mode and status >> mode & 1 != 0)


@compiled
def due(hart: Hart) -> int:
    """The cause of the interrupt to take before the next instruction, or 0."""
    csrs = items(hart.csrs)
    raised, delegated = pending(hart) & csrs[MIE].value, csrs[MIDELEG].value
    ready = raised & ~delegated if _is_on(hart, MACHINE) else 0
    if ready == 0 and _is_on(hart, SUPERVISOR):
        ready = raised & delegated
    for number in _BY_PRIORITY:
        if ready >> number & 1:
            return INTERRUPT | number
    return 0


@compiled
def _timer_is_set(hart: Hart) -> bool:
    return items(hart.csrs)[MIE].value & TIMER != 0 and hart.timer.fires_at < FOREVER


@compiled
def schedule(hart: Hart) -> None:
    """End the slice when the next interrupt is due, unless it ends sooner."""
    if items(hart.csrs)[MIE].value == 0:
        return
    if due(hart) != 0:
        hart.pause_at, hart.heeds_devices = min(hart.pause_at, hart.cycle), True
    elif _timer_is_set(hart) and _is_on(hart, MACHINE):
        hart.pause_at, hart.heeds_devices = min(hart.pause_at, hart.timer.fires_at), True


@compiled
def wait(hart: Hart) -> None:
    """WFI: sleep until the timer fires, if that is what would end the wait."""
    if _timer_is_set(hart) and pending(hart) & items(hart.csrs)[MIE].value == 0:
        hart.slept += hart.timer.fires_at - hart.cycle
        hart.cycle = hart.timer.fires_at
