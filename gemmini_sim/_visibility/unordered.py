"""Races between commands that the reservation station did not order.

The two share a row that one does not claim, or logic that the accumulator's banks have in common.
Each check runs after the command has waited for every claim that meets its own.
"""

from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import is_store
from gemmini_sim._isa.encoding import get
from gemmini_sim._native import compiled, inlined, items, outlined, trailing_zeros
from gemmini_sim._visibility.findings import Findings, Issued, Race, report_on_chip
from gemmini_sim._visibility.footprints import banks_of, shared_row
from gemmini_sim._visibility.loads import (
    LoadKind,
    Loads,
    find_conflict,
    finished,
    note_wait,
    writers_of,
)
from gemmini_sim._visibility.rows import Placement
from gemmini_sim._visibility.station import Clock, Entry, Footprint, entry_at


@outlined
def check_against_loads(loads: Loads, findings: Findings, clock: Clock, command: Issued) -> None:
    """Report unfinished loads to the cells in `local.pieces`.

    Each then counts as finished, since later commands are less likely to race with it.
    """
    local, is_reported = loads.local, False
    for number in range(1, local.piece_pool.used + 1):
        piece = items(local.pieces)[number]
        index = writers_of(loads, items(local.tiles)[piece.tile])
        while index != 0:
            writer = items(loads.writers)[index]
            load, index = items(loads.loads)[writer.load], writer.next
            rows, cells = writer.rows & piece.rows, writer.cells & piece.cells
            if rows == 0 or cells == 0 or finished(load, clock):
                continue
            # A load that has since been overwritten is the first of a load-after-load.
            is_overwritten = find_conflict(loads, piece.tile, rows, cells, findings.current)
            if not (is_reported or is_overwritten):
                row = (piece.tile << local.dim_bits) + trailing_zeros(rows)
                report_on_chip(findings, Race.UNCLAIMED_ROWS, load.access.command, command, row)
                is_reported = True
            note_wait(load, clock, is_store(command.funct))


@outlined
def check_against_executes(
    loads: Loads, findings: Findings, clock: Clock, footprint: Footprint, command: Issued
) -> None:
    """Report an execute operand that a move may overtake. For a store, only C matters."""
    executes, is_load = loads.station.executes, not is_store(command.funct)
    for number in range(executes.count, clock.written, -1):
        entry, row = entry_at(executes, number), -1
        is_reading = is_load and number > clock.execute
        if is_reading or entry.is_preload:
            row = shared_row(loads.local, footprint, entry.primary)
        if is_reading and row < 0:
            row = shared_row(loads.local, footprint, entry.secondary)
        if row >= 0:
            report_on_chip(findings, Race.UNCLAIMED_ROWS, entry.command, command, row)
            return


@outlined
def check_against_stores(
    loads: Loads, findings: Findings, clock: Clock, footprint: Footprint, command: Issued
) -> None:
    """Report a store that may still be reading rows that a command writes."""
    stores = loads.station.stores
    for number in range(stores.count, clock.store, -1):
        entry = entry_at(stores, number)
        row = shared_row(loads.local, footprint, entry.primary)
        if row >= 0:
            report_on_chip(findings, Race.UNCLAIMED_ROWS, entry.command, command, row)
            return


@compiled
def _are_several(banks: int) -> bool:
    return banks & (banks - 1) != 0


@compiled
def _unfinished_in(loads: Loads, clock: Clock, kind: int, bank: int) -> int:
    local = loads.local
    first = (local.scratchpad_rows + (bank << local.bank_bits)) >> local.dim_bits
    for tile in range(first, first + (1 << (local.bank_bits - local.dim_bits))):
        index = writers_of(loads, items(local.tiles)[tile])
        while index != 0:
            writer = items(loads.writers)[index]
            load = items(loads.loads)[writer.load]
            place = load.place
            matches = place.accumulates if kind == LoadKind.ADDING else place.is_zeros == kind
            if matches and not finished(load, clock):
                return writer.load
            index = writer.next
    return 0


@outlined
def _check_other_banks(
    loads: Loads, findings: Findings, kind: int, banks: int, command: Issued
) -> None:
    """Report an unfinished load of a `LoadKind` in a bank that differs from one of `banks`."""
    station, is_adder = loads.station, kind == LoadKind.ADDING
    clock = station.execute_clock if is_adder else station.load_clock
    others = loads.banks[kind] & (-1 if _are_several(banks) else ~banks)
    while others != 0:
        bank = trailing_zeros(others)
        others &= others - 1
        index = _unfinished_in(loads, clock, kind, bank)
        if index != 0:
            race = Race.SHARED_ADDER.value if is_adder else Race.ZERO_FILL_BESIDE_LOAD.value
            report_on_chip(findings, race, items(loads.loads)[index].access.command, command, -1)
            return
        loads.banks[kind] &= ~(1 << bank)


@inlined
def check_adding_result(loads: Loads, findings: Findings, preload: Entry) -> None:
    """The banks share one adder, and nothing arbitrates between an accumulating C and a load."""
    loads.latest_addition = loads.station.executes.count
    if loads.banks[LoadKind.ADDING] != 0:
        banks = banks_of(loads.local, preload.primary)
        _check_other_banks(loads, findings, LoadKind.ADDING.value, banks, preload.command)


@outlined
def check_accumulator_load(
    loads: Loads, findings: Findings, place: Placement, command: Issued
) -> None:
    """Check a load to the accumulator against the shared adder, and against zero fills.

    A zero fill takes the row number of any other load that is writing the accumulator.
    """
    local, station, kind = loads.local, loads.station, int(place.is_zeros)
    _check_other_banks(loads, findings, LoadKind.ZEROS - kind, place.banks, command)
    loads.banks[kind] |= place.banks
    if not place.accumulates:
        return
    loads.banks[LoadKind.ADDING] |= place.banks
    for number in range(loads.latest_addition, station.load_clock.written, -1):
        entry = entry_at(station.executes, number)
        is_sum = entry.is_preload and entry.primary.rows != 0
        is_sum &= entry.primary.row >= local.scratchpad_rows
        is_sum &= get(entry.command.rs2, e.ACCUMULATE) != 0
        if is_sum and _are_several(banks_of(local, entry.primary) | place.banks):
            report_on_chip(findings, Race.SHARED_ADDER, entry.command, command, -1)
            return
