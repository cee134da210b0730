"""Hoist loop-invariant CONFIG commands out of their loops, and drop redundant ones.

A function that a pragma calls must preserve the configuration registers, so such calls are ignored.
"""

from collections import defaultdict
from dataclasses import replace

from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Register, linear
from gemmini_compiler._ir.statements import Block, Command, For
from gemmini_compiler._ir.traversal import find, rewrite, variables
from gemmini_sim import Config
from gemmini_sim import _isa as isa
from gemmini_sim._isa import Funct, Selector

_Register = tuple[int, int]
_LOAD_SLOTS = [(Selector.LOAD, slot) for slot in range(3)]


def hoist_configuration(function: s.Function, config: Config) -> s.Function:
    return replace(function, body=_without_repeats(rewrite(function.body, _hoist)))


def _hoist(statement: s.Stmt) -> Block | None:
    if not isinstance(statement, For | s.While | s.If):
        return None
    writers: dict[_Register, list[Command]] = defaultdict(list)
    for command in find(statement, Command):
        for register in _written(command):
            writers[register].append(command)
    if isinstance(statement, s.If):
        # A repeated config_ex can corrupt a short compute. Other CONFIGs cost less in the branch.
        writers = {key: each for key, each in writers.items() if key[0] == Selector.EXECUTE}
    inner = {loop.var for loop in find(statement, For)}
    invariant = [
        commands
        for commands in writers.values()
        if all(_is_same(command, commands[0]) for command in commands)
        and len(_written(commands[0])) == 1
        and not any(v in inner or isinstance(v, Register) for v in variables(commands[0]))
    ]
    if not invariant:
        return None
    moved = {id(command) for commands in invariant for command in commands}
    rest = rewrite((statement,), lambda each: () if id(each) in moved else None)
    return *(commands[0] for commands in invariant), *rest


def _without_repeats(block: Block) -> Block:
    """Drop each top-level CONFIG whose register already holds that value."""
    held: dict[_Register, Command] = {}
    kept = []
    for statement in block:
        if isinstance(statement, Command) and len(registers := _written(statement)) == 1:
            if registers[0] in held and _is_same(held[registers[0]], statement):
                continue
            held[registers[0]] = statement
        elif isinstance(statement, s.CallKernel | s.CallPacked):
            held.clear()
        else:
            for command in find(statement, Command):
                for register in _written(command):
                    held.pop(register, None)
        kept.append(statement)
    return tuple(kept)


def _is_same(one: Command, other: Command) -> bool:
    return (one.funct, one.rs1, one.rs2) == (other.funct, other.rs1, other.rs2)


def _written(command: Command) -> list[_Register]:
    """The configuration registers that a command may change, each as (selector, slot)."""
    store = Selector.STORE, 0
    if command.funct == Funct.LOOP_CONV_WS:
        return [*_LOAD_SLOTS, store]
    if command.funct != Funct.CONFIG:
        return []
    terms, constant = linear(command.rs1)
    selector = constant & ((1 << isa.SELECTOR.width) - 1)
    slot_end = isa.LOAD_SLOT.low + isa.LOAD_SLOT.width
    naming_bits = slot_end if selector == Selector.LOAD else isa.SELECTOR.width
    if any(weight % (1 << naming_bits) for weight in terms.values()):
        return [*_LOAD_SLOTS, store, (Selector.EXECUTE, 0), (Selector.NORM, 0)]
    if selector == Selector.LOAD:
        return [(selector, constant % (1 << slot_end) >> isa.LOAD_SLOT.low)]
    # config_norm and config_st both write the activation's code.
    return [store, (selector, 0)] if selector == Selector.NORM else [(selector, 0)]
