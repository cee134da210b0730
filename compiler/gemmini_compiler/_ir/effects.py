"""Which DRAM buffers statements and functions read and write."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES
from gemmini_compiler._ir.expressions import Address, Buffer, Load
from gemmini_compiler._ir.traversal import find
from gemmini_sim._isa import Funct


@dataclass
class Effects:
    """Two sets of buffers, each in order of first use."""

    reads: dict[Buffer, None] = field(default_factory=dict)
    writes: dict[Buffer, None] = field(default_factory=dict)


Callees = Mapping[str, tuple[s.Function, Effects]]


def size_of(buffer: Buffer) -> int:
    """The size in bytes."""
    return math.prod(buffer.shape) * ELEMENT_BYTES[buffer.dtype]


def effects_of(block: s.Block, callees: Callees) -> Effects:
    """The effects on buffers declared outside `block`. Among raw commands, only mvout writes."""
    reads: list[Buffer] = []
    writes: list[Buffer] = []
    own = set()
    for statement in find(block, s.Stmt):
        match statement:
            case s.Allocate(buffer):
                own.add(buffer)
            case s.Store(buffer, indices, value, adds):
                reads += (load.buffer for load in find((indices, value, adds), Load))
                writes.append(buffer)
            case s.If(test) | s.While(test):
                reads += (load.buffer for load in find(test, Load))
            case s.Invoke(_, tiles):
                reads += (tile.buffer for tile in tiles[1:])
                writes += (tile.buffer for tile in tiles[:1])
            case s.CallPacked(_, inputs, outputs):
                reads += inputs
                writes += outputs
            case s.CallKernel(name, arguments):
                callee, inner = callees[name]
                pairs = list(zip(callee.parameters, arguments, strict=True))
                reads += (argument for formal, argument in pairs if formal in inner.reads)
                writes += (argument for formal, argument in pairs if formal in inner.writes)
            case s.Command(funct, rs1, rs2):
                named = (address.buffer for address in find((rs1, rs2), Address))
                (writes if funct == Funct.MVOUT else reads).extend(named)
    return Effects(*({b: None for b in used if b not in own} for used in (reads, writes)))


def module_effects(module: s.Module) -> Callees:
    """Each function, by name, with its effects."""
    callees: dict[str, tuple[s.Function, Effects]] = {}
    for function in module.functions:
        callees[function.name] = function, effects_of(function.body, callees)
    return callees
