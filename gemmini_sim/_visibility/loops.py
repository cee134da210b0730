"""Races between two hardware loops that run at once.

Each stage of a loop unroller moves on to the next loop by itself, so that loop's commands can enter
the station before the earlier loop's. Any other command between them waits until it is empty.
"""

from gemmini_sim._isa.loops.state import Loop, Phase
from gemmini_sim._native import Record, compiled, copy
from gemmini_sim._visibility.findings import Findings, Issued, Race, report_on_chip


class Loops(Record):
    previous: Loop
    command: Issued
    """The command that started `previous`."""
    is_running: bool


@compiled
def _shared(row: int, rows: int, other_row: int, other_rows: int) -> int:
    first = max(row, other_row)
    return first if first < min(row + rows, other_row + other_rows) else -1


@compiled
def _skips(loop: Loop, phase: int) -> bool:
    return loop.skipped >> phase & 1 != 0


@compiled
def _used_row(loop: Loop, row: int, rows: int) -> int:
    """A row among `rows` scratchpad rows from `row` that a loop uses for A or B, or -1."""
    if _skips(loop, Phase.EXECUTE):
        return -1
    in_a = _shared(loop.a_read_row, loop.a_rows, row, rows)
    return max(in_a, _shared(loop.b_read_row, loop.b_rows, row, rows))


@compiled
def _is_resadd(loop: Loop) -> bool:
    return not loop.is_conv and loop.matmul.is_resadd != 0


@compiled
def _overwritten_row(earlier: Loop, later: Loop, scratchpad_rows: int) -> int:
    conv, matmul, row = later.conv, later.matmul, -1
    if (conv.input if later.is_conv else matmul.a) != 0:
        row = _used_row(earlier, later.a_row, later.a_rows)
    if (conv.weights if later.is_conv else matmul.b) != 0:
        row = max(row, _used_row(earlier, later.b_row, later.b_rows))
    sums = _shared(earlier.c_row, earlier.c_rows, later.bias_row, later.c_rows)
    if not _skips(earlier, Phase.STORE):
        sums = max(sums, _shared(earlier.stored_row, earlier.c_rows, later.bias_row, later.c_rows))
    loads_sums = (conv.bias if later.is_conv else matmul.d) != 0 or _is_resadd(later)
    return scratchpad_rows + sums if sums >= 0 and loads_sums else row


@compiled
def _overtaken_sum(earlier: Loop, later: Loop) -> int:
    """An accumulator row that `later`'s computes or stores reach too soon, or -1."""
    p, rows, row = earlier.matmul, earlier.c_rows, -1
    stores = p.c != 0 or (p.spad_only != 0 and not _skips(earlier, Phase.STORE))
    if not _skips(later, Phase.EXECUTE):
        if stores and not _is_resadd(later):
            row = _shared(earlier.stored_row, rows, later.c_row, later.c_rows)
        if p.d != 0 and _skips(earlier, Phase.EXECUTE) and _skips(later, Phase.BIAS):
            row = max(row, _shared(earlier.bias_row, rows, later.c_row, later.c_rows))
    elif later.matmul.c != 0:
        if not (stores or _skips(earlier, Phase.EXECUTE)):
            row = _shared(earlier.c_row, rows, later.stored_row, later.c_rows)
        if p.d != 0 and (not stores or _skips(earlier, Phase.EXECUTE)):
            row = max(row, _shared(earlier.bias_row, rows, later.stored_row, later.c_rows))
    return row


@compiled
def _overtaken_row(earlier: Loop, later: Loop, scratchpad_rows: int) -> int:
    """A stage waits only for stages of its own loop, so one that is skipped orders nothing."""
    row = _overtaken_sum(earlier, later)
    if row >= 0:
        return scratchpad_rows + row
    if _skips(earlier, Phase.EXECUTE):
        if earlier.matmul.a != 0 and _skips(later, Phase.A):
            row = _used_row(later, earlier.a_row, earlier.a_rows)
        if earlier.matmul.b != 0 and _skips(later, Phase.B):
            row = max(row, _used_row(later, earlier.b_row, earlier.b_rows))
    return row


@compiled
def on_launch(
    loops: Loops, findings: Findings, loop: Loop, command: Issued, scratchpad_rows: int
) -> None:
    """Check a loop against the one before it."""
    earlier = loops.previous
    if loops.is_running and earlier.is_conv == loop.is_conv:
        row = _overwritten_row(earlier, loop, scratchpad_rows)
        if row < 0 and not loop.is_conv:
            row = _overtaken_row(earlier, loop, scratchpad_rows)
        # The unit has one resadd flag, which the later loop sets for both.
        if row >= 0 or _is_resadd(earlier) != _is_resadd(loop):
            report_on_chip(findings, Race.LOOP_OVERLAP, loops.command, command, row)
    if _skips(loop, Phase.EXECUTE) and loop.matmul.c != 0 and loop.matmul.d != 0:
        row = _shared(loop.bias_row, loop.c_rows, loop.stored_row, loop.c_rows)
        if row >= 0:
            report_on_chip(findings, Race.LOOP_OVERLAP, command, command, scratchpad_rows + row)
    copy(loops.previous, loop)
    copy(loops.command, command)
