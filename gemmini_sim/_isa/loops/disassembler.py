"""Loop and counter commands as text."""

from gemmini_sim._isa import counter_fields as c
from gemmini_sim._isa.encoding import Funct, get
from gemmini_sim._isa.loops.fields import CONV, MATMUL
from gemmini_sim._isa.loops.state import is_conv_command

_POINTERS = {"a", "b", "c", "d", "input", "weights", "bias", "output"}


def _counter(rs1: int) -> str:
    actions = {"reset": c.RESET, "snapshot_reset": c.SNAPSHOT_RESET, "snapshot_take": c.SNAPSHOT}
    words = [name for name, field in actions.items() if get(rs1, field)]
    if get(rs1, c.CONFIGURE):
        event = get(rs1, c.EVENT) + c.INCREMENTAL_EVENTS * get(rs1, c.EXTERNAL)
        words.append(f"configure index={get(rs1, c.INDEX)} event={event}")
    return " ".join(["counter", *(words or [f"read index={get(rs1, c.INDEX)}"])])


def disassemble_loop(funct: int, rs1: int, rs2: int) -> str:
    """One line for a loop or counter command. Parameters that are 0 are left out."""
    if funct == Funct.COUNTER:
        return _counter(rs1)
    is_conv = is_conv_command(funct)
    first = 2 * (funct - (Funct.LOOP_CONV_WS if is_conv else Funct.LOOP_WS))
    words = [Funct(funct).name.lower()]
    for name, (word, low, width) in (CONV if is_conv else MATMUL).items():
        if word in (first, first + 1) and (value := (rs1, rs2)[word - first] >> low & 2**width - 1):
            shown = hex(value) if name in _POINTERS else value
            words.append(name if width == 1 else f"{name}={shown}")
    return " ".join(words)
