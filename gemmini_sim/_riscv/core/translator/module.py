"""From blocks of decoded instructions to an LLVM module."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gemmini_sim._native import offset_of, size_of
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core.csrs import FS, MSTATUS
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.state import DISCARD, Csr, Hart, Instruction
from gemmini_sim._riscv.core.translator import accesses, control, integers, replays
from gemmini_sim._riscv.core.translator.floats import Floats
from gemmini_sim._riscv.core.translator.refill import Caches
from gemmini_sim._riscv.core.translator.writer import DIVIDER, PARAMETERS, Value, Writer

_STRAIGHT: dict[int, Callable[[Writer, Instruction], None]] = {
    **dict.fromkeys(integers.ALU, integers.compute),
    **dict.fromkeys(integers.PRODUCTS, integers.multiply),
    **dict.fromkeys(integers.DIVISIONS, integers.divide),
    **dict.fromkeys(accesses.LOADS, accesses.load),
    **dict.fromkeys((Op.STORE, Op.STORE_FP), accesses.store),
}
_FLOATS = Op.LOAD_FP, Op.STORE_FP, Op.OP_FP
_CARRIED = {
    "%pc": offset_of(Hart, "pc"),
    "%cycle": offset_of(Hart, "cycle"),
    "%count": offset_of(Hart, "instructions"),
    "%history": offset_of(Hart, "predictor", "history"),
}
"""What blocks pass to one another, and where the hart keeps each."""
_ATTRIBUTES = 'nounwind "prefer-vector-width"="256" "min-legal-vector-width"="0"'
"""Wider vectors would slow some processors' clocks."""
_RARE = '!0 = !{!"branch_weights", i32 1000, i32 1}'


class Facts(NamedTuple):
    """What a translation is specialised to. It stays right if the flag changes."""

    caches: Caches | None
    is_exact_so_far: bool
    """The program's inexact flag is clear."""


def is_translatable(op: int) -> bool:
    return op in _STRAIGHT or ends_block(op) or op == Op.OP_FP


def ends_block(op: int) -> bool:
    return op in control.RELATIONS or op in (Op.JAL, Op.JALR)


def uses_divider(op: int) -> bool:
    return op in integers.PRODUCTS or op in integers.DIVISIONS


def stops_early(block: Sequence[Instruction]) -> bool:
    """Whether a block leaves its last instruction, which uses the divider, to the next block.

    That needs no `Hart.divider_slot`. Any other must wait for the interpreter to use it up.
    """
    return len(block) > 1 and uses_divider(block[-1].op)


def _function(head: str, lines: list[str]) -> str:
    return "\n".join([f"define {head} {_ATTRIBUTES} {{", *lines, "}"])


def _body(w: Writer, block: Sequence[Instruction], facts: Facts, repeats: bool) -> list[str]:
    """Emit a block's instructions.

    If it branches to its own start, that goes to the label `again`, and this gives the cycle, the
    count and the history for it, as the operands of three `phi`s.
    """
    floats = Floats(w, facts.is_exact_so_far)
    strided = accesses.strided_loads(block) if repeats else []
    is_before_divider = stops_early(block)
    w.begin(w.start)
    for this in block[: len(block) - is_before_divider]:
        w.wait(this.rs1, this.rs2, this.rs3, this.rd if this.op >= Op.LOAD else 0)
        if ends_block(this.op):
            w.divider_rd = None
            break
        if this.op in _FLOATS:
            replays.await_float_divider(w, this)
        if this.op == Op.OP_FP:
            floats.compute(this)
        elif this.pc in strided:
            accesses.load(w, this, facts.caches)
        else:
            _STRAIGHT[this.op](w, this)
        w.retire(DISCARD if uses_divider(this.op) else this.rd)
    if not ends_block(this.op):
        if w.may_hold_back() and not is_before_divider:
            with w.unless(w.op("icmp slt", w.gap(DIVIDER), latencies.WRITE_BACK)):
                w.go("@leave", this.pc + this.length, w.cycle())
        w.divider_rd = None
        control.go_on(w, this.pc + this.length)
    elif this.op not in control.RELATIONS:
        control.jump(w, this)
    else:
        penalty, history = control.branch(w, this, block[0] if repeats else None)
        if this.immediate == block[0].pc:
            w.store_times()
            carried = w.op("add", w.cycle(), penalty), w.op("add", w.count, w.retired), history
            w.do("br label %again")
            return [f"[{value}, %{w.label}]" for value in carried]
        control.go_on(w, this.immediate, penalty, history)
    return []


def _enter(w: Writer, body: Writer, pc: Value, tests: list[str]) -> None:
    """Go to a block's body if the tests hold, and if it cannot reach the end of the slice.

    The interpreter runs the last few blocks of a slice, so that it ends at the exact instruction.
    """
    cycle, w.count, w.history = body.inputs
    may_run = w.op("icmp slt", w.op("add", cycle, body.most), w.load(offset_of(Hart, "pause_at")))
    for test in tests:
        may_run = w.op("and", may_run, test, "i1")
    with w.unless(may_run):
        w.go("@leave", pc, cycle)
    w.do(f"br label %{body.start}")


def _block(symbol: str, block: Sequence[Instruction], facts: Facts) -> str:
    """A block that is a loop gets a second copy for its later turns, about which more is known."""
    first, head = Writer(), Writer("head.")
    from_first = _body(first, block, facts, False)
    head.begin("head")
    tests = [head.op("icmp eq", "%pc", block[0].pc)]
    if any(this.op in _FLOATS for this in block):
        csrs = head.load(offset_of(Hart, "csrs"), kind="ptr")
        status = head.load(MSTATUS * size_of(Csr) + offset_of(Csr, "value"), csrs)
        tests.append(head.op("icmp eq", head.op("and", status, FS), FS))
    _enter(head, first, "%pc", tests)
    lines = head.lines + first.lines
    if from_first:
        busy = first.busy
        while True:
            later = Writer("later.", busy)
            from_later = _body(later, block, facts, True)
            longer = {what: left for what, left in later.busy.items() if left > busy.get(what, 0)}
            if not longer:
                break
            busy |= longer
        again = Writer("again.")
        again.begin("again")
        for name, *sources in zip(later.inputs, from_first, from_later, strict=True):
            again.do(f"{name} = phi i64 {', '.join(sources)}")
        _enter(again, later, block[0].pc, [])
        lines += again.lines + later.lines
    return _function(f"preserve_nonecc i64 @{symbol}({PARAMETERS})", lines)


def gates() -> str:
    """The functions between the interpreter and blocks.

    `enter` calls a block. `leave` returns 0 from that call, and `step` returns 1, which asks the
    interpreter to run the next instruction on its slow path.
    """
    functions = []
    for result, name in enumerate(("leave", "step")):
        w = Writer()
        for value, offset in _CARRIED.items():
            w.store(value, offset)
        w.do(f"ret i64 {result}")
        functions.append(_function(f"preserve_nonecc i64 @{name}({PARAMETERS})", w.lines))
    w = Writer()
    arguments = "".join(f", i64 {w.load(offset)}" for offset in _CARRIED.values())
    w.do(f"ret i64 {w.let(f'call preserve_nonecc i64 %code(ptr %hart{arguments})')}")
    return "\n".join([*functions, _function("i64 @enter(ptr %hart, ptr %code)", w.lines)])


def blocks(
    named: Mapping[str, Sequence[Instruction]], addresses: Mapping[str, int], facts: Facts
) -> str:
    """A function for each block. `addresses` has those of the other names that blocks use."""
    text = "\n".join(_block(*each, facts) for each in named.items())
    for name, address in addresses.items():
        text = text.replace(f"@{name}", f"inttoptr (i64 {address} to ptr)")
    return f"{text}\n{_RARE}"
