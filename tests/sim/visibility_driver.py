"""The visibility model by itself, without the rules of the dispatch or the other models."""

from collections import Counter

import numpy as np

from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import Op, configure, decode, reset
from gemmini_sim._isa.encoding import Command, Funct, Selector
from gemmini_sim._native import (
    Link,
    Record,
    Span,
    attach,
    call,
    dtype_of,
    entry,
    items,
    location,
    new,
)
from gemmini_sim._visibility import Visibility

ACCUMULATOR = 1 << 31
ADD = 1 << 30
FULL = 1 << 29
FENCE = (Funct.FENCE, 0, 0)


class Dispatch(Record):
    op: Op
    model: Link
    commands: Span[Command]
    taken: int
    ignored_rows: int


@entry
def _feed(dispatch: Dispatch, repeats: int) -> int:
    errors, op = 0, dispatch.op
    for _ in range(repeats):
        for index in range(dispatch.commands.length):
            command = items(dispatch.commands)[index]
            decode(op, command.funct, command.rs1, command.rs2)
            configure(op)
            op.accessed_rows -= dispatch.ignored_rows
            op.index, op.site = dispatch.taken, command.site
            dispatch.taken += 1
            errors += call(dispatch.model, location(op), 0, 0)
    return errors


class Driver:
    """It is its own `Names`, from `arrays`, `sites` and `windows`."""

    def __init__(self, config=None):
        config = config or Config()
        self.visibility, self.dispatch = Visibility(config), new(Dispatch)
        self.arrays, self.sites, self.windows = [], {}, {}
        reset(self.dispatch.op, config)
        self.visibility.connect(self.dispatch.model)

    def run(self, commands, repeats=1):
        """Take (funct, rs1, rs2) or (funct, rs1, rs2, site). Count those that raise an error."""
        if not isinstance(commands, np.ndarray):
            commands = [[int(word) % 2**64 for word in (*command, 0)[:4]] for command in commands]
            commands = np.array(commands, np.uint64).reshape(-1, 4)
        words = np.zeros((len(commands), 5), np.uint64)
        words[:, [0, 1, 2, 4][: commands.shape[1]]] = commands
        attach(self.dispatch.commands, words.view(dtype_of(Command)).ravel())
        return _feed(self.dispatch, repeats)

    def host(self, address, size, is_store, rows=1, stride=0, site=0, cycle=-1):
        index = self.dispatch.taken
        return self.visibility.host_access(
            address, rows, size, stride, is_store, index, site, cycle
        )

    def hazards(self):
        return self.visibility.hazards(self)

    def counts(self):
        counts = Counter()
        for hazard in self.hazards():
            counts[hazard.kind] += hazard.count
        return counts

    def buffer_at(self, address):
        return next((a for a in self.arrays if 0 <= address - a.address < a.nbytes), None)

    def site(self, site):
        return self.sites.get(site)

    def transfer_window(self, index, rs1, rs2):
        return self.windows.get(index)


def mvin(address, row, columns=16, rows=16):
    return (Funct.MVIN, address, e.operand(row, columns, rows))


def mvout(address, row, columns=16, rows=16):
    return (Funct.MVOUT, address, e.operand(row, columns, rows))


def matmul(a, b, c):
    return [
        (Funct.PRELOAD, e.operand(b, 16, 16), e.operand(c, 16, 16)),
        (Funct.COMPUTE_PRELOADED, e.operand(a, 16, 16), e.GARBAGE),
    ]


def config_load(stride, block_stride=16, repeats=1, shrunk=False):
    fields = e.put(e.BLOCK_STRIDE, block_stride) | e.put(e.PIXEL_REPEATS, repeats)
    return (Funct.CONFIG, Selector.LOAD | fields | e.put(e.SHRUNK, shrunk), stride)


def config_store(stride, pooling=0):
    return (Funct.CONFIG, Selector.STORE | pooling, stride)


def config_execute(ws=True, transpose_a=False, transpose_b=False, a_stride=1, c_stride=1):
    transposes = e.put(e.TRANSPOSE_A, transpose_a) | e.put(e.TRANSPOSE_B, transpose_b)
    rs1 = e.put(e.WEIGHT_STATIONARY, ws) | transposes | e.put(e.A_STRIDE, a_stride)
    return (Funct.CONFIG, rs1, e.put(e.C_STRIDE, c_stride))
