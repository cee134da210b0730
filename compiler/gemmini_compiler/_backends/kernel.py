"""A compiled function, bound to a machine's buffers each time that it is called."""

from __future__ import annotations

import math
from itertools import permutations
from typing import TYPE_CHECKING

from gemmini_compiler._backends.jit import NativeCode
from gemmini_compiler._externs import find_extern
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES
from gemmini_compiler._ir.statements import Function, Invoke
from gemmini_compiler._ir.traversal import find
from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError

if TYPE_CHECKING:
    from gemmini_sim import Buffer, Machine

_COMPILED_IN = (
    "dim",
    "element",
    "scratchpad_banks",
    "scratchpad_bank_rows",
    "accumulator_banks",
    "accumulator_bank_rows",
    "dma_max_bytes",
)
"""The parameters that commands depend on. A kernel runs whatever the others are."""


class Kernel:
    """Call it with a `Machine` and one of its buffers for each argument. `str` gives its IR."""

    def __init__(self, function: Function, commands: Function, config: Config) -> None:
        self._function = function
        self._config = config
        self._code = NativeCode(commands)
        self._externs = [find_extern(name).function for name in self._code.externs]

    def __str__(self) -> str:
        return str(self._function)

    def __call__(self, machine: Machine, *buffers: Buffer) -> None:
        self._check_machine(machine)
        self._check_buffers(machine, buffers)
        workspace = [machine.alloc(b.shape, b.dtype, b.name) for b in self._function.workspace]
        addresses = [buffer.address for buffer in (*buffers, *workspace)]
        sites = [machine._site(site) for site in self._code.sites]
        self._code.run(addresses + sites, machine._submit, self._externs)

    def _check_machine(self, machine: Machine) -> None:
        if not isinstance(getattr(machine, "config", None), Config):
            raise GemminiError(f"the first argument of {self._function.name} must be a Machine")
        for name in _COMPILED_IN:
            built, actual = getattr(self._config, name), getattr(machine.config, name)
            if built != actual:
                raise GemminiError(
                    f"{self._function.name} was built for {name} {built}, and the machine has "
                    f"{actual}; pass config=machine.config to build"
                )

    def _check_buffers(self, machine: Machine, buffers: tuple[Buffer, ...]) -> None:
        name, parameters = self._function.name, self._function.parameters
        if len(buffers) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise GemminiError(f"{name} takes the buffers {names}, but was given {len(buffers)}")
        spans = {}
        for parameter, buffer in zip(parameters, buffers, strict=True):
            if getattr(buffer, "_machine", None) is not machine:
                raise GemminiError(
                    f"{parameter.name} must be a buffer of this machine; see Machine.array"
                )
            if (buffer.shape, str(buffer.dtype)) != (parameter.shape, parameter.dtype):
                raise GemminiError(
                    f"{parameter.name} must be {parameter.dtype} of shape {parameter.shape}, "
                    f"not {buffer.dtype} of shape {buffer.shape}"
                )
            size = math.prod(parameter.shape) * ELEMENT_BYTES[parameter.dtype]
            spans[parameter] = buffer.address, buffer.address + size
        written = {call.tiles[0].buffer for call in find(self._function.body, Invoke)}
        for one, other in permutations(spans, 2):
            if (
                one in written
                and spans[one][0] < spans[other][1]
                and spans[other][0] < spans[one][1]
            ):
                raise GemminiError(f"{name} writes {one.name}, so it cannot overlap {other.name}")
