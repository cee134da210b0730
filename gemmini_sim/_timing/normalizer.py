"""The normaliser, which lies between the accumulator and its scaler.

Each set of statistics holds one row. A row that finishes a statistic keeps its set until the
dividers are done, and the other set can go on meanwhile.
"""

from gemmini_sim._isa.encoding import NormCommand
from gemmini_sim._native import compiled, outlined
from gemmini_sim._timing import latencies
from gemmini_sim._timing.resources import NEVER
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.controllers import Normalizer


@compiled
def _divide_exponentials(state: State, number: int, cycle: int) -> None:
    unit = state.normalizer
    unit.exponent_starts, unit.exponent_set = cycle, number
    # With softmax's constants, what master has in place of an exponential is always 0.
    is_by_zero = state.sizes.is_master and state.front.op.norm.qb >= 0
    unit.divider = cycle + (1 if is_by_zero else latencies.NORM_RECIPROCAL)
    unit.statistics[number] = unit.divider + 1 + latencies.NORM_MULTIPLY


@compiled
def _find_moment(unit: Normalizer, command: int) -> int:
    """Find a mean or a deviation, once the lanes have drained. Returns when it is known."""
    starts = max(unit.sum_lanes, unit.divider)
    unit.free_at, unit.divider = starts + 1, starts + latencies.NORM_DIVIDE
    if command == NormCommand.MEAN:
        return unit.divider
    unit.root = max(unit.divider, unit.root) + 1 + latencies.NORM_ROOT
    return unit.root + 1 + latencies.NORM_RECIPROCAL + 1 + latencies.NORM_MULTIPLY


@outlined
def normalize(state: State, norm: int, finishes: bool, cycle: int, left: int) -> int:
    """Take a block that is there from `cycle`. Returns when it can leave, or NEVER if it stays.

    `left` is when the latest block to be stored went on to the scaler.
    """
    unit, command, number = state.normalizer, norm >> 1, norm & 1
    unit.statistics[unit.holder] = max(unit.statistics[unit.holder], left)
    unit.taken = cycle = max(cycle, unit.free_at, unit.statistics[number])
    unit.free_at = unit.statistics[number] = cycle + 1
    if command == NormCommand.RESET:
        unit.holder = number
        return cycle + 1
    if command == NormCommand.MAX:
        unit.free_at, unit.max_lanes = cycle + 2, cycle + 2 + latencies.NORM_LANES
        return NEVER
    unit.statistics[number] = summed = max(cycle + 1, unit.max_lanes)
    unit.sum_lanes = summed + 1 + latencies.NORM_LANES
    if summed <= unit.exponent_starts:
        _divide_exponentials(state, unit.exponent_set, unit.sum_lanes)
    if finishes and command == NormCommand.INV_SUM_EXP:
        unit.free_at = summed + 1
        _divide_exponentials(state, number, max(unit.sum_lanes, unit.divider))
    elif finishes and command in (NormCommand.MEAN, NormCommand.INV_STDDEV):
        unit.statistics[number] = _find_moment(unit, command)
    return NEVER
