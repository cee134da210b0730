"""The translation of loads and stores. One test covers the page, L1 and the race check."""

from collections.abc import Sequence

from gemmini_sim._native import offset_of, size_of
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core import state
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.pipeline import buffer_mask
from gemmini_sim._riscv.core.state import Hart, Instruction, RecentPage
from gemmini_sim._riscv.core.translator.control import RELATIONS
from gemmini_sim._riscv.core.translator.refill import Caches, look_up, page_field
from gemmini_sim._riscv.core.translator.replays import issue_load
from gemmini_sim._riscv.core.translator.writer import STORE_BUFFER, Time, Value, Writer

LOADS = Op.LOAD, Op.LOAD_UNSIGNED, Op.LOAD_FP
_CYCLE = offset_of(Hart, "cycle")
_NEAR, _MOST_STRIDED = 16, 4


def _pointer(w: Writer, this: Instruction, is_store: bool, caches: Caches | None = None) -> str:
    """Where an access is in this process. A line that is not open goes to `reach`.

    With `caches`, a load looks in L1 itself, and its commonest kind of miss needs no call.
    """
    address = w.op("add", w.read(this.rs1), this.immediate)
    if not is_store:
        issue_load(w, this, address)
    index = w.op("and", w.op("lshr", address, state.PAGE_BITS), state.RECENT_PAGES - 1)
    page, (base, offset) = w.at(w.op("mul", index, size_of(RecentPage))), w.now
    # The mask keeps the low bits, so that a misaligned address fails the comparison.
    wanted = w.op("and", address, -state.PAGE_BYTES | this.size - 1)
    is_recent = w.op("icmp eq", wanted, w.load(page_field("address"), page))
    mask = buffer_mask(this.size)
    recent, general, rest = w.name(), w.name(), w.name()
    w.do(f"br i1 {is_recent}, label %{recent}, label %{general}, !prof !0")

    w.begin(recent)
    pointer = w.op("add", address, w.load(page_field("offset"), page))
    if caches is None:
        line = w.op("and", w.op("lshr", address, state.LINE_BITS), 63)
        lines = w.load(page_field("storable" if is_store else "loadable"), page)
        is_open = w.op("icmp ne", w.op("and", w.op("lshr", lines, line), 1), 0)
        w.do(f"br i1 {is_open}, label %{rest}, label %{general}, !prof !0")
        sources = [(pointer, base, recent)]
    else:
        hit, stall = look_up(w, caches, address, page, rest, general)
        sources = [(pointer, base, hit), (pointer, w.op("add", base, stall), w.label)]
        w.most += stall
        w.do(f"br label %{rest}")

    w.begin(general)
    w.store(w.cycle(), _CYCLE)
    reached = w.let(f"call i64 @reach(ptr %hart, i64 {address}, i64 {this.size}, i64 {+is_store})")
    cycle = w.load(_CYCLE)
    with w.unless(w.op("icmp ne", reached, 0)):
        w.go("@step", this.pc, cycle)
    if is_store:
        has_dirtied = w.op("icmp eq", w.load(offset_of(Hart, "dirtied_at")), cycle)
        masks: list[tuple[Value, str]] = [(mask, recent), (w.select(has_dirtied, 0, mask), w.label)]
    sources.append((reached, w.op("sub", cycle, offset), w.label))
    w.do(f"br label %{rest}")

    w.begin(rest)
    pointer = w.phi((each, label) for each, _, label in sources)
    w.now = Time(w.phi((each, label) for _, each, label in sources), offset)
    if is_store:
        w.stored = address, w.phi(masks)
        w.occupy(STORE_BUFFER, latencies.STORE_BUFFER)
    return w.let(f"inttoptr i64 {pointer} to ptr")


def strided_loads(loop: Sequence[Instruction]) -> list[int]:
    """The pc of the first few loads in a loop that may be in another line on each turn."""
    moving = {
        this.rd
        for this in loop
        if (this.op, this.rs1, this.rs2) != (Op.ADD, this.rd, 0) or abs(this.immediate) > _NEAR
        if this.op not in RELATIONS
    }
    return [this.pc for this in loop if this.op in LOADS and this.rs1 in moving][:_MOST_STRIDED]


def load(w: Writer, this: Instruction, caches: Caches | None = None) -> None:
    bits = 8 * this.size
    value = w.let(f"load i{bits}, ptr {_pointer(w, this, False, caches)}")
    if bits < 64:
        value = w.let(f"{'sext' if this.op == Op.LOAD else 'zext'} i{bits} {value} to i64")
        if this.op == Op.LOAD_FP:
            w.boxed.add(value := w.op("or", value, -1 << bits))
    w.write(this.rd, value)
    w.occupy(this.rd, this.latency)


def store(w: Writer, this: Instruction) -> None:
    pointer, bits, value = _pointer(w, this, True), 8 * this.size, w.read(this.rs2)
    if bits < 64:
        value = w.let(f"trunc i64 {value} to i{bits}")
    w.do(f"store i{bits} {value}, ptr {pointer}")
