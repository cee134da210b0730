"""The RoCC port: custom instructions and fences become commands."""

from gemmini_sim._dispatch import Outcome
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.loops.state import starts_loop
from gemmini_sim._isa.rules import MAX_GAP
from gemmini_sim._native import call, compiled, items, location
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import dma_tlb, interrupts
from gemmini_sim._riscv.core.csrs import MIP
from gemmini_sim._riscv.core.memory import prefetch
from gemmini_sim._riscv.core.open_lines import close_all
from gemmini_sim._riscv.core.state import Hart, Instruction, Stop, halt
from gemmini_sim._riscv.core.words import add, field

_SLICE_ROWS = 1 << 17
"""About how many rows the accelerator moves before the slice ends."""
_FETCH_QUEUE_BYTES = 20
"""How far the front end runs ahead of an instruction that stalls: five words."""


@compiled
def _fetch_ahead(hart: Hart) -> int:
    """The cycle when the code after a stalled instruction arrives. A miss overlaps the stall."""
    stalled = hart.cycle
    prefetch(hart, add(hart.pc, _FETCH_QUEUE_BYTES))
    arrives, hart.cycle = hart.cycle, stalled
    return arrives


@compiled
def _moves_data(funct: int, rs1: int) -> bool:
    is_move = Funct.MVIN2 <= funct <= Funct.MVOUT or funct == Funct.MVIN3
    return (is_move and rs1 != 0) or starts_loop(funct)


@compiled
def _send(hart: Hart, funct: int, rs1: int, rs2: int, wants_result: int) -> bool:
    dispatch, command = items(hart.dispatch)[0], hart.command
    command.funct, command.rs1, command.rs2 = funct, rs1, rs2
    # After a long sleep, the accelerator's clock skips what one gap cannot hold.
    dispatch.cycle = max(dispatch.cycle, hart.cycle - MAX_GAP)
    command.gap, command.site = max(hart.cycle - dispatch.cycle, 0), -hart.pc
    hart.outcome = call(hart.issue, location(command), wants_result, 0)
    # The command may have made an access a race, or had L2 take a line away.
    close_all(hart)
    if hart.outcome > Outcome.HAZARD:
        halt(hart, Stop.DISPATCH)
        return False
    if hart.outcome == Outcome.HAZARD:
        halt(hart, Stop.HAZARD)
    if hart.log.length != 0:
        entry = items(hart.log)[hart.logged]
        entry.index, entry.pc, entry.funct = dispatch.taken - 1, hart.pc, funct
        entry.rs1, entry.rs2, entry.offered, entry.accepted = rs1, rs2, hart.cycle, dispatch.cycle
        hart.logged += 1
    if dispatch.work >= _SLICE_ROWS or 0 < hart.log.length == hart.logged:
        halt(hart, Stop.SLICE)
    if funct == Funct.FLUSH:
        dma_tlb.flush(hart)
    elif not hart.has_pmp_entry and _moves_data(funct, rs1):
        # Gemmini asks as user mode, which may use no memory until an entry allows it.
        items(hart.csrs)[MIP].value |= interrupts.ACCELERATOR
    interrupts.schedule(hart)
    hart.unfenced = funct != Funct.FENCE
    return True


@compiled
def run_command(hart: Hart, instruction: Instruction) -> bool:
    funct, wants_result = field(instruction.bits, 31, 25), field(instruction.bits, 14, 14)
    code_arrives = _fetch_ahead(hart) if wants_result else 0
    if not _send(hart, funct, hart.x[instruction.rs1], hart.x[instruction.rs2], wants_result):
        return False
    wait = items(hart.dispatch)[0].cycle - hart.cycle
    if wants_result:
        hart.x[instruction.rd] = hart.command.rs1
        hart.cycle = max(hart.cycle + wait, code_arrives)
    else:
        hart.cycle += wait + -wait % latencies.REPLAY
    return True


@compiled
def fence(hart: Hart) -> bool:
    """Wait until the accelerator is idle."""
    if hart.unfenced:
        if not _send(hart, Funct.FENCE, 0, 0, 0):
            return False
        hart.cycle = items(hart.dispatch)[0].cycle + latencies.AFTER_FENCE
    return True
