"""The entry point of the values reader."""

from gemmini_sim._isa.decode import Kind, Op
from gemmini_sim._native import entry, kernel
from gemmini_sim._values.array import compute, drain, preload, yield_to_load
from gemmini_sim._values.dram import empty, merge
from gemmini_sim._values.moves import load, store
from gemmini_sim._values.state import State

OUT_OF_MEMORY = -1


@kernel
def _land_stores(state: State) -> bool:
    if not merge(state.dram, state.delayed, state.marks):
        return False
    empty(state.delayed)
    empty(state.marks)
    return True


@entry
def execute(state: State, op: Op) -> int:
    """Give a command that keeps the rules its effect on data. Returns 0 or `OUT_OF_MEMORY`."""
    if op.kind == Kind.PRELOAD:
        preload(state, op)
    elif op.kind == Kind.COMPUTE:
        compute(state, op)
    elif op.kind == Kind.LOAD:
        yield_to_load(state.array, op)
        load(state, op)
    elif op.kind == Kind.STORE:
        if not store(state, op):
            return OUT_OF_MEMORY
    elif op.kind == Kind.CONFIG_EXECUTE or op.kind == Kind.FENCE:
        drain(state.array, op)
        if op.kind == Kind.FENCE and state.delays_stores and not _land_stores(state):
            return OUT_OF_MEMORY
    return 0
