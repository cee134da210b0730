"""What all back ends share: symbol names, the layout of workspace, and the calling convention.

Host functions and packed external functions share one signature, in C:

    typedef struct { void *data; const int64_t *shape; int64_t rank; const char *dtype; } tensor;
    int function(const tensor *arguments, int count);  /* 0 for success */
"""

import re
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import FENCE
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import storage
from gemmini_compiler._ir.expressions import Buffer, Load, Pick
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._passes.workspace import ALIGNMENT as ALIGNMENT
from gemmini_compiler._passes.workspace import padded_size
from gemmini_sim import Config

_CUSTOM_OPCODES = 0x0B, 0x2B, 0x5B, 0x7B
WRONG_COUNT = -1
"""The status of a host function that is given the wrong number of arguments."""
OUTSIDE_TABLE = -2
"""The status of a host function that stops at an index outside its table."""

AnyCall = s.Call | s.CallKernel | s.CallPacked


def calls_in(block: s.Block) -> Iterator[AnyCall]:
    return (each for each in find(block, s.Stmt) if isinstance(each, AnyCall))


def extern_calls(module: s.Module) -> dict[str, s.Call | s.CallPacked]:
    """One call of each external function, by name. Pragmas may be lowered or not."""
    found: dict[str, s.Call | s.CallPacked] = {}
    for function in module.functions:
        pragmas = (n for loop in find(function.body, s.For) for n in loop.prologue + loop.epilogue)
        for call in (*calls_in(function.body), *map(s.Call, pragmas)):
            if isinstance(call, s.CallKernel) or call.name == FENCE:
                continue
            if type(found.setdefault(call.name, call)) is not type(call):
                raise CompileError(f"{call.name} is called both with arguments and by a pragma")
    return found


def host_functions(module: s.Module) -> list[s.Function]:
    return [function for function in module.functions if function.target == s.Target.HOST]


def tables(function: s.Function) -> dict[Buffer, list[Pick]]:
    """The buffers that a function reads at data-dependent indices, each with those indices."""
    found: dict[Buffer, list[Pick]] = {}
    for load in find(function.body, Load):
        for pick in find(load.indices, Pick):
            found.setdefault(load.buffer, []).append(pick)
    return found


def workspace_layout(function: s.Function) -> tuple[dict[Buffer, int], int]:
    """Where each workspace buffer starts in one block, and the block's size in bytes."""
    sizes = [padded_size(each) for each in function.workspace]
    starts = function.offsets or [0, *accumulate(sizes)][:-1]
    size = max((start + size for start, size in zip(starts, sizes, strict=True)), default=0)
    return dict(zip(function.workspace, starts, strict=True)), size


def constant_bytes(buffer: Buffer) -> bytes:
    return np.ascontiguousarray(buffer.data, storage(buffer.dtype)).tobytes()


class Names:
    """Identifiers that differ from each other, from C's keywords, and from external functions."""

    def __init__(self, module: s.Module) -> None:
        self._taken = set(extern_calls(module))
        self._count = 0
        self.functions = {f.name: self._symbol(f.name) for f in reversed(module.functions)}

    def _symbol(self, name: str) -> str:
        symbol = "gemmini_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        while symbol in self._taken:
            symbol += "_"
        self._taken.add(symbol)
        return symbol

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"\W", "_", hint, flags=re.ASCII).lstrip("_0123456789") or "v"
        while True:
            self._count += 1
            if (name := f"{stem}_{self._count}") not in self._taken:
                self._taken.add(name)
                return name


def instruction(config: Config, funct: int | str, rs1: str, rs2: str) -> str:
    """A command as a RoCC instruction in assembly, with two source registers and no result."""
    return f".insn r {_CUSTOM_OPCODES[config.custom_opcode]:#x}, 3, {funct}, x0, {rs1}, {rs2}"


def arguments_of(call: s.CallKernel | s.CallPacked) -> tuple[Buffer, ...]:
    return call.arguments if isinstance(call, s.CallKernel) else call.inputs + call.outputs
