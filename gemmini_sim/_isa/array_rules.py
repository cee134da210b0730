"""Detects the sequences of computes that the systolic array gets wrong."""

from gemmini_sim._isa.decode import Op, Space
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.extent import compute_cycles, result_row
from gemmini_sim._native import Record, compiled, inlined, outlined

_WRITE_STAGES = 2
"""For this many cycles after an accumulator bank starts to write a row, it cannot add to it."""


class ArrayHistory(Record):
    has_computed: bool
    weight_stationary: bool
    """The latest compute's dataflow. Weights and sums share the registers of the PEs."""
    has_result: bool
    """Whether the latest compute had a C other than GARBAGE."""
    cycles: int
    """The fewest cycles that the latest compute takes."""
    c_row: int
    c_rows: int
    """The accumulator rows that the latest compute wrote; 0 once the array has drained."""


@compiled
def _written_at(op: Op, first: int, rows: int, cycle: int) -> int:
    """The accumulator row that a result writes in its `cycle`, or -1."""
    index = cycle if op.execute.weight_stationary else op.config.dim - 1 - cycle
    row = (first + index * op.execute.c_stride) & (op.config.accumulator_rows - 1)
    return row if index < rows else -1


@outlined
def _follows_a_write(history: ArrayHistory, op: Op) -> bool:
    first, rows = result_row(op), op.c.rows
    cycles = history.cycles if op.stationary.space == Space.GARBAGE else op.config.dim
    for distance in range(1, _WRITE_STAGES + 1):
        if distance < rows and distance * op.execute.c_stride % op.config.accumulator_rows == 0:
            return True
        for cycle in range(distance):
            earlier = _written_at(op, history.c_row, history.c_rows, cycles + cycle - distance)
            if earlier >= 0 and earlier == _written_at(op, first, rows, cycle):
                return True
    return False


@inlined
def adds_too_soon(history: ArrayHistory, op: Op) -> bool:
    """Whether a preload's C adds to a row that the array may still be writing."""
    if op.c.space != Space.ACCUMULATOR or not op.c.accumulates:
        return False
    if op.execute.is_plain:
        behind = (history.c_row + history.c_rows - op.c.row) & (op.config.accumulator_rows - 1)
        if behind > _WRITE_STAGES and history.c_rows <= history.cycles:
            return False
    return _follows_a_write(history, op)


@inlined
def lost_its_state(history: ArrayHistory, op: Op) -> bool:
    """Whether a compute keeps weights or sums that the other dataflow has overwritten."""
    has_switched = history.weight_stationary != op.execute.weight_stationary
    return has_switched and history.has_computed and op.funct == Funct.COMPUTE_ACCUMULATED


@inlined
def leaves_a_sum(history: ArrayHistory, op: Op) -> bool:
    """Whether a WS command follows an OS sum that was never written, and so never drained."""
    was_os = history.has_computed and not history.weight_stationary
    return was_os and op.execute.weight_stationary and not history.has_result


@inlined
def remember_compute(history: ArrayHistory, op: Op, is_paired: bool) -> None:
    history.has_computed, history.weight_stationary = True, op.execute.weight_stationary
    history.cycles = compute_cycles(op)
    history.has_result = is_paired and op.c.space != Space.GARBAGE
    history.c_row = result_row(op)
    history.c_rows = op.c.rows if is_paired and op.c.space == Space.ACCUMULATOR else 0
