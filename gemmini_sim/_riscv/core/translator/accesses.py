"""The translation of loads and stores. One test covers the page, L1 and the race check."""

from gemmini_sim._native import offset_of, size_of
from gemmini_sim._riscv.core import state
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.state import Hart, Instruction, RecentPage
from gemmini_sim._riscv.core.translator.writer import Time, Writer

_CYCLE = offset_of(Hart, "cycle")


def _pointer(w: Writer, this: Instruction, is_store: bool) -> str:
    """Where an access is in this process. A line that is not open goes to `memory.reach`."""
    address = w.op("add", w.read(this.rs1), this.immediate)
    index = w.op("and", w.op("lshr", address, state.PAGE_BITS), state.RECENT_PAGES - 1)
    page = w.at(w.op("mul", index, size_of(RecentPage)))

    def field(name: str) -> str:
        return w.load(offset_of(Hart, "pages") + offset_of(RecentPage, name), page)

    # The mask keeps the low bits, so that a misaligned address fails the comparison.
    wanted = w.op("and", address, -state.PAGE_BYTES | this.size - 1)
    line = w.op("and", w.op("lshr", address, state.LINE_BITS), 63)
    is_open = w.op("and", w.op("lshr", field("storable" if is_store else "loadable"), line), 1)
    tests = w.op("icmp eq", wanted, field("address")), w.op("icmp ne", is_open, 0)
    pointer, (base, offset), usual = w.op("add", address, field("offset")), w.now, w.label
    with w.unless(w.op("and", *tests, "i1")) as rest:
        w.store(w.cycle(), _CYCLE)
        arguments = f"ptr %hart, i64 {address}, i64 {this.size}, i64 {int(is_store)}"
        reached = w.let(f"call i64 @reach({arguments})")
        cycle = w.load(_CYCLE)
        with w.unless(w.op("icmp ne", reached, 0)):
            w.go("@step", this.pc, cycle)
        later = w.op("sub", cycle, offset)
        w.do(f"br label %{rest}")
        rare = w.label
    pointer = w.let(f"phi i64 [{pointer}, %{usual}], [{reached}, %{rare}]")
    w.now = Time(w.let(f"phi i64 [{base}, %{usual}], [{later}, %{rare}]"), offset)
    return w.let(f"inttoptr i64 {pointer} to ptr")


def load(w: Writer, this: Instruction) -> None:
    bits = 8 * this.size
    value = w.let(f"load i{bits}, ptr {_pointer(w, this, False)}")
    if bits < 64:
        value = w.let(f"{'sext' if this.op == Op.LOAD else 'zext'} i{bits} {value} to i64")
        if this.op == Op.LOAD_FP:
            value = w.op("or", value, -1 << bits)
    w.write(this.rd, value)
    w.occupy(this.rd, this.latency)


def store(w: Writer, this: Instruction) -> None:
    pointer, bits, value = _pointer(w, this, True), 8 * this.size, w.read(this.rs2)
    if bits < 64:
        value = w.let(f"trunc i64 {value} to i{bits}")
    w.do(f"store i{bits} {value}, ptr {pointer}")
