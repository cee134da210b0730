"""The stalls of Rocket's pipeline that depend on values or on history."""

from gemmini_sim._native import compiled, leading_zeros
from gemmini_sim._riscv.core.formats import RA
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.state import (
    BRANCH_HISTORIES,
    BRANCH_TARGETS,
    RETURN_ADDRESSES,
    Hart,
    Instruction,
    Predictor,
    decoded_at,
)
from gemmini_sim._riscv.core.words import subtract, zero_extend
from gemmini_sim._riscv.latencies import (
    DIVIDER_SETUP,
    LATE_TARGET,
    MISPREDICTION,
    MULDIV_STAGES,
    MULTIPLIER_BITS,
)

_T0 = 5
"""The alternate link register."""
_HISTORY_HASH = 221


@compiled
def multiply_latency(op: int, multiplier: int) -> int:
    """A byte of the multiplier a cycle. A low product ends a step after the last that is not 0."""
    bits = 32 if op == Op.MULW else 64
    steps = bits // MULTIPLIER_BITS
    if op == Op.MUL or op == Op.MULW:
        used = 64 - leading_zeros(zero_extend(multiplier, bits) | 1)
        steps = min(steps, (used + MULTIPLIER_BITS - 1) // MULTIPLIER_BITS + 1)
    return steps + MULDIV_STAGES


@compiled
def divide_latency(op: int, dividend: int, divisor: int) -> int:
    """A bit of the quotient a cycle, less its leading zeros."""
    if op in (Op.DIV.value, Op.REM.value, Op.DIVW.value, Op.REMW.value):
        dividend = subtract(0, dividend) if dividend < 0 else dividend
        divisor = subtract(0, divisor) if divisor < 0 else divisor
    steps = max(leading_zeros(divisor) - leading_zeros(dividend), 0) + 1 if divisor else 64
    return steps + DIVIDER_SETUP + MULDIV_STAGES


@compiled
def _knows_target(predictor: Predictor, pc: int, target: int) -> bool:
    index = (pc >> 1) & (BRANCH_TARGETS - 1)
    known = predictor.targets[index] == target
    predictor.targets[index] = target
    return known


@compiled
def _split_fetch(hart: Hart, target: int) -> int:
    """A fetch is one aligned word, so a target that lies across two takes another cycle."""
    return int(target & 2 != 0 and decoded_at(hart, target).length == 4)


@compiled
def branch_penalty(hart: Hart, pc: int, taken: bool, target: int) -> int:
    """Predict that a branch does what it last did after a like history, and learn."""
    predictor = hart.predictor
    index = ((pc >> 2) ^ ((predictor.history * _HISTORY_HASH) & 0xE0) << 1) & (BRANCH_HISTORIES - 1)
    penalty = 0 if predictor.was_taken[index] == taken else MISPREDICTION
    predictor.was_taken[index] = taken
    predictor.history = predictor.history >> 1 | int(taken) << 7
    if not taken:
        return penalty
    if not _knows_target(predictor, pc, target):
        penalty = max(penalty, LATE_TARGET)
    return penalty + _split_fetch(hart, target)


@compiled
def jump_penalty(hart: Hart, jump: Instruction, target: int) -> int:
    """Predict a return from the stack of calls, and any other jump from where it last went."""
    predictor = hart.predictor
    is_call = jump.rd == RA or jump.rd == _T0
    if not is_call and (jump.rs1 == RA or jump.rs1 == _T0):
        known = predictor.returns[predictor.top] == target
        predictor.top = (predictor.top or RETURN_ADDRESSES) - 1
    else:
        known = _knows_target(predictor, jump.pc, target)
    if is_call:
        predictor.top = predictor.top + 1 if predictor.top < RETURN_ADDRESSES - 1 else 0
        predictor.returns[predictor.top] = jump.pc + jump.length
    penalty = 0 if known else LATE_TARGET if jump.op == Op.JAL else MISPREDICTION
    return penalty + _split_fetch(hart, target)
