"""Whole programs: named schedules, and an entry function that calls them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gemmini_compiler._errors import CompileError, identifier
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Buffer
from gemmini_compiler._language.schedule import Schedule, to_function
from gemmini_compiler._language.tensors import Tensor, placeholder
from gemmini_sim._host import Site


class ModuleBuilder:
    """Collects functions, buffers and calls. `finish` gives a module for `lower` or `build`.

    The entry takes the inputs and outputs in the order in which they were declared.
    """

    def __init__(self) -> None:
        self._functions: dict[str, s.Function] = {}
        self._parameters: list[Buffer] = []
        self._workspace: list[Buffer] = []
        self._constants: list[Buffer] = []
        self._calls: list[s.Stmt] = []

    def add(self, name: str, schedule: Schedule, arguments: Sequence[Tensor]) -> None:
        """Add a snapshot of a schedule, as a function that `call_kernel` can name."""
        self._check_unused(name)
        self._functions[name] = to_function(schedule, arguments, name)

    def input(self, shape: Sequence[int], dtype: Any = "int8", name: str = "input") -> Buffer:
        """The next argument of the entry."""
        return _declare(self._parameters, shape, dtype, name)

    def output(self, shape: Sequence[int], dtype: Any = "int8", name: str = "output") -> Buffer:
        """The next argument of the entry, for a call to write."""
        return _declare(self._parameters, shape, dtype, name)

    def workspace(self, shape: Sequence[int], dtype: Any = "int8", name: str = "work") -> Buffer:
        """A buffer that passes values between calls. Once it is dead its memory is used again."""
        return _declare(self._workspace, shape, dtype, name)

    def constant(self, array: ArrayLike, name: str = "constant") -> Buffer:
        """A read-only copy of an array, which is in DRAM before the program starts."""
        data = np.array(array, order="C")
        like = placeholder(data.shape, data.dtype, name)
        data.flags.writeable = False
        self._constants.append(Buffer(name, like.shape, like.dtype, data=data))
        return self._constants[-1]

    def call_kernel(self, name: str, *arguments: Buffer) -> None:
        """Call a function given to `add`, with a buffer for each argument, results included."""
        self._calls.append(s.CallKernel(identifier(name), _buffers(arguments), self._site(name)))

    def call_dps_packed(
        self, name: str, inputs: Sequence[Buffer], outputs: Sequence[Buffer]
    ) -> None:
        """Call a function given to `register_extern`, which reads `inputs` and fills `outputs`."""
        call = s.CallPacked(identifier(name), _buffers(inputs), _buffers(outputs), self._site(name))
        self._calls.append(call)

    def finish(self, name: str = "main") -> s.Module:
        """The module so far, with the calls as its entry function, `name`."""
        self._check_unused(name)
        parameters, workspace = tuple(self._parameters), tuple(self._workspace)
        entry = s.Function(name, parameters, workspace, tuple(self._calls), tuple(self._constants))
        return s.Module((*self._functions.values(), entry))

    def _check_unused(self, name: str) -> None:
        if identifier(name) in self._functions:
            raise CompileError(f"the module already has a function called {name}")

    def _site(self, name: str) -> Site:
        return Site(f"in call {len(self._calls) + 1}, of {name}")


def _declare(group: list[Buffer], shape: Sequence[int], dtype: Any, name: str) -> Buffer:
    like = placeholder(shape, dtype, name)
    group.append(Buffer(name, like.shape, like.dtype))
    return group[-1]


def _buffers(arguments: Sequence[Buffer]) -> tuple[Buffer, ...]:
    if not isinstance(arguments, Sequence) or not all(isinstance(a, Buffer) for a in arguments):
        raise CompileError(
            f"a call takes buffers from input, output, workspace or constant, not {arguments!r}"
        )
    return tuple(arguments)
