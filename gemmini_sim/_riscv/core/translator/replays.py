"""The translation of the replays of `pipeline.py`: instructions that a unit refuses."""

from gemmini_sim._native import offset_of
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core.floats import formats
from gemmini_sim._riscv.core.pipeline import IS_ROOT, port_of, replay_cycles
from gemmini_sim._riscv.core.state import Hart, Instruction
from gemmini_sim._riscv.core.translator.writer import (
    FLOAT_DIVIDER,
    FLOAT_PORTS,
    STORE_BUFFER,
    Time,
    Value,
    Writer,
)


def await_float_divider(w: Writer, this: Instruction) -> None:
    if (left := w.left(FLOAT_DIVIDER)) > 0:
        gap, period = w.gap(FLOAT_DIVIDER), replay_cycles(this)
        with w.rare_stall(w.op("icmp sle", gap, 0), left + period) as stall:
            stall.append(w.op("mul", w.op("udiv", w.op("add", gap, period - 1), period), period))
        w.release(FLOAT_DIVIDER)


def issue_load(w: Writer, this: Instruction, address: Value) -> None:
    """The test that is likelier to clear the load goes first: the time, if it may be long past."""

    def has_passed() -> Value:
        base, offset = w.time(STORE_BUFFER)
        return w.op("icmp sle", w.cycle(Time(base, offset - w.now.offset)), w.now.base)

    def differs() -> Value:
        names = "store_address", "store_mask"
        stored, mask = w.stored or (w.load(offset_of(Hart, name)) for name in names)
        return w.op(
            "icmp ne", w.op("and", w.op("and", w.op("xor", address, stored), mask), -this.size), 0
        )

    if w.left(STORE_BUFFER) > 0:
        first, second = (differs, has_passed) if w.stored else (has_passed, differs)
        with w.rare_stall(first(), replay_cycles(this)) as stall:
            stall.append(w.select(second(), 0, replay_cycles(this)))


def float_latency(w: Writer, this: Instruction) -> Value:
    if this.latency < latencies.HALF_DIVIDE:
        return this.latency
    precision = this.latency - latencies.FLOAT_DIVIDER_STAGES
    bits, one = formats.width(precision), formats.smallest_normal(precision)
    if this.bits & IS_ROOT:
        a = b = w.extend(w.read(this.rs1), bits, "zext")
        more = w.select(w.op("icmp eq", w.op("and", a, one), 0), -1, 0)
    else:
        a, b = (w.op("and", w.read(each), (1 << bits - 1) - 1) for each in (this.rs1, this.rs2))
        more = w.select(w.op("icmp ult", w.op("and", a, one - 1), w.op("and", b, one - 1)), 1, 0)
    larger = w.intrinsic("umax", w.op("sub", a, 1), w.op("sub", b, 1))
    is_ordinary = w.op("icmp ult", larger, formats.infinity(precision) - 1)
    return w.select(is_ordinary, w.op("add", more, this.latency), latencies.FLOAT_DIVIDER_STAGES)


def issue_float(w: Writer, this: Instruction, latency: Value) -> None:
    stages, divides, is_refused = this.immediate, this.latency >= latencies.HALF_DIVIDE, "false"
    for port in FLOAT_PORTS if stages or divides else ():
        if w.left(port) >= max(stages, 1):
            test = w.compare("sgt" if divides else "eq", w.gap(port), stages)
            is_refused = f"{test}" if is_refused == "false" else w.op("or", is_refused, test, "i1")
    w.stall_if(is_refused, replay_cycles(this))
    if stages:
        w.occupy(FLOAT_PORTS[port_of(this.pc)], stages)
    elif divides:
        w.occupy(FLOAT_DIVIDER, latency, -latencies.WRITE_BACK, this.latency + 1)
    w.occupy(this.rd, latency, 0, this.latency + 1)
