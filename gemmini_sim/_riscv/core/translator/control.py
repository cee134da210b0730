"""The translation of branches and jumps, with the predictor of `pipeline.py`."""

from gemmini_sim._native import offset_of, size_of
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import pipeline, state
from gemmini_sim._riscv.core.formats import RA
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.state import Hart, Instruction, slot_of
from gemmini_sim._riscv.core.translator.writer import Value, Writer

RELATIONS: dict[int, str] = {
    Op.BEQ: "eq",
    Op.BNE: "ne",
    Op.BLT: "slt",
    Op.BGE: "sge",
    Op.BLTU: "ult",
    Op.BGEU: "uge",
}
_LINKS = RA, pipeline.T0


def _predictor(field: str) -> int:
    return offset_of(Hart, "predictor", field)


def _slot(w: Writer, pc: Value) -> Value:
    return slot_of(pc) if isinstance(pc, int) else w.op("and", w.op("lshr", pc, 1), slot_of(-1))


def go_on(w: Writer, pc: Value, penalty: Value = 0, history: Value | None = None) -> None:
    """End the block with a jump to whatever the table of entries has for an address."""
    code = w.load(w.op("shl", _slot(w, pc), 3), "@entries", "ptr")
    w.go(code, pc, w.op("add", w.cycle(), penalty), history)


def _knows_target(w: Writer, pc: int, target: Value) -> str:
    place = _predictor("targets") + 8 * (pc >> 2 & state.BRANCH_TARGETS - 1)
    is_known = w.op("icmp eq", w.load(place), target)
    w.store(target, place)
    return is_known


def _length(w: Writer, pc: Value) -> str:
    """Of the instruction in an address's slot: 0, 2 or 4."""
    instruction = w.at(w.op("mul", _slot(w, pc), size_of(Instruction)))
    place = offset_of(Hart, "decoded") + offset_of(Instruction, "length")
    return w.let(f"zext i8 {w.load(place, instruction, 'i8')} to i64")


def _is_split(w: Writer, target: Value) -> Value:
    if isinstance(target, int) and not target & 2:
        return 0
    is_long = w.op("lshr", _length(w, target), 2)
    return is_long if isinstance(target, int) else w.op("and", is_long, w.op("lshr", target, 1))


def _redirect(w: Writer, this: Instruction, is_split: Value, penalty: Value) -> Value:
    if is_split != 0 and this.length == 2:
        shown = penalty
        if not this.pc & 2:
            shown = w.op("or", penalty, w.op("xor", _length(w, this.pc - 2), 2))
        is_split = w.intrinsic("umin", is_split, shown)
    return w.op("add", penalty, is_split)


def branch(w: Writer, this: Instruction, repeats: Instruction | None = None) -> tuple[Value, Value]:
    """Emit a branch, and the jump if it is not taken. Gives the penalty and history if it is.

    If the branch has just been taken, with no other since, `repeats` is its target.
    """
    is_taken = w.op(f"icmp {RELATIONS[this.op]}", w.read(this.rs1), w.read(this.rs2))
    mixed = w.op("and", w.op("mul", w.history, 2 * pipeline.HISTORY_HASH), 0xE0 << 1)
    entry = w.at(w.op("xor", mixed, pipeline.history_slot(this)))
    was_taken = w.let(f"zext i8 {w.load(_predictor('was_taken'), entry, 'i8')} to i64")
    history, taken, not_taken = w.op("lshr", w.history, 1), w.name(), w.name()
    w.retire()
    w.do(f"br i1 {is_taken}, label %{taken}, label %{not_taken}")

    w.begin(not_taken)
    w.store(0, _predictor("was_taken"), entry, "i8")
    following = this.pc + this.length
    refetch = w.op("add", _is_split(w, following), latencies.MISPREDICTION)
    go_on(w, following, w.op("mul", was_taken, refetch), history)

    w.begin(taken)
    w.store(1, _predictor("was_taken"), entry, "i8")
    history = w.op("or", history, 1 << 7)
    if repeats is not None:
        split = int(pipeline.is_split(repeats.pc, repeats.length))
        penalty: Value = w.op("mul", w.op("xor", was_taken, 1), latencies.MISPREDICTION)
        return _redirect(w, this, split, penalty), history
    penalty = w.select(_knows_target(w, this.pc, this.immediate), 0, latencies.LATE_TARGET)
    wrong = max(latencies.MISPREDICTION, latencies.LATE_TARGET)
    penalty = w.select(w.op("icmp eq", was_taken, 0), wrong, penalty)
    return _redirect(w, this, _is_split(w, this.immediate), penalty), history


def jump(w: Writer, this: Instruction) -> None:
    target: Value = this.immediate & ~1
    if this.op == Op.JALR:
        target = w.op("and", w.op("add", w.read(this.rs1), this.immediate), ~1)
    w.write(this.rd, this.pc + this.length)
    last, returns = state.RETURN_ADDRESSES - 1, _predictor("returns")
    if this.rd not in _LINKS and this.rs1 in _LINKS:
        top = w.load(_predictor("top"))
        is_known = w.op("icmp eq", w.load(returns, w.at(w.op("shl", top, 3))), target)
        w.store(w.select(w.op("icmp eq", top, 0), last, w.op("sub", top, 1)), _predictor("top"))
    else:
        is_known = _knows_target(w, this.pc, target)
    if this.rd in _LINKS:
        top = w.load(_predictor("top"))
        top = w.select(w.op("icmp slt", top, last), w.op("add", top, 1), 0)
        w.store(top, _predictor("top"))
        w.store(this.pc + this.length, returns, w.at(w.op("shl", top, 3)))
    late = latencies.LATE_TARGET if this.op == Op.JAL else latencies.MISPREDICTION
    w.retire()
    go_on(w, target, _redirect(w, this, _is_split(w, target), w.select(is_known, 0, late)))
