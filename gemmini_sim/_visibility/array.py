"""Races within the execute queue, whose commands overlap in the array.

Nothing here depends on when commands arrive: cycles count the least time that computes can take.
"""

from typing import Annotated

from gemmini_sim._config import Config, depths_of
from gemmini_sim._isa.decode import Op, Operand, Space
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.extent import compute_cycles, result_row, rows_read
from gemmini_sim._native import Items, Record, compiled, copy, inlined, outlined
from gemmini_sim._visibility.findings import Findings, Issued, Race, report_on_chip
from gemmini_sim._visibility.station import Station, entry_at
from gemmini_sim._visibility.sub_banks import SubBanks, lost_row

_DRAINED_PAIRS = 3
"""An OS result has left the array after this many more preload and compute pairs."""
_RESULTS = 32


class Result(Record):
    """A C in the scratchpad."""

    number: int
    """The number of its preload in the execute queue."""
    compute: int
    """The last compute during which it enters the array's outputs. That compute ends at `cycle`."""
    cycle: int
    row: int
    rows: int
    step: int
    first_row: int
    """The address by which the execute controller compares it with operands."""
    is_known_from: int
    """The first compute whose operands are compared with it."""


class Array(Record):
    read_cycles: int
    """The cycles from the start of a compute until the array sees it, and the preload beside it."""
    write_cycles: int
    """The cycles from a row's read until its result has been written."""
    in_flight: int
    """The array holds this many results, and a compute that finds it full waits."""
    computes: int
    start: int
    """The cycle at which the latest compute starts."""
    cycles: int
    """The cycles that the latest compute takes by itself."""
    short_compute: int
    """Its number, if it takes new weights and is too short for `config_ex` to follow; else 0."""
    results: int
    latest_result: int
    """The compute that wrote the latest `Result`."""
    recent: Annotated[Items[Result], _RESULTS]
    sum_result: int
    """The latest OS compute that wrote its sum out. `sum_number` is the number of its preload."""
    sum_number: int
    sum_command: Issued
    is_sum_at_risk: bool
    """Whether draining that result would corrupt the sum in progress."""
    latest_sum: Issued
    """The latest preload whose C was in a single-ported accumulator."""
    sub_banks: SubBanks


def reset_array(array: Array, config: Config) -> None:
    depths = depths_of(config)
    array.read_cycles, array.in_flight = depths.scratchpad_read + 1, depths.array_tags
    array.write_cycles = array.read_cycles + depths.crossing + 1
    array.sub_banks.count = config.accumulator_sub_banks * config.accumulator_single_ported


@compiled
def _row_read(op: Op, result: Result, operand: Operand, rows: int, step: int, lag: int) -> int:
    """Row i of a result, if an operand reads it as its own row i + `lag` or later; otherwise -1."""
    mask = op.config.scratchpad_rows - 1
    for index in range(result.rows):
        row = (result.row + index * result.step) & mask
        for read in range(max(index + lag, 0), rows):
            if (operand.row + read * step) & mask == row:
                return row
    return -1


@compiled
def _is_interlocked(op: Op, result: Result) -> bool:
    """Whether an operand starts at a result's first row, the only row that hardware compares."""
    found = op.a.space == Space.SCRATCHPAD and op.a.row == result.first_row
    found |= op.streamed.space == Space.SCRATCHPAD and op.streamed.row == result.first_row
    found |= op.stationary.space == Space.SCRATCHPAD and op.stationary.row == result.first_row
    return found


@compiled
def _unwritten_row(op: Op, result: Result, is_early: bool, is_paired: bool) -> int:
    """A row of a result that an operand reads, or -1.

    `is_early` selects the operands that are read during the previous compute, or else the others.
    """
    execute, row, lag = op.execute, -1, -op.config.dim
    in_ws = execute.weight_stationary
    if is_early == (execute.transpose_a == in_ws):
        rows = rows_read(op.a, execute.transpose_a)
        row = _row_read(op, result, op.a, rows, execute.a_stride, lag)
    if is_early == (execute.transpose_b and not in_ws):
        rows = rows_read(op.streamed, is_early)
        row = max(row, _row_read(op, result, op.streamed, rows, 1, lag))
    if is_early and is_paired:
        rows = rows_read(op.stationary, execute.transpose_b and in_ws)
        row = max(row, _row_read(op, result, op.stationary, rows, 1, lag))
    return row


@outlined
def _read_results(
    array: Array, station: Station, findings: Findings, op: Op, before: int, is_paired: bool
) -> None:
    """Check a compute's operands against results in flight. The previous one began at `before`."""
    clock, number = station.execute_clock, station.executes.count
    for index in range(array.results - 1, max(array.results - _RESULTS, 0) - 1, -1):
        result = array.recent[index % _RESULTS]
        if result.number <= clock.written:
            return
        if is_paired and array.computes >= result.is_known_from and _is_interlocked(op, result):
            clock.written = result.number
            return
        if result.compute == array.computes:
            result.cycle = array.start + array.cycles
        for early in range(2):
            cycles = (before if early else array.start) - result.cycle
            between = array.computes - early - result.compute - 1
            if between >= array.in_flight or cycles >= array.write_cycles:
                continue
            row = _unwritten_row(op, result, early != 0, is_paired)
            if row >= 0 and number - result.number < station.executes.window:
                first = entry_at(station.executes, result.number).command
                second = entry_at(station.executes, number - (early and is_paired)).command
                report_on_chip(findings, Race.SCRATCHPAD_RESULT, first, second, row)
                return


@outlined
def _write_result(array: Array, station: Station, findings: Findings, op: Op, before: int) -> None:
    execute, executes = op.execute, station.executes
    result = array.recent[array.results % _RESULTS]
    array.results += 1
    array.latest_result = array.computes
    result.number, result.first_row = executes.count - 1, op.c.row
    result.row, result.rows, result.step = result_row(op), rows_read(op.c, False), execute.c_stride
    # An OS sum leaves the array during the next compute.
    result.compute = array.computes + (not execute.weight_stationary)
    result.cycle = array.start + array.cycles
    result.is_known_from = array.computes + 1 + (array.start - before < array.read_cycles)
    if execute.weight_stationary:
        row = _row_read(op, result, op.streamed, rows_read(op.streamed, False), 1, 1)
        if not execute.transpose_a:
            row = max(row, _row_read(op, result, op.a, rows_read(op.a, False), execute.a_stride, 1))
        if row >= 0:
            first = entry_at(executes, result.number).command
            second = entry_at(executes, executes.count).command
            report_on_chip(findings, Race.RESULT_OVER_OPERAND, first, second, row)


@outlined
def _follow_sum(
    array: Array, station: Station, findings: Findings, op: Op, has_result: bool
) -> None:
    """Check an OS sum. An idle array drains itself, multiplying its last inputs again."""
    executes = station.executes
    command = entry_at(executes, executes.count).command
    if array.is_sum_at_risk and op.funct == Funct.COMPUTE_ACCUMULATED:
        report_on_chip(findings, Race.OS_SUM_DRAINED, array.sum_command, command, -1)
    array.is_sum_at_risk = False
    if has_result:
        array.sum_result, array.sum_number = array.computes, executes.count - 1
        copy(array.sum_command, command)
    elif op.execute.transpose_a and not op.execute.transpose_b:
        # Inputs that come through the transposer, or from a short matrix, end in zeros.
        is_full = rows_read(op.a, True) == rows_read(op.streamed, False) == op.config.dim
        is_recent = array.computes - array.sum_result <= _DRAINED_PAIRS
        is_in_flight = array.sum_number > station.execute_clock.written
        array.is_sum_at_risk = is_full and is_recent and is_in_flight


@outlined
def _write_single_ported(array: Array, station: Station, findings: Findings, op: Op) -> None:
    preload = entry_at(station.executes, station.executes.count - 1).command
    row = lost_row(array.sub_banks, op, array.start, array.cycles)
    if row >= 0:
        first = array.latest_sum if array.latest_sum.funct != 0 else preload
        row += op.config.scratchpad_rows
        report_on_chip(findings, Race.ACCUMULATOR_PORT, first, preload, row)
    copy(array.latest_sum, preload)


@inlined
def on_compute(array: Array, station: Station, findings: Findings, op: Op, is_paired: bool) -> None:
    """Check the station's latest execute command, which is a compute."""
    before, has_result = array.start, is_paired and op.c.space != Space.GARBAGE
    is_beside_preload = is_paired and op.stationary.space != Space.GARBAGE
    array.start += op.config.dim if is_beside_preload else array.cycles
    array.cycles = compute_cycles(op)
    array.computes += 1
    takes_weights = op.funct == Funct.COMPUTE_PRELOADED and op.execute.weight_stationary
    is_short = takes_weights and array.cycles < array.read_cycles
    array.short_compute = station.executes.count if is_short else 0
    if array.results != 0 and array.computes - array.latest_result <= array.in_flight + 2:
        _read_results(array, station, findings, op, before, is_paired)
    if has_result and op.c.space == Space.SCRATCHPAD:
        _write_result(array, station, findings, op, before)
    if array.sub_banks.count != 0 and has_result and op.c.space == Space.ACCUMULATOR:
        _write_single_ported(array, station, findings, op)
    if not op.execute.weight_stationary:
        _follow_sum(array, station, findings, op, has_result)


@compiled
def wait_until_drained(array: Array) -> None:
    """Let the least time pass in which a single-ported accumulator takes every result."""
    if array.sub_banks.count != 0:
        array.start += array.cycles + array.write_cycles


@compiled
def on_config(array: Array, station: Station, findings: Findings, command: Issued) -> None:
    """`config_ex` drains the array, and the drain displaces a compute's request not yet made."""
    clock, executes = station.execute_clock, station.executes
    if array.short_compute > max(station.floor.execute, clock.written):
        first = entry_at(executes, array.short_compute).command
        report_on_chip(findings, Race.CONFIG_AFTER_COMPUTE, first, command, -1)
    array.short_compute = 0
    preload_waits = entry_at(executes, executes.count).is_preload
    clock.written = max(clock.written, executes.count - preload_waits)
    # The next preload has the array to itself.
    wait_until_drained(array)
    array.cycles = array.read_cycles
