"""The stalls of Rocket's pipeline that depend on values or on history."""

from gemmini_sim._native import compiled, leading_zeros
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import state
from gemmini_sim._riscv.core.floats.formats import infinity, smallest_normal, width
from gemmini_sim._riscv.core.formats import RA
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.state import DISCARD, NOWHERE, Hart, Instruction, Predictor
from gemmini_sim._riscv.core.words import subtract, zero_extend

T0 = 5
"""The alternate link register."""
HISTORY_HASH = 221
_HISTORY_BITS = state.BRANCH_HISTORIES.bit_length() - 1
IS_ROOT = 1 << 30
"""The bit that tells FSQRT from FDIV."""


@compiled
def multiply_latency(op: int, multiplier: int) -> int:
    """One cycle per byte of `multiplier`. MUL and MULW end a cycle after the last non-zero one."""
    bits = 32 if op == Op.MULW else 64
    steps = bits // latencies.MULTIPLIER_BITS
    if op == Op.MUL or op == Op.MULW:
        used = 64 - leading_zeros(zero_extend(multiplier, bits) | 1)
        steps = min(steps, (used + latencies.MULTIPLIER_BITS - 1) // latencies.MULTIPLIER_BITS + 1)
    return steps + latencies.MULDIV_STAGES


@compiled
def divide_latency(op: int, dividend: int, divisor: int) -> int:
    """One cycle per bit of the quotient, and one each to negate the operands and the result.

    The count of the quotient's bits wraps, so a dividend shorter than its divisor takes longest.
    """
    negations = 0
    if op in (Op.DIV.value, Op.REM.value, Op.DIVW.value, Op.REMW.value):
        is_remainder = op == Op.REM or op == Op.REMW
        sign = dividend if is_remainder else dividend ^ divisor if divisor else 0
        negations = int(dividend | divisor < 0) + int(sign < 0)
        dividend = subtract(0, dividend) if dividend < 0 else dividend
        divisor = subtract(0, divisor) if divisor < 0 else divisor
    bits = (leading_zeros(divisor) - leading_zeros(dividend | 1) & 63) + 1 if divisor else 64
    return min(bits, 63) + negations + latencies.DIVIDER_SETUP + latencies.MULDIV_STAGES


@compiled
def use_divider(hart: Hart, rd: int, ready: int) -> None:
    """Keep the multiplier and divider busy until its result is ready."""
    hart.divider_free_at, hart.divider_slot = ready, ready - latencies.WRITE_BACK
    hart.divider_rd = rd
    if rd != DISCARD:
        hart.ready_at[rd] = ready


@compiled
def write_back(hart: Hart, this: Instruction, cycle: int) -> None:
    """Hold the divider's result back if an instruction takes the write port from it.

    A branch or jump ends this, so that a translated block need not allow for an earlier one's.
    """
    if cycle == hart.divider_slot and this.rd < DISCARD:
        use_divider(hart, hart.divider_rd, hart.divider_free_at + 1)


@compiled
def is_split(pc: int, length: int) -> bool:
    """A fetch is one aligned word, so an instruction that lies across two takes another cycle."""
    return pc & 2 != 0 and length == 4


@compiled
def replay_cycles(this: Instruction) -> int:
    return latencies.REPLAY + int(is_split(this.pc, this.length))


@compiled
def await_float_divider(hart: Hart, this: Instruction, cycle: int) -> int:
    """While the float unit divides, it refuses every instruction, loads and stores included."""
    free_at = hart.float_divider_free_at
    return cycle if cycle >= free_at else free_at + (cycle - free_at) % replay_cycles(this)


@compiled
def buffer_mask(size: int) -> int:
    """The bits by which the store buffer tells accesses apart. It does not know their pages."""
    return state.PAGE_BYTES - size


@compiled
def note_store(hart: Hart, address: int, mask: int, cycle: int) -> None:
    hart.store_address, hart.store_mask = address, mask
    hart.store_done_at = cycle + latencies.STORE_BUFFER


@compiled
def issue_load(hart: Hart, this: Instruction, address: int, cycle: int) -> int:
    """When a load issues. It is refused if the store buffer has any of its bytes."""
    if cycle >= hart.store_done_at or (address ^ hart.store_address) & hart.store_mask & -this.size:
        return cycle
    return cycle + replay_cycles(this)


@compiled
def port_of(pc: int) -> int:
    """An index of `Hart.float_port_at` that differs between neighbouring instructions."""
    return pc >> 2 & 1


@compiled
def float_latency(this: Instruction, a: int, b: int) -> int:
    """The latency of a float operation, given the bits of its registers.

    In the divider, zeros, infinities, NaNs and a negative root take no steps. A quotient of
    significands that is below 1 takes one more, and the root of an odd power of two one fewer.
    """
    if this.latency < latencies.HALF_DIVIDE:
        return this.latency
    precision = this.latency - latencies.FLOAT_DIVIDER_STAGES
    is_root, bits, one = this.bits & IS_ROOT != 0, width(precision), smallest_normal(precision)
    a = zero_extend(a, bits if is_root else bits - 1)
    b = a if is_root else zero_extend(b, bits - 1)
    if min(a, b) <= 0 or max(a, b) >= infinity(precision):
        return latencies.FLOAT_DIVIDER_STAGES
    return this.latency + (-int(a & one == 0) if is_root else int(a & one - 1 < b & one - 1))


@compiled
def issue_float(hart: Hart, this: Instruction, cycle: int, latency: int) -> int:
    """When a float operation issues. It is refused if its result would find the write port busy."""
    ports, stages = hart.float_port_at, this.immediate
    if stages != 0:
        if cycle + stages == ports[0] or cycle + stages == ports[1]:
            cycle += replay_cycles(this)
        ports[port_of(this.pc)] = cycle + stages
    elif this.latency >= latencies.HALF_DIVIDE:
        if cycle < max(ports[0], ports[1]):
            cycle += replay_cycles(this)
        hart.float_divider_free_at = cycle + latency - latencies.WRITE_BACK
    hart.ready_at[this.rd] = cycle + latency
    return cycle


@compiled
def _knows_target(predictor: Predictor, pc: int, target: int) -> bool:
    index = (pc >> 2) & (state.BRANCH_TARGETS - 1)
    known = predictor.targets[index] == target
    predictor.targets[index] = target
    return known


@compiled
def _redirect(hart: Hart, this: Instruction, target: int, penalty: int) -> int:
    """The penalty for a jump, with that of a split target.

    A compressed jump that has waited in the instruction buffer lets the target's first half in
    early. It has if it is the second half of a word, or follows another compressed instruction.
    """
    if not is_split(target, state.decoded_at(hart, target).length):
        return penalty
    if penalty != 0 or this.length != 2:
        return penalty + 1
    return int(this.pc & 2 == 0 and state.decoded_at(hart, this.pc - 2).length != 2)


@compiled
def history_slot(branch: Instruction) -> int:
    """A branch's part of the index in the history table, from the word that it ends in."""
    word = (branch.pc + branch.length - 2) >> 2
    return word & state.BRANCH_HISTORIES - 1 ^ word >> _HISTORY_BITS & 3


@compiled
def branch_penalty(hart: Hart, branch: Instruction, taken: bool) -> int:
    """The stall for a branch, predicted to do what it last did after a similar history."""
    predictor, target, hart.divider_slot = hart.predictor, branch.immediate, NOWHERE
    index = history_slot(branch) ^ ((predictor.history * HISTORY_HASH) & 0xE0) << 1
    penalty = 0 if predictor.was_taken[index] == taken else latencies.MISPREDICTION
    predictor.was_taken[index] = taken
    predictor.history = predictor.history >> 1 | int(taken) << 7
    if not taken:
        return _redirect(hart, branch, branch.pc + branch.length, penalty) if penalty else 0
    if not _knows_target(predictor, branch.pc, target):
        penalty = max(penalty, latencies.LATE_TARGET)
    return _redirect(hart, branch, target, penalty)


@compiled
def jump_penalty(hart: Hart, jump: Instruction, target: int) -> int:
    """The stall for a jump, predicted by the return-address stack or by its last target."""
    predictor, hart.divider_slot = hart.predictor, NOWHERE
    is_call = jump.rd == RA or jump.rd == T0
    if not is_call and (jump.rs1 == RA or jump.rs1 == T0):
        known = predictor.returns[predictor.top] == target
        predictor.top = (predictor.top or state.RETURN_ADDRESSES) - 1
    else:
        known = _knows_target(predictor, jump.pc, target)
    if is_call:
        predictor.top = predictor.top + 1 if predictor.top < state.RETURN_ADDRESSES - 1 else 0
        predictor.returns[predictor.top] = jump.pc + jump.length
    penalty = (
        0 if known else latencies.LATE_TARGET if jump.op == Op.JAL else latencies.MISPREDICTION
    )
    return _redirect(hart, jump, target, penalty)
