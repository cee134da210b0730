"""From blocks of decoded instructions to an LLVM module."""

from collections.abc import Callable, Mapping, Sequence

from gemmini_sim._native import offset_of, size_of
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.privileged import FS, MSTATUS
from gemmini_sim._riscv.core.state import Csr, Hart, Instruction
from gemmini_sim._riscv.core.translator import accesses, control, integers
from gemmini_sim._riscv.core.translator.floats import Floats
from gemmini_sim._riscv.core.translator.writer import PARAMETERS, Writer

_Translations = dict[int, Callable[[Writer, Instruction], None]]
_STRAIGHT: _Translations = {
    **dict.fromkeys(integers.ALU, integers.compute),
    **dict.fromkeys(integers.PRODUCTS, integers.multiply),
    **dict.fromkeys(integers.DIVISIONS, integers.divide),
    **dict.fromkeys((Op.LOAD, Op.LOAD_UNSIGNED, Op.LOAD_FP), accesses.load),
    **dict.fromkeys((Op.STORE, Op.STORE_FP), accesses.store),
}
_ENDINGS: _Translations = {
    **dict.fromkeys(control.RELATIONS, control.branch),
    **dict.fromkeys((Op.JAL, Op.JALR), control.jump),
}
_FLOATS = Op.LOAD_FP, Op.STORE_FP, Op.OP_FP
_CARRIED = {
    "%pc": offset_of(Hart, "pc"),
    "%cycle": offset_of(Hart, "cycle"),
    "%count": offset_of(Hart, "instructions"),
    "%history": offset_of(Hart, "predictor", "history"),
}
"""What blocks pass to one another, and where the hart keeps each."""
_RARE = '!0 = !{!"branch_weights", i32 1000, i32 1}'


def is_translatable(op: int) -> bool:
    return op in _STRAIGHT or op in _ENDINGS or op == Op.OP_FP


def ends_block(op: int) -> bool:
    return op in _ENDINGS


def _function(head: str, body: Writer) -> str:
    return "\n".join([f"define {head} nounwind {{", "start:", *body.lines, "}"])


def _block(symbol: str, instructions: Sequence[Instruction], is_exact_so_far: bool) -> str:
    w = Writer(symbol, instructions[0].pc)
    floats = Floats(w, is_exact_so_far)
    w.begin("body")
    for this in instructions:
        w.wait(this.rs1, this.rs2)
        if this.op in _ENDINGS:
            _ENDINGS[this.op](w, this)
            break
        if this.op == Op.OP_FP:
            floats.compute(this)
        else:
            _STRAIGHT[this.op](w, this)
        w.retire()
    else:
        control.go_on(w, this.pc + this.length)

    # The interpreter runs a block that may reach the end of the slice, so that it ends exactly.
    body, w.lines, w.retired = w.lines, [], 0
    may_run = w.op("icmp slt", w.op("add", "%cycle", w.most), w.load(offset_of(Hart, "pause_at")))
    may_run = w.op("and", may_run, w.op("icmp eq", "%pc", w.first_pc), "i1")
    if any(this.op in _FLOATS for this in instructions):
        csrs = w.load(offset_of(Hart, "csrs"), kind="ptr")
        status = w.load(MSTATUS * size_of(Csr) + offset_of(Csr, "value"), csrs)
        may_run = w.op("and", may_run, w.op("icmp eq", w.op("and", status, FS), FS), "i1")
    with w.unless(may_run):
        w.go("@leave", "%pc", "%cycle")
    w.lines += ["br label %body", *body]
    return _function(f"preserve_nonecc i64 @{symbol}({PARAMETERS})", w)


def gates() -> str:
    """The functions between the interpreter and blocks.

    `enter` calls a block. `leave` returns 0 from that call, and `step` returns 1, which asks the
    interpreter to run the next instruction on its slow path.
    """
    functions = []
    for result, name in enumerate(("leave", "step")):
        w = Writer(name)
        for value, offset in _CARRIED.items():
            w.store(value, offset)
        w.do(f"ret i64 {result}")
        functions.append(_function(f"preserve_nonecc i64 @{name}({PARAMETERS})", w))
    w = Writer("enter")
    arguments = "".join(f", i64 {w.load(offset)}" for offset in _CARRIED.values())
    w.do(f"ret i64 {w.let(f'call preserve_nonecc i64 %code(ptr %hart{arguments})')}")
    return "\n".join([*functions, _function("i64 @enter(ptr %hart, ptr %code)", w)])


def blocks(
    named: Mapping[str, Sequence[Instruction]], addresses: Mapping[str, int], is_exact_so_far: bool
) -> str:
    """A function for each block. `addresses` has those of the other names that blocks use."""
    text = "\n".join(_block(*each, is_exact_so_far) for each in named.items())
    for name, address in addresses.items():
        text = text.replace(f"@{name}", f"inttoptr (i64 {address} to ptr)")
    return f"{text}\n{_RARE}"
