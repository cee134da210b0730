"""The entry points of the values model. A machine compiles only those for its configuration."""

from gemmini_sim._isa.decode import Kind, Op, Space, is_usual
from gemmini_sim._isa.encoding import Activation, Funct, NormCommand
from gemmini_sim._native import call, entry, location, outlined, unaliased
from gemmini_sim._values import floats, integers, normalizer
from gemmini_sim._values.array import Arithmetic, before_load, compute, drain, preload
from gemmini_sim._values.dram import empty, merge
from gemmini_sim._values.moves import Conversions, load, store
from gemmini_sim._values.state import State

OUT_OF_MEMORY = -1


@outlined
def _land_stores(state: State) -> bool:
    if not merge(state.dram, state.delayed, state.marks):
        return False
    empty(state.delayed)
    empty(state.marks)
    return True


@outlined
def _execute(state: State, op: Op, arithmetic: Arithmetic, conversions: Conversions) -> int:
    """Apply a command that dispatch has accepted. Returns 0 or `OUT_OF_MEMORY`."""
    if op.kind == Kind.PRELOAD:
        preload(state, op, arithmetic)
    elif op.kind == Kind.COMPUTE:
        compute(state, op, arithmetic)
    elif op.kind == Kind.LOAD:
        before_load(state.array, op)
        load(state, op, conversions)
    elif op.funct == Funct.MVOUT:
        if not store(state, op, conversions):
            return OUT_OF_MEMORY
    elif op.kind == Kind.CONFIG_EXECUTE or op.kind == Kind.FENCE:
        drain(state.array, op)
        if op.kind == Kind.FENCE and state.delays_stores and not _land_stores(state):
            return OUT_OF_MEMORY
    return 0


@entry
def execute(state: State, op: Op) -> int:
    """The values model for int8 elements."""
    unaliased(state)
    unaliased(op)
    if is_usual(op, Kind.PRELOAD):
        preload(state, op, integers.ARITHMETIC)
    elif is_usual(op, Kind.COMPUTE):
        compute(state, op, integers.ARITHMETIC)
    else:
        return _execute(state, op, integers.ARITHMETIC, integers.CONVERSIONS)
    return 0


@entry
def execute_floats(state: State, op: Op) -> int:
    """The values model for float elements."""
    return _execute(state, op, floats.ARITHMETIC, floats.CONVERSIONS)


@entry
def execute_normalizing(state: State, op: Op) -> int:
    """The values model for int8 elements with a normaliser."""
    if op.kind == Kind.STORE and op.local.space == Space.ACCUMULATOR:
        if op.local.norm_command != NormCommand.RESET:
            normalizer.gather(state, op)
            return 0
        normalizer.restart(state.normalizer.statistics[op.norm.id])
        if op.store.activation > Activation.RELU and not op.is_wide and op.funct == Funct.MVOUT:
            return 0 if store(state, op, normalizer.CONVERSIONS) else OUT_OF_MEMORY
    return call(state.normalizer.plain, location(op), 0, 0)
