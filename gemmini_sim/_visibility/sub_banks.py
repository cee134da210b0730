"""The write queues of a single-ported accumulator.

Each bank is a few sub-banks, which take rows in turn. An addition reads its row at once, and the
sum waits in the sub-bank's queue for a cycle with no such read. Nothing stops the array when the
queue is full, or when it holds the row that is being read.
"""

from typing import Annotated

from gemmini_sim._isa.decode import Op
from gemmini_sim._isa.extent import result_row
from gemmini_sim._native import Items, Record, compiled, outlined

_QUEUE_ENTRIES = 3
_WRITE_STAGES = 2
"""The cycles from a row's read until it is put in the queue."""
_RING = 8
_MOST_SUB_BANKS = 16 * 4


class _Write(Record):
    row: int
    queued: int


class _SubBank(Record):
    free_at: int
    first: int
    end: int
    writes: Annotated[Items[_Write], _RING]


class SubBanks(Record):
    count: int
    """In each bank; 0 if the accumulator has two ports."""
    each: Annotated[Items[_SubBank], _MOST_SUB_BANKS]


@compiled
def _add(sub_bank: _SubBank, row: int, cycle: int, reads: bool) -> bool:
    """Send a row to a sub-bank. False if it is lost."""
    while sub_bank.first < sub_bank.end:
        written = max(sub_bank.free_at, sub_bank.writes[sub_bank.first % _RING].queued + 1)
        if written >= cycle:
            break
        sub_bank.first, sub_bank.free_at = sub_bank.first + 1, written + 1
    if reads:
        sub_bank.free_at = cycle + 1
        for number in range(sub_bank.first, sub_bank.end):
            write = sub_bank.writes[number % _RING]
            is_extra = number - sub_bank.first >= _QUEUE_ENTRIES
            if write.queued <= cycle and (is_extra or write.row == row):
                sub_bank.first = sub_bank.end
                return False
    write = sub_bank.writes[sub_bank.end % _RING]
    write.row, write.queued = row, cycle + _WRITE_STAGES
    sub_bank.end += 1
    return True


@outlined
def lost_row(sub_banks: SubBanks, op: Op, start: int, cycles: int) -> int:
    """Write C in the `cycles` from `start`. Returns an accumulator row that is lost, or -1."""
    config, first, lost = op.config, result_row(op), -1
    for cycle in range(cycles):
        index = cycle if op.execute.weight_stationary else config.dim - 1 - cycle
        if index < op.c.rows:
            row = (first + index * op.execute.c_stride) & (config.accumulator_rows - 1)
            bank = row >> config.accumulator_bank_bits
            sub_bank = sub_banks.each[bank * sub_banks.count + (row & (sub_banks.count - 1))]
            if not _add(sub_bank, row, start + cycle, op.c.accumulates):
                lost = row
    return lost
