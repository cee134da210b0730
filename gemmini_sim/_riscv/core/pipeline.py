"""The stalls of Rocket's pipeline that depend on values or on history."""

from gemmini_sim._native import compiled, leading_zeros
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import state
from gemmini_sim._riscv.core.formats import RA
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.state import Hart, Instruction, Predictor
from gemmini_sim._riscv.core.words import subtract, zero_extend

T0 = 5
"""The alternate link register."""
HISTORY_HASH = 221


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
    """One cycle per bit of the quotient, without the quotient's leading zeros."""
    if op in (Op.DIV.value, Op.REM.value, Op.DIVW.value, Op.REMW.value):
        dividend = subtract(0, dividend) if dividend < 0 else dividend
        divisor = subtract(0, divisor) if divisor < 0 else divisor
    steps = max(leading_zeros(divisor) - leading_zeros(dividend), 0) + 1 if divisor else 64
    return steps + latencies.DIVIDER_SETUP + latencies.MULDIV_STAGES


@compiled
def _knows_target(predictor: Predictor, pc: int, target: int) -> bool:
    index = (pc >> 1) & (state.BRANCH_TARGETS - 1)
    known = predictor.targets[index] == target
    predictor.targets[index] = target
    return known


@compiled
def _split_fetch(hart: Hart, target: int) -> int:
    """A fetch is one aligned word, so a target that lies across two takes another cycle."""
    return int(target & 2 != 0 and state.decoded_at(hart, target).length == 4)


@compiled
def branch_penalty(hart: Hart, pc: int, taken: bool, target: int) -> int:
    """The stall for a branch, predicted to do what it last did after a similar history."""
    predictor = hart.predictor
    index = ((pc >> 2) ^ ((predictor.history * HISTORY_HASH) & 0xE0) << 1) & (
        state.BRANCH_HISTORIES - 1
    )
    penalty = 0 if predictor.was_taken[index] == taken else latencies.MISPREDICTION
    predictor.was_taken[index] = taken
    predictor.history = predictor.history >> 1 | int(taken) << 7
    if not taken:
        return penalty
    if not _knows_target(predictor, pc, target):
        penalty = max(penalty, latencies.LATE_TARGET)
    return penalty + _split_fetch(hart, target)


@compiled
def jump_penalty(hart: Hart, jump: Instruction, target: int) -> int:
    """The stall for a jump, predicted by the return-address stack or by its last target."""
    predictor = hart.predictor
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
    return penalty + _split_fetch(hart, target)
