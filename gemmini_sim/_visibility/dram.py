"""The DRAM bytes that moves have read, or written, since the last fence.

A move is first queued as a shape, and a repeat of it replaces it. When the queue fills, or an
access falls within the `Extent`, it is flushed to a hash table of 64-byte lines, exact to the byte.
A large table is folded: a wholly covered line becomes one bit in an entry of the next level.
"""

from gemmini_sim._isa.page_map import PAGE_BYTES, PageMap, physical_of
from gemmini_sim._native import (
    Record,
    Span,
    allocate,
    attach_zeros,
    compiled,
    copy,
    i32,
    items,
    outlined,
    trailing_zeros,
)
from gemmini_sim._visibility.extent import Extent, bounds, clear, include, meets
from gemmini_sim._visibility.findings import Access, Finding
from gemmini_sim._visibility.loads import Loads, drop, finished, same_place
from gemmini_sim._visibility.pool import Node, Pool, discard, empty, give, take
from gemmini_sim._visibility.rows import low_bits

LINE_BITS = 6
LINE_BYTES = 1 << LINE_BITS
QUEUE_LENGTH = 1 << 14
_WAYS = 4
_KEY_MASK = (1 << 31) - 1
_SEARCH_LIMIT = 64
"""The most unfinished loads of its bytes that a new move skips in search of marks to replace."""
FOLDED_FROM = 1 << 18
"""The table is folded once it has this many slots."""
_LEVEL = 1 << (64 - LINE_BITS)
"""A line's number is below this, and each level above adds it once more."""
_GOLDEN_RATIO = -0x61C8_8646_80B5_83EB
"""2**64 over the golden ratio, as a signed word."""


class Move(Node):
    marks: int
    """How many marks refer to it: none while it is queued."""
    position: int
    """Its place in the queue, or -1."""
    load: int
    """The index of its `Load`, or 0 in a store."""
    access: Access


class Mark(Node):
    """The bytes of a line that a move touches, a bit for each. A line lists these newest first."""

    bits: int
    move: int


class Line(Record):
    number: int
    epoch: int
    """The slot is empty unless this equals `Pending.epoch`."""
    marks: int


class Hint(Record):
    key: i32
    """The low bits of the move's address, which rule out most moves without reading them."""
    move: i32


class Pending(Record):
    """The moves in one direction."""

    extent: Extent
    epoch: int
    queued: int
    queue: Span[i32]
    """Indices of moves in program order, with 0 in place of one that was later repeated."""
    recent: Span[Hint]
    """A set-associative cache of the latest moves, to find repeats. Its entries may be stale."""
    moves: Span[Move]
    move_pool: Pool
    marks: Span[Mark]
    mark_pool: Pool
    lines: Span[Line]
    line_pool: Pool
    levels: int
    pages: PageMap
    """Those of the access in hand. The table holds physical lines, and a `Move` keeps its own
    addresses, for messages."""


def reset_pending(pending: Pending) -> None:
    """Prepare a zeroed `Pending`."""
    attach_zeros(pending.queue, QUEUE_LENGTH)
    attach_zeros(pending.recent, QUEUE_LENGTH)
    forget(pending)


@compiled
def forget(pending: Pending) -> None:
    """Forget every move, at a fence."""
    clear(pending.extent)
    pending.epoch += 1
    pending.queued = pending.levels = 0
    empty(pending.move_pool)
    empty(pending.mark_pool)
    empty(pending.line_pool)


@compiled
def out_of_memory(pending: Pending) -> bool:
    return pending.move_pool.failed | pending.mark_pool.failed | pending.line_pool.failed


@compiled
def _hash(key: int, length: int) -> int:
    key *= _GOLDEN_RATIO
    return (((key ^ (key >> 32)) * _GOLDEN_RATIO) >> 32) & (length - 1)


@compiled
def _slot(pending: Pending, number: int) -> Line:
    """A line's slot, or the empty one that it would take."""
    lines = items(pending.lines)
    # Sixteen neighbouring lines have neighbouring slots, which saves cache misses.
    index = (_hash(number >> 4, len(lines)) + (number & 15)) & (len(lines) - 1)
    while lines[index].epoch == pending.epoch and lines[index].number != number:
        index = (index + 17) & (len(lines) - 1)
    return lines[index]


@compiled
def _line_of(address: int) -> int:
    return (address >> LINE_BITS) & (_LEVEL - 1)


@compiled
def _parent(number: int) -> int:
    return (number & -_LEVEL) + _LEVEL + ((number & (_LEVEL - 1)) >> LINE_BITS)


@compiled
def _is_ordered(state: Loads, load: int) -> bool:
    """Whether a move is a store, or a load that no later store can race with."""
    return load == 0 or finished(items(state.loads)[load], state.station.store_clock)


@compiled
def _release(pending: Pending, state: Loads, index: int) -> None:
    """Free a mark that has left its list, and its move if no other mark refers to that."""
    mark = items(pending.marks)[index]
    move = items(pending.moves)[mark.move]
    move.marks -= 1
    if move.marks == 0:
        if move.load != 0:
            drop(state, move.load)
        give(pending.move_pool, move, mark.move)
    give(pending.mark_pool, mark, index)


@compiled
def _is_covered(pending: Pending, state: Loads, line: Line) -> bool:
    bits, index = 0, line.marks
    while index != 0:
        mark = items(pending.marks)[index]
        if not _is_ordered(state, items(pending.moves)[mark.move].load):
            return False
        bits, index = bits | mark.bits, mark.next
    return bits == -1


@compiled
def _fold(pending: Pending, state: Loads, line: Line) -> None:
    """Replace a covered line by a bit in its parent, whose one mark names just one move."""
    marks, number, index = items(pending.marks), _parent(line.number), line.marks
    parent = _slot(pending, number)
    if parent.epoch != pending.epoch:
        parent.number, parent.epoch, parent.marks = number, pending.epoch, index
        pending.line_pool.used += 1
        pending.levels = max(pending.levels, number // _LEVEL)
        index = marks[index].next
        marks[parent.marks].bits = marks[parent.marks].next = 0
    marks[parent.marks].bits |= 1 << (line.number & (LINE_BYTES - 1))
    while index != 0:
        following = marks[index].next
        _release(pending, state, index)
        index = following


@compiled
def _rebuild(pending: Pending, state: Loads, length: int, folds: bool) -> bool:
    old, address = items(pending.lines), pending.lines.address
    if not allocate(pending.lines, length):
        pending.line_pool.failed = True
        return False
    pending.line_pool.used = 0
    for index in range(len(old)):
        line = old[index]
        if line.epoch == pending.epoch and not (folds and _is_covered(pending, state, line)):
            copy(_slot(pending, line.number), line)
            pending.line_pool.used += 1
            line.epoch = 0
    for index in range(len(old) if folds else 0):
        if old[index].epoch == pending.epoch:
            _fold(pending, state, old[index])
    discard(address, len(old))
    return True


@outlined
def _grow_table(pending: Pending, state: Loads) -> bool:
    length = pending.lines.length
    if length >= FOLDED_FROM and not _rebuild(pending, state, length, True):
        return False
    return 4 * pending.line_pool.used < length or _rebuild(pending, state, 2 * length, False)


@compiled
def _subsumes(state: Loads, newer: int, older: int) -> bool:
    """Whether every access that races with an older move on a byte races with a newer one too."""
    loads = items(state.loads)
    return _is_ordered(state, older) or same_place(loads[older].place, loads[newer].place)


@compiled
def _displace(pending: Pending, state: Loads, line: Line, bits: int, load: int) -> None:
    """Clear a new move's bytes from the marks of the moves that it subsumes."""
    previous, index, skipped = 0, line.marks, 0
    while index != 0 and skipped < _SEARCH_LIMIT:
        mark = items(pending.marks)[index]
        following = mark.next
        if mark.bits & bits != 0:
            if _subsumes(state, load, items(pending.moves)[mark.move].load):
                mark.bits &= ~bits
            else:
                skipped += 1
        if mark.bits != 0:
            previous = index
        else:
            if previous == 0:
                line.marks = following
            else:
                items(pending.marks)[previous].next = following
            _release(pending, state, index)
        index = following


@compiled
def _mark(pending: Pending, state: Loads, number: int, bits: int, move: int) -> None:
    # Counted first, because the move's earlier marks may be folded or displaced.
    items(pending.moves)[move].marks += 1
    if 2 * pending.line_pool.used >= pending.lines.length and not _grow_table(pending, state):
        return
    line = _slot(pending, number)
    if line.epoch != pending.epoch:
        line.number, line.epoch, line.marks = number, pending.epoch, 0
        pending.line_pool.used += 1
    elif line.marks != 0 and items(pending.marks)[line.marks].move == move:
        bits |= items(pending.marks)[line.marks].bits
    _displace(pending, state, line, bits, items(pending.moves)[move].load)
    index = take(pending.mark_pool, pending.marks)
    mark = items(pending.marks)[index]
    mark.bits, mark.move, mark.next, line.marks = bits, move, line.marks, index


@compiled
def _runs(access: Access) -> tuple[int, int]:
    """How many runs of bytes a plane of an access has, and how long each is."""
    if 0 <= access.stride <= access.row_bytes:
        return 1, (access.rows - 1) * access.stride + access.row_bytes
    return access.rows, access.row_bytes


@compiled
def _first_line(address: int, length: int) -> tuple[int, int]:
    """The bytes of a run that lie in its first line: as bits, and how many."""
    within = address & (LINE_BYTES - 1)
    count = min(length, LINE_BYTES - within)
    return low_bits(count) << within, count


@compiled
def _flush_queue(pending: Pending, state: Loads) -> None:
    """Move every queued move into the table of lines."""
    for position in range(pending.queued):
        index = items(pending.queue)[position]
        if index == 0:
            continue
        move = items(pending.moves)[index]
        move.position, access = -1, move.access
        runs, length = _runs(access)
        for plane in range(access.planes):
            for run in range(runs):
                address = access.address + plane * access.plane_stride + run * access.stride
                left = length
                while left > 0:
                    bits, count = _first_line(address, left)
                    _mark(
                        pending, state, _line_of(physical_of(pending.pages, address)), bits, index
                    )
                    address += count
                    left -= count
    pending.queued = 0


@compiled
def _compact_queue(pending: Pending, state: Loads) -> None:
    queue, kept = items(pending.queue), 0
    for position in range(pending.queued):
        index = queue[position]
        if index != 0:
            queue[kept] = index
            items(pending.moves)[index].position = kept
            kept += 1
    pending.queued = kept
    if kept > QUEUE_LENGTH // 2:
        _flush_queue(pending, state)


@compiled
def _same_bytes(one: Access, other: Access) -> bool:
    return (
        one.address == other.address
        and one.rows == other.rows
        and one.row_bytes == other.row_bytes
        and one.stride == other.stride
        and one.planes == other.planes
        and one.plane_stride == other.plane_stride
    )


@compiled
def _repeated(pending: Pending, state: Loads, access: Access, load: int, bucket: int) -> int:
    """A queued move of the same bytes that a new one subsumes, or 0."""
    for slot in range(bucket, bucket + _WAYS):
        hint = items(pending.recent)[slot]
        index = hint.move
        if not 0 < index <= pending.move_pool.used:
            return 0
        if hint.key != access.address & _KEY_MASK:
            continue
        move = items(pending.moves)[index]
        same = move.position >= 0 and _same_bytes(move.access, access)
        if same and _subsumes(state, load, move.load):
            return index
    return 0


@compiled
def add(pending: Pending, state: Loads, access: Access, load: int) -> None:
    """Note a move of at least one byte. It takes over the caller's reference to `load`."""
    if pending.queued == QUEUE_LENGTH:
        _compact_queue(pending, state)
    row = items(state.loads)[load].place.row
    bucket = _hash(access.address + (row << 40), QUEUE_LENGTH) & -_WAYS
    index = _repeated(pending, state, access, load, bucket)
    if index != 0:
        move = items(pending.moves)[index]
        items(pending.queue)[move.position] = 0
        if move.load != 0:
            drop(state, move.load)
    else:
        low, high = bounds(access)
        include(pending.extent, low, high)
        index, recent = take(pending.move_pool, pending.moves), items(pending.recent)
        for way in range(_WAYS - 1, 0, -1):
            copy(recent[bucket + way], recent[bucket + way - 1])
        recent[bucket].key, recent[bucket].move = access.address & _KEY_MASK, index
        move = items(pending.moves)[index]
        move.marks = 0
    move.position, move.load = pending.queued, load
    copy(move.access, access)
    items(pending.queue)[pending.queued] = index
    pending.queued += 1


@compiled
def _find_in_line(
    pending: Pending, state: Loads, address: int, bits: int, chains: bool, finding: Finding
) -> bool:
    physical = physical_of(pending.pages, address)
    number, wanted = _line_of(physical), bits
    for level in range(pending.levels + 1):
        line = _slot(pending, number)
        index = line.marks if line.epoch == pending.epoch else 0
        while index != 0:
            mark = items(pending.marks)[index]
            move = items(pending.moves)[mark.move]
            if mark.bits & wanted != 0 and not (chains and _is_ordered(state, move.load)):
                copy(finding.first, move.access)
                shared = bits if level else bits & mark.bits
                finding.place = (address & -LINE_BYTES) + trailing_zeros(shared)
                finding.physical = finding.place + (physical - address)
                finding.is_approximate = level != 0
                return True
            index = mark.next
        number, wanted = _parent(number), 1 << (number & (LINE_BYTES - 1))
    return False


@compiled
def _search(pending: Pending, state: Loads, access: Access, chains: bool, finding: Finding) -> bool:
    runs, length = _runs(access)
    for plane in range(access.planes):
        for run in range(runs):
            address = access.address + plane * access.plane_stride + run * access.stride
            left = length
            while left > 0:
                bits, count = _first_line(address, left)
                if _find_in_line(pending, state, address, bits, chains, finding):
                    copy(finding.second, access)
                    return True
                address += count
                left -= count
    return False


@compiled
def find(pending: Pending, state: Loads, access: Access, chains: bool, finding: Finding) -> bool:
    """Whether an access shares a byte with a pending move. If so, put both in `finding`.

    With `chains`, skip a load that a chain of dependences orders before the latest store.
    """
    low, high = bounds(access)
    if not meets(pending.extent, low, high):
        return False
    _flush_queue(pending, state)
    return _search(pending, state, access, chains, finding)


@outlined
def add_paged(pending: Pending, state: Loads, access: Access, load: int, pages: PageMap) -> None:
    """`add` for virtual addresses. The move cannot wait in the queue, as its map will be gone."""
    _flush_queue(pending, state)
    add(pending, state, access, load)
    copy(pending.pages, pages)
    _flush_queue(pending, state)
    pending.pages.count = 0
    for index in range(pages.count):
        frame = items(pages.frames)[index].physical
        include(pending.extent, frame, frame + PAGE_BYTES - 1)


@outlined
def find_paged(
    pending: Pending, state: Loads, access: Access, chains: bool, finding: Finding, pages: PageMap
) -> bool:
    """`find` for virtual addresses."""
    _flush_queue(pending, state)
    copy(pending.pages, pages)
    is_found = _search(pending, state, access, chains, finding)
    pending.pages.count = 0
    return is_found
