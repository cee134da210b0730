"""The execute controller and the array.

A "compute" here is one run of the controller's compute state, which streams up to three operands
out of the scratchpad: a compute command's two, and the next preload's one. Either command may be
absent. The results for a preload's C come out while the next compute goes in (the next but one, in
OS), so when nothing follows, the controller flushes the array with empty computes.
"""

from gemmini_sim._isa.decode import Kind
from gemmini_sim._native import compiled, count_ones, inlined, outlined
from gemmini_sim._timing import latencies, profile
from gemmini_sim._timing.resources import NEVER, taken
from gemmini_sim._timing.shortcuts import Shortcut, is_on
from gemmini_sim._timing.state import State, occupy_for_write, occupy_some_for_write, wake
from gemmini_sim._timing.state.controllers import ACCUMULATOR_WRITE_PORTS, NO_PORT, TAG_RING, Array
from gemmini_sim._timing.state.station import Cause, Entry, Queue, Stream, Unit
from gemmini_sim._timing.station import arrival, await_command, complete, note_start, pop, queued

_NONE = -1


@compiled
def _tag_room(state: State) -> int:
    """When the array has a tag free for another compute."""
    array = state.array
    oldest = array.tags[(array.tags_made - state.sizes.array_tags) % TAG_RING]
    return max(array.last_feed, oldest.cleared) + 1


@outlined
def _write_spread(state: State, owner: Entry, first: int, last: int, rows: int) -> None:
    written = min(owner.second.rows, rows)
    start = 0 if owner.weight_stationary else rows - written
    if last - first < 63 and written > 0 and is_on(state, Shortcut.RESULT_RUN):
        # With at most 64 rows, rounding the step up never carries into a whole cycle.
        step, cycles = ((last - first) << 16) // (rows - 1) + 1, 0
        for row in range(start, start + written):
            cycles |= 1 << (row * step >> 16)
        occupy_some_for_write(state, owner.second.port, owner.accumulates, first, cycles)
        return
    for row in range(start, start + written):
        cycle = first + row * (last - first) // (rows - 1)
        occupy_for_write(state, owner.second.port, owner.accumulates, cycle, 1)


@inlined
def _write_results(state: State, owner: Entry, first: int, last: int, rows: int) -> None:
    """Take C's bank for the `rows` results that come out from cycle `first` to `last`.

    They are evenly spaced, as the rows went in. OS delivers the last row first.
    """
    if last - first >= rows or not is_on(state, Shortcut.RESULT_RUN):
        _write_spread(state, owner, first, last, rows)
        return
    written = min(owner.second.rows, rows)
    cycle = first if owner.weight_stationary else first + rows - written
    occupy_for_write(state, owner.second.port, owner.accumulates, cycle, written)


@inlined
def _clear_tag(state: State, first: int, last: int, rows: int) -> bool:
    """Push out the oldest tag's results, if they are due."""
    array, crossing = state.array, state.sizes.crossing
    tag = array.tags[array.tags_cleared % TAG_RING]
    if array.tags_cleared == array.tags_made or tag.due > array.computes:
        return False
    array.tags_cleared += 1
    slot, tag.cleared = tag.slot, last + crossing
    if slot != _NONE:
        array.open_results -= 1
        array.results_until = last + crossing + 1
        owner = state.queues[Unit.EXECUTE].entries[slot]
        _write_results(state, owner, first + crossing, last + crossing, rows)
        complete(state, Unit.EXECUTE, slot, last + crossing)
    return True


@outlined
def _clear_tags(state: State, first: int, last: int, rows: int) -> None:
    while _clear_tag(state, first, last, rows):
        pass


@inlined
def _feed(state: State, first: int, last: int, rows: int, is_plain: bool) -> None:
    """A compute enters the array from cycle `first` to `last`, and pushes out the results due."""
    array = state.array
    array.computes += 1
    array.last_feed = last
    if is_plain and array.tags_cleared + 1 == array.tags_made:
        _clear_tag(state, first, last, rows)
    else:
        _clear_tags(state, first, last, rows)


@outlined
def _flush(state: State) -> None:
    queue, dim = state.queues[Unit.EXECUTE], state.sizes.dim
    first = max(state.now + 1, _tag_room(state))
    _feed(state, first, first + dim - 1, dim, False)
    queue.free_at = state.array.flushing_until = first + dim + latencies.ARRAY_INPUT
    queue.stalls[Cause.PIPELINE] += queue.free_at - queue.busy_until
    queue.busy_until = queue.free_at
    wake(state, Unit.EXECUTE, queue.free_at)


@compiled
def _writes_scratchpad(state: State) -> bool:
    """Whether any compute that still has a tag writes its C to the scratchpad."""
    return state.array.scratchpad_results_until + state.sizes.array_tags > state.array.tags_made


@compiled
def operands_written_at(state: State, preload: int, compute: int) -> int:
    """When the results that two slots' commands read are written, going by first rows."""
    array, queue = state.array, state.queues[Unit.EXECUTE]
    written = 0
    if _writes_scratchpad(state):
        for number in range(array.tags_made - state.sizes.array_tags, array.tags_made):
            tag = array.tags[number % TAG_RING]
            if tag.slot != _NONE and (
                tag.row == queue.secondaries.firsts[preload] >> 1
                or tag.row == queue.primaries.firsts[compute] >> 1
                or tag.row == queue.secondaries.firsts[compute] >> 1
            ):
                written = max(written, tag.cleared + 1)
    return min(written, NEVER)


@compiled
def _choose(stream: Stream, source: Stream, wanted: bool) -> None:
    stream.port = source.port if wanted else NO_PORT
    stream.rows = source.rows if stream.port != NO_PORT else 0


@compiled
def _shares_bank(one: Stream, other: Stream) -> int:
    return int((one.port == other.port) & (one.port != NO_PORT))


@inlined
def _start_streams(state: State, is_plain: bool) -> None:
    """Start reading the three operands that have been chosen."""
    array, rows, steps_per_row = state.array, state.sizes.dim, 1
    if is_plain and array.d.port == NO_PORT:
        rows = max(array.a.rows, array.b.rows, latencies.MIN_COMPUTE_ROWS)
    if array.b.port != NO_PORT or array.d.port != NO_PORT:
        clashes = _shares_bank(array.a, array.d)
        clashes += _shares_bank(array.b, array.a) + _shares_bank(array.b, array.d)
        steps_per_row += min(clashes, 2)
    steps = rows * steps_per_row
    array.rows, array.steps_per_row, array.steps, array.steps_done = rows, steps_per_row, steps, 0
    # Reads run ahead of the array only as far as the control queue reaches.
    depth = state.sizes.queue_depth
    admitted = _tag_room(state) if steps > depth else array.last_feed + 1
    array.started = array.cursor = max(state.now, admitted - depth)
    array.streaming = True
    array.deadlocked = False
    wake(state, Unit.EXECUTE, array.cursor + steps)


@compiled
def _begin_compute(state: State, compute: int, preload: int, following: int) -> None:
    """Start a compute command, a preload, or both. `following` is the slot after the preload."""
    array, queue = state.array, state.queues[Unit.EXECUTE]
    array.compute = compute
    array.preload = preload
    mode = queue.entries[preload if compute == _NONE else compute]
    # What goes through the transposer is read one compute early, along with its own preload.
    for_a = following if mode.transposes_a else compute
    for_b = following if mode.transposes_b and not mode.weight_stationary else compute
    _choose(array.a, queue.entries[max(for_a, 0)].first, for_a != _NONE)
    _choose(array.b, queue.entries[max(for_b, 0)].second, for_b != _NONE)
    _choose(array.d, queue.entries[max(preload, 0)].first, preload != _NONE and not array.unrolling)
    array.is_plain = False
    _start_streams(state, mode.is_plain)
    if preload != _NONE and compute == _NONE and following != _NONE:
        later = following if queue.entries[following].ready > mode.ready + 1 else preload
        note_start(state, queue, queue.entries[later], state.now)
    note_start(state, queue, mode, state.now)


@inlined
def _begin_plain_compute(state: State) -> bool:
    """`Shortcut.PLAIN_COMPUTE`. False if `_decide` is needed."""
    array, queue = state.array, state.queues[Unit.EXECUTE]
    first, second = queued(queue, 0), queued(queue, 1)
    if arrival(queue, 2) > state.now or first.kind != Kind.COMPUTE or second.kind != Kind.PRELOAD:
        return False
    compute = queue.entries[first.slot]
    if array.unrolling or _writes_scratchpad(state) or not compute.is_plain:
        return False
    array.compute = first.slot
    array.preload = second.slot
    _choose(array.a, compute.first, True)
    _choose(array.b, compute.second, True)
    _choose(array.d, queue.entries[second.slot].first, True)
    array.is_plain = True
    _start_streams(state, True)
    note_start(state, queue, compute, state.now)
    return True


@outlined
def _stream_between_writes(state: State) -> bool:
    """`_stream` in general: a write to a bank delays the read that wanted the same cycle."""
    array = state.array
    steps = array.steps
    a_steps, b_steps = array.a.rows * array.steps_per_row, array.b.rows * array.steps_per_row
    d_from = steps - array.d.rows * array.steps_per_row
    while array.cursor < state.now and array.steps_done < steps:
        span = min(state.now - array.cursor, steps - array.steps_done, 63)
        a = taken(state.ports[array.a.port], array.cursor)
        b = taken(state.ports[array.b.port], array.cursor)
        d = taken(state.ports[array.d.port], array.cursor)
        done = array.steps_done
        lost = (a | b | d) & ((1 << span) - 1)
        wants_a, wants_b = a == 0 or done + span <= a_steps, b == 0 or done + span <= b_steps
        can_count = lost == 0 or (wants_a and wants_b and (d == 0 or done >= d_from))
        if can_count and is_on(state, Shortcut.COUNTED_CONFLICTS):
            done += span - count_ones(lost)
        else:
            for bit in range(span):
                wanted = a * (done < a_steps) | b * (done < b_steps) | d * (done >= d_from)
                done += ~wanted >> bit & 1
        array.steps_done = done
        array.cursor += span
    if array.steps_done < steps:
        wake(state, Unit.EXECUTE, array.cursor + steps - array.steps_done)
    return array.steps_done == steps


@inlined
def _stream(state: State) -> bool:
    """Advance the reads to the current cycle. True if the compute has read all its rows."""
    array, ports = state.array, state.ports
    ends = array.cursor + array.steps - array.steps_done
    a, b, d = ports[array.a.port], ports[array.b.port], ports[array.d.port]
    is_quiet = max(a.quiet_from, b.quiet_from, d.quiet_from) <= array.cursor
    if ends > state.now or not (is_quiet and is_on(state, Shortcut.QUIET_READS)):
        return _stream_between_writes(state)
    array.cursor = ends
    return True


@compiled
def bank_free_at(array: Array, port: int, cycle: int) -> int:
    """The first cycle from `cycle` on in which the compute under way may leave a bank unread."""
    if not array.streaming or cycle < array.started:
        return cycle
    origin = array.cursor - array.steps_done
    if port == array.a.port:
        cycle = max(cycle, origin + array.a.rows * array.steps_per_row)
    if port == array.b.port:
        cycle = max(cycle, origin + array.b.rows * array.steps_per_row)
    if port == array.d.port and cycle >= origin + (array.rows - array.d.rows) * array.steps_per_row:
        cycle = max(cycle, origin + array.steps)
    return cycle


@compiled
def results_known_until(state: State) -> int:
    """The first cycle in which the array may make a write that its ports do not show yet."""
    array = state.array
    start = array.started if array.streaming else state.now
    return max(start, array.last_feed) + 1 + state.sizes.crossing


@compiled
def results_known_at(state: State, cycle: int) -> int:
    """When to check again whether the array's writes at `cycle` are known."""
    compute_ends = state.next_events[Unit.EXECUTE] >> 3 if state.array.streaming else state.now
    return max(cycle + 1 - state.sizes.crossing, compute_ends + 1)


@inlined
def _count_cycles(state: State, queue: Queue, array: Array, computes: bool) -> None:
    working = min(max(queue.entries[array.compute].first.rows, 1), array.rows) if computes else 0
    queue.busy += working
    loads_weights = array.compute == _NONE or array.d.rows > 0
    if working != array.rows:
        queue.stalls[Cause.WEIGHTS if loads_weights else Cause.PIPELINE] += array.rows - working
    if state.profile.length:
        profile.note_compute_end(state, working, loads_weights)
    queue.stalls[Cause.PIPELINE] += array.started - queue.busy_until
    queue.stalls[Cause.BANK_CONFLICT] += array.cursor - array.started - array.rows
    queue.busy_until = array.cursor


@outlined
def _complete_preload(state: State, slot: int, cycle: int) -> None:
    complete(state, Unit.EXECUTE, slot, cycle)


@compiled
def _unrolls(array: Array, queue: Queue, preload: Entry) -> bool:
    """Transposed weights take two computes: one into the transposer, and one out of it."""
    if array.unrolling or not (preload.transposes_b and preload.weight_stationary):
        return False
    following = queue.entries[queued(queue, 1).slot]
    return arrival(queue, 1) < NEVER and following.kind == Kind.COMPUTE and following.new_weights


@inlined
def _end_compute(state: State, is_plain: bool) -> None:
    """`is_plain` is a constant, and promises an untransposed WS compute beside a preload."""
    array, queue = state.array, state.queues[Unit.EXECUTE]
    array.streaming = False
    computes = is_plain or (array.compute != _NONE and not array.unrolling)
    _count_cycles(state, queue, array, computes)
    end = array.cursor - 1
    reads = array.a.rows + array.b.rows + array.d.rows > 0
    latency = state.sizes.scratchpad_read if reads else 1
    first = max(array.started + latency, _tag_room(state))
    _feed(state, first, max(first + array.steps - 1, end + latency), array.rows, is_plain)

    tag = array.tags[array.tags_made % TAG_RING]
    array.tags_made += 1
    mode = queue.entries[array.preload if array.compute == _NONE else array.compute]
    tag.slot = _NONE
    tag.due = array.computes + (1 if is_plain or mode.weight_stationary else 2)
    tag.cleared = NEVER
    queue.free_at = end + 1
    array.completions_until = end + 1 + computes
    if computes:
        complete(state, Unit.EXECUTE, array.compute, end + 1)
        pop(state, Unit.EXECUTE, end)
    slot = array.preload
    if not is_plain:
        if slot == _NONE:
            return
        array.unrolling = _unrolls(array, queue, queue.entries[slot])
        if array.unrolling:
            return
    pop(state, Unit.EXECUTE, end)
    preload = queue.entries[slot]
    if preload.second.port == NO_PORT:
        _complete_preload(state, slot, array.completions_until)
        array.completions_until += 1
        return
    tag.slot = slot
    array.open_results += 1
    array.output_stationary = not (is_plain or preload.weight_stationary)
    tag.row = queue.primaries.firsts[slot] >> 1
    if preload.second.port < ACCUMULATOR_WRITE_PORTS:
        array.scratchpad_results_until = array.tags_made


@outlined
def _end_any_compute(state: State) -> None:
    _end_compute(state, False)


@outlined
def _configure(state: State) -> None:
    array, queue = state.array, state.queues[Unit.EXECUTE]
    if state.now < array.completions_until:
        wake(state, Unit.EXECUTE, array.completions_until)
        return
    slot = queued(queue, 0).slot
    note_start(state, queue, queue.entries[slot], state.now)
    complete(state, Unit.EXECUTE, slot, state.now)
    pop(state, Unit.EXECUTE, state.now)
    wake(state, Unit.EXECUTE, queue.free_at)


@outlined
def _decide(state: State) -> None:
    """Start whatever the commands at the head of the queue allow."""
    array, queue, now = state.array, state.queues[Unit.EXECUTE], state.now
    has_head = arrival(queue, 0) <= now
    kind = queued(queue, 0).kind if has_head else Kind.OTHER.value
    compute = queued(queue, 0).slot if kind == Kind.COMPUTE else _NONE
    place = int(kind == Kind.COMPUTE)
    preload = following = _NONE
    operands_at = NEVER
    if array.unrolling:
        preload = queued(queue, 0).slot
        compute = following = queued(queue, 1).slot
    elif arrival(queue, place + 1) <= now and queued(queue, place).kind == Kind.PRELOAD:
        first, second = queued(queue, place).slot, queued(queue, place + 1).slot
        operands_at = operands_written_at(state, first, second)
        if operands_at <= now:
            preload, following = first, second
    in_progress = array.open_results > 0 or now < array.results_until
    if array.deadlocked and kind == Kind.PRELOAD and not in_progress:
        preload = queued(queue, 0).slot
    needs_flush = array.output_stationary or array.deadlocked or kind == Kind.CONFIG_EXECUTE
    if compute != _NONE or preload != _NONE:
        _begin_compute(state, compute, preload, following)
    elif in_progress and needs_flush:
        _flush(state)
    elif kind == Kind.CONFIG_EXECUTE:
        _configure(state)
    elif has_head and arrival(queue, 1) <= now:
        wake(state, Unit.EXECUTE, operands_at)
    else:
        await_command(state, Unit.EXECUTE, int(has_head))


@inlined
def step_execute(state: State) -> None:
    if state.array.streaming:
        if not _stream(state):
            return
        if state.array.is_plain:
            _end_compute(state, True)
        else:
            _end_any_compute(state)
    free_at = state.queues[Unit.EXECUTE].free_at
    if state.now < free_at:
        wake(state, Unit.EXECUTE, free_at)
    elif not (is_on(state, Shortcut.PLAIN_COMPUTE) and _begin_plain_compute(state)):
        _decide(state)
