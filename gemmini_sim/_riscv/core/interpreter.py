"""The instruction loop. `_run_fast` runs the common instructions, and `_step` the rest."""

from gemmini_sim._native import call, compiled, entry, items
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import (
    blocks,
    instructions,
    memory,
    open_lines,
    pipeline,
    privileged,
    state,
)
from gemmini_sim._riscv.core.accelerator import fence, run_command
from gemmini_sim._riscv.core.caches import flush_code
from gemmini_sim._riscv.core.floats import Effect
from gemmini_sim._riscv.core.floats.formats import boxed
from gemmini_sim._riscv.core.instructions import Atomic, Op
from gemmini_sim._riscv.core.pipeline import buffer_mask
from gemmini_sim._riscv.core.state import F0, NOWHERE, Hart, Instruction, illegal, slot_of
from gemmini_sim._riscv.core.walker import WRITE
from gemmini_sim._riscv.core.words import add, peek, poke, sign_extend, zero_extend


@compiled
def _run_fast(hart: Hart) -> bool:
    """Run simple instructions that hit in both caches, with the pc and counters in locals.

    It stops at any other instruction, at the end of the slice, or with True at a hot block.
    """
    x, ready_at = hart.x, hart.ready_at
    pc, cycle, count = hart.pc, hart.cycle, hart.instructions
    slot, is_hot = slot_of(pc), False
    while cycle < hart.pause_at:
        this = hart.decoded[slot]
        if this.pc != pc and not memory.fetch_again(hart, pc):
            break
        op, a, b = this.op, x[this.rs1], x[this.rs2]
        cycle = max(cycle, ready_at[this.rs1], ready_at[this.rs2])
        next_pc, slot = pc + this.length, this.next_slot
        # Of rs2 and the immediate, the one that an instruction lacks is 0. An ALU result should
        # wait for an earlier write to rd, as the others do; its reader waits instead.
        if op == Op.ADD:
            x[this.rd] = add(a, b | this.immediate)
        elif op < Op.BEQ:
            x[this.rd] = instructions.compute(op, a, b | this.immediate)
        elif op <= Op.BGEU:
            taken = instructions.is_taken(op, a, b)
            cycle += pipeline.branch_penalty(hart, this, taken)
            if taken:
                next_pc, slot = this.immediate, slot_of(this.immediate)
            is_hot = blocks.is_hot(hart, slot)
        elif op <= Op.LOAD_UNSIGNED:
            cycle = pipeline.issue_load(
                hart, this, add(a, this.immediate), max(cycle, ready_at[this.rd])
            )
            pointer = memory.fast_pointer(hart, add(a, this.immediate), this.size, False)
            if pointer == 0:
                break
            value = peek(pointer, this.size)
            x[this.rd] = value if op == Op.LOAD else zero_extend(value, 8 * this.size)
            ready_at[this.rd] = cycle + this.latency
        elif op == Op.STORE:
            pointer = memory.fast_pointer(hart, add(a, this.immediate), this.size, True)
            if pointer == 0:
                break
            poke(pointer, this.size, b)
            pipeline.note_store(hart, add(a, this.immediate), buffer_mask(this.size), cycle)
        elif op <= Op.JALR:
            x[this.rd], next_pc = next_pc, add(a, this.immediate) & ~1
            cycle = max(cycle, ready_at[this.rd]) + pipeline.jump_penalty(hart, this, next_pc)
            slot = slot_of(next_pc)
            is_hot = blocks.is_hot(hart, slot)
        elif op <= Op.MULW:
            x[this.rd] = instructions.product(op, a, b)
            cycle = max(cycle, ready_at[this.rd], hart.divider_free_at)
            pipeline.use_divider(hart, this.rd, cycle + pipeline.multiply_latency(op, a))
        elif Op.LOAD_FP <= op <= Op.OP_FP:
            cycle = pipeline.await_float_divider(
                hart, this, max(cycle, ready_at[this.rs3], ready_at[this.rd])
            )
            address = add(a, this.immediate)
            if op == Op.LOAD_FP:
                cycle = pipeline.issue_load(hart, this, address, cycle)
            if not privileged.floats_are_dirty(hart):
                break
            if op == Op.OP_FP:
                issued = _compute_float(hart, this, cycle)
                if issued == NOWHERE:
                    break
                cycle = issued
            else:
                pointer = memory.fast_pointer(hart, address, this.size, op == Op.STORE_FP)
                if pointer == 0:
                    break
                if op == Op.LOAD_FP:
                    _set_float(hart, this, peek(pointer, this.size))
                    ready_at[this.rd] = cycle + this.latency
                else:
                    poke(pointer, this.size, hart.floats.f[this.rs2 - F0])
                    pipeline.note_store(hart, address, buffer_mask(this.size), cycle)
        else:
            cycle = max(cycle, ready_at[this.rd])
            break
        pipeline.write_back(hart, this, cycle)
        pc = next_pc
        cycle += 1
        count += 1
        if is_hot:
            break
    hart.pc, hart.cycle, hart.instructions = pc, cycle, count
    return is_hot


@compiled
def _divide(hart: Hart, this: Instruction) -> bool:
    a, b = (
        instructions.division_operand(this.op, hart.x[this.rs1]),
        instructions.division_operand(this.op, hart.x[this.rs2]),
    )
    hart.x[this.rd] = instructions.division(this.op, a, b)
    hart.cycle = max(hart.cycle, hart.divider_free_at)
    pipeline.use_divider(hart, this.rd, hart.cycle + pipeline.divide_latency(this.op, a, b))
    return True


@compiled
def _load(hart: Hart, this: Instruction) -> bool:
    if not memory.load(hart, add(hart.x[this.rs1], this.immediate), this.size):
        return False
    value = hart.loaded
    if this.op == Op.LOAD_FP:
        _set_float(hart, this, value)
    else:
        hart.x[this.rd] = value if this.op == Op.LOAD else zero_extend(value, 8 * this.size)
    return True


@compiled
def _store(hart: Hart, this: Instruction) -> bool:
    value = hart.floats.f[this.rs2 - F0] if this.op == Op.STORE_FP else hart.x[this.rs2]
    address = add(hart.x[this.rs1], this.immediate)
    if not memory.store(hart, address, this.size, value):
        return False
    # While the cache marks a line dirty, it refuses a load of any address.
    mask = 0 if hart.dirtied_at == hart.cycle else buffer_mask(this.size)
    pipeline.note_store(hart, address, mask, hart.cycle)
    return True


@compiled
def _set_float(hart: Hart, this: Instruction, loaded: int) -> None:
    hart.floats.f[this.rd - F0] = boxed(8 * this.size, loaded)


@compiled
def _compute_float(hart: Hart, this: Instruction, cycle: int) -> int:
    """The cycle when a float operation issues; or NOWHERE, with no change, if it is illegal."""
    latency = pipeline.float_latency(
        this, hart.floats.f[this.rs1 & 31], hart.floats.f[this.rs2 & 31]
    )
    effect = call(hart.float_unit, this.bits & 0xFFFF_FFFF, hart.x[this.rs1], 0)
    if effect == Effect.INTEGER:
        hart.x[this.rd] = hart.floats.result
    return NOWHERE if effect == Effect.ILLEGAL else pipeline.issue_float(hart, this, cycle, latency)


@compiled
def _atomic(hart: Hart, this: Instruction) -> bool:
    atomic, address, size = this.immediate, hart.x[this.rs1], this.size
    is_store = atomic != Atomic.LR
    if address & (size - 1) != 0:
        return memory.misaligned(hart, address, is_store)
    if atomic == Atomic.SC and hart.reserved != address:
        if hart.data_tlb.privilege != state.UNPAGED and not memory.may_use(hart, address, WRITE):
            return False
        hart.x[this.rd], hart.reserved = 1, NOWHERE
        return True
    pointer = memory.begin_access(hart, address, size, is_store)
    if pointer == 0:
        return False
    result = peek(pointer, size)
    if is_store:
        poke(
            pointer,
            size,
            instructions.combine(atomic, result, sign_extend(hart.x[this.rs2], 8 * size)),
        )
        hart.cycle += latencies.ATOMIC
    else:
        hart.reserved = address
    if atomic == Atomic.SC:
        result, hart.reserved = 0, NOWHERE
    hart.x[this.rd] = result
    return True


@compiled
def _execute(hart: Hart, this: Instruction) -> bool:
    """Run an instruction that `_run_fast` stopped at. False means that it does not retire."""
    op = this.op
    if Op.DIV <= op <= Op.REMUW:
        return _divide(hart, this)
    if op == Op.FENCE:
        return fence(hart)
    if op == Op.FENCE_I:
        flush_code(hart)
        hart.cycle += latencies.FLUSH
        return True
    if op == Op.ILLEGAL or (Op.LOAD_FP <= op <= Op.OP_FP and not privileged.use_floats(hart)):
        return illegal(hart, this)
    if op == Op.CUSTOM:
        return (
            run_command(hart, this) if privileged.accelerator_is_on(hart) else illegal(hart, this)
        )
    if op == Op.STORE or op == Op.STORE_FP:
        return _store(hart, this)
    if op == Op.PRIVILEGED:
        return privileged.run_privileged(hart, this)
    if op == Op.OP_FP:
        issued = _compute_float(hart, this, hart.cycle)
        hart.cycle = max(hart.cycle, issued)
        return issued != NOWHERE or illegal(hart, this)
    if op == Op.ATOMIC:
        retires = _atomic(hart, this)
    elif op == Op.CSR:
        retires = privileged.access_csr(hart, this)
    else:
        retires = _load(hart, this)
    hart.ready_at[this.rd] = hart.cycle + this.latency
    return retires


@compiled
def _step(hart: Hart) -> bool:
    """Fetch or run one instruction. True if it is of a kind that ends a block."""
    this, hart.stepped_pc = state.decoded_at(hart, hart.pc), hart.pc
    ends_block = this.pc == hart.pc and this.op >= Op.ATOMIC
    if this.pc != hart.pc:
        memory.fetch(hart)
    else:
        hart.next_pc = hart.pc + this.length
        if _execute(hart, this):
            pipeline.write_back(hart, this, hart.cycle)
            hart.pc = hart.next_pc
            hart.cycle += 1
            hart.instructions += 1
    if hart.raised.cause != 0:
        privileged.take_trap(hart)
    return ends_block


@entry
def run(hart: Hart, until_cycle: int, log_length: int) -> int:
    """Run until `until_cycle` or a `Stop`, which it returns. Log up to `log_length` commands."""
    hart.log.length = log_length
    hart.pause_at, hart.stop, hart.logged = until_cycle, state.Stop.SLICE.value, 0
    hart.x[0] = items(hart.dispatch)[0].work = 0
    hart.translations.hot_count = 0
    # Python may have changed the address map or the watchpoint.
    open_lines.close_all(hart)
    privileged.begin_slice(hart)
    is_hot = False
    while hart.cycle < hart.pause_at:
        if is_hot or _run_fast(hart):
            takes_step = blocks.run_translated(hart)
        else:
            takes_step = hart.cycle < hart.pause_at
        is_hot = takes_step and _step(hart) and blocks.is_hot(hart, slot_of(hart.pc))
    return hart.stop
