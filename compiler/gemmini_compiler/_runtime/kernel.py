"""A compiled module, which is bound to a machine's buffers at each call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import permutations
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._codegen import linkage
from gemmini_compiler._codegen.host_llvm import host_llvm
from gemmini_compiler._cost import host_functions
from gemmini_compiler._externs import find_extern
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import storage
from gemmini_compiler._ir.effects import module_effects, size_of
from gemmini_compiler._runtime import calls, native
from gemmini_compiler._runtime.jit import NativeCode
from gemmini_sim import Buffer, Config, GemminiError, Machine
from gemmini_sim._host import Site, simulator_of
from gemmini_sim._riscv import latencies

_COMPILED_IN = (
    "dim",
    "element",
    "scratchpad_banks",
    "scratchpad_bank_rows",
    "accumulator_banks",
    "accumulator_bank_rows",
    "dma_max_bytes",
)
"""The parameters that commands depend on."""
_RELIED_ON = "has_load_scale", "has_store_scale", "array_output_bits"
"""A machine with lower values of these accepts the same commands, but computes other results."""

_MOST_NAMES = 3
_OnCall = Callable[[Site | None], object]
_Addresses = dict[x.Buffer, int]
_constants: WeakKeyDictionary[Machine, WeakKeyDictionary[x.Buffer, int]] = WeakKeyDictionary()
"""The address of each constant in each machine. Kernels that share a constant share one copy."""


class Kernel:
    """A compiled module. Call it as `kernel(machine, *buffers)`. `str` gives its IR."""

    def __init__(self, executable: Executable) -> None:
        self._executable = executable

    def __str__(self) -> str:
        return str(self._executable.lowered)

    @property
    def config(self) -> Config:
        """The configuration that it was compiled for."""
        return self._executable.config

    def __call__(self, machine: Machine, *buffers: Buffer) -> None:
        self._executable.run(machine, buffers)


class Executable:
    """What a `Kernel` wraps, with the members that are not part of the public interface."""

    def __init__(
        self,
        lowered: s.Module,
        commands: s.Module,
        config: Config,
        optimize: bool = True,
        host_code: str | None = None,
        code: Mapping[str, NativeCode] | None = None,
    ) -> None:
        """`commands` is `lowered` after the last pass.

        If they are known, `host_code` is its `host_llvm`, and `code` its Gemmini functions'.
        """
        self.lowered, self.config = lowered, config
        self._name, self.parameters = lowered.entry.name, lowered.entry.parameters
        self._optimizes, self._host_code = optimize, host_code
        self._effects = module_effects(lowered)
        self.effects = self._effects[self._name][1]
        """The parameters that the entry reads and writes."""
        self._externs = {name: find_extern(name) for name in linkage.extern_calls(commands)}
        self._on_gemmini = [f for f in commands.functions if f.target == s.Target.GEMMINI]
        self._code = code or {each.name: NativeCode(each) for each in self._on_gemmini}
        self._work: dict[s.Stmt, calls.HostWork] = {}
        self._statics: WeakKeyDictionary[Machine, _Addresses] = WeakKeyDictionary()

    def place(self, machine: Machine, given: Mapping[int, NDArray[Any]]) -> list[Buffer]:
        """A new buffer for each parameter: the array given for its position, or else zeros."""
        return [
            machine.array(given[n], each.name)
            if n in given
            else machine.alloc(each.shape, storage(each.dtype), each.name)
            for n, each in enumerate(self.parameters)
        ]

    def run_on(
        self, machine: Machine, given: Mapping[int, NDArray[Any]]
    ) -> dict[int, NDArray[Any]]:
        """Run on the buffers from `place`. Returns each written argument, by position."""
        buffers = self.place(machine, given)
        self.run(machine, buffers)
        written = (n for n, each in enumerate(self.parameters) if each in self.effects.writes)
        return {n: buffers[n].numpy() for n in written}

    def run(
        self,
        machine: Machine,
        buffers: Sequence[Buffer] | None = None,
        on_call: _OnCall = lambda site: None,
    ) -> None:
        """Without `buffers` the module runs on zeros, which is enough for timing.

        `on_call` gets the site of each call, after all earlier commands have been submitted.
        """
        self._check_machine(machine)
        buffers = self.place(machine, {}) if buffers is None else buffers
        self._check_buffers(machine, buffers)
        if machine not in self._statics:
            self._statics[machine] = self._place_statics(machine)
        addresses = {p: b.address for p, b in zip(self.parameters, buffers, strict=True)}
        call = s.CallKernel(self._name, self.parameters)
        values = simulator_of(machine).values
        wrapped = 0 if values is None else values.wrapped_sums
        with simulator_of(machine).worker:
            self._call(machine, on_call, np.zeros(1, np.int64), addresses, call)
        if values is not None and values.wrapped_sums != wrapped:
            config = machine.config
            needed = (config.dim * 128 * 128).bit_length() + 1
            raise GemminiError(
                f"{self._name} has a wrong result: a sum of {config.dim} products does not fit the "
                f"array's {config.array_output_bits} bits; use smaller operands, or hardware with "
                f"array_output_bits = {needed}"
            )

    def _place_statics(self, machine: Machine) -> _Addresses:
        """Allocate the constants and workspace of Gemmini functions. Host code holds its own."""
        placed = _constants.setdefault(machine, WeakKeyDictionary())
        addresses: _Addresses = {}
        for function in self._on_gemmini:
            for each in function.constants:
                if each not in placed:
                    data = np.asarray(each.data, storage(each.dtype)).reshape(each.shape)
                    placed[each] = machine.array(data, each.name).address
                addresses[each] = placed[each]
            addresses |= _place_workspace(function, machine)
        return addresses

    def _call(
        self,
        machine: Machine,
        on_call: _OnCall,
        spent: NDArray[np.int64],
        places: _Addresses,
        call: linkage.AnyCall,
    ) -> None:
        on_call(call.site)
        simulator = simulator_of(machine)
        if isinstance(call, s.Call):
            calls.call_plain(call.name, self._externs[call.name], machine)
        elif isinstance(call, s.CallKernel) and call.name in self._code:
            code, statics = self._code[call.name], self._statics[machine]
            table = [places[each] for each in call.arguments]
            table += (statics[each] for each in code.buffers[len(table) :])
            inner_places = dict(zip(code.buffers, table, strict=True))

            def enter() -> None:
                if simulator.profiler is None:
                    return
                actual = *call.arguments, *code.buffers[len(call.arguments) :]
                pairs = zip(code.buffers, actual, strict=True)
                tensors = {own.name: (a.name, inner_places[own], size_of(a)) for own, a in pairs}
                simulator.profiler.enter(call.site, tensors)

            def inner(callee: linkage.AnyCall) -> None:
                self._call(machine, on_call, spent, inner_places, callee)
                enter()

            enter()
            table += map(simulator.site_id, code.sites)
            code.run(
                table,
                simulator.submit,
                inner,
                partial(simulator.miss_cycles, refill=latencies.CODE_REFILL),
                spent,
            )
        else:
            if call not in self._work:
                self._work[call] = self._host_work(call)
            self._work[call].run(simulator, places)

    def _host_work(self, call: s.CallKernel | s.CallPacked) -> calls.HostWork:
        name, arguments = call.name, linkage.arguments_of(call)
        site, dtypes = call.site or Site(f"in {name}"), [each.dtype for each in arguments]
        latency = host_functions.dram_cycles(self.config)
        if isinstance(call, s.CallPacked):
            extern = self._externs[name]
            cycles = extern.cycles or host_functions.extern_cycles(arguments)
            prices = dict.fromkeys(arguments, 0 if extern.cycles else latency)
            run = partial(calls.call_extern, name, extern, dtypes)
            return calls.HostWork(
                name, arguments, call.inputs, call.outputs, cycles, prices, site, run
            )
        function, effects = self._effects[name]
        pairs = list(zip(function.parameters, arguments, strict=True))
        reads = [argument for formal, argument in pairs if formal in effects.reads]
        writes = [argument for formal, argument in pairs if formal in effects.writes]
        tables = " or ".join(
            f"{table.name}, which has {size} entries along that axis"
            for table, picks in linkage.tables(function).items()
            for size in dict.fromkeys(pick.size for pick in picks)
        )
        reasons = {linkage.OUTSIDE_TABLE: f"an index is outside {tables or 'its table'}"}

        def compute(arrays: calls.Arrays) -> None:
            native.call_packed(name, self._host_address(name), arrays, dtypes, reasons)

        cycles = host_functions.function_cycles(function, self.config)
        shares = {given: host_functions.visited(function, formal) for formal, given in pairs}
        costs = {buffer: latency * share for buffer, share in shares.items()}
        return calls.HostWork(name, arguments, reads, writes, cycles, costs, site, compute)

    @cached_property
    def _host_address(self) -> Callable[[str], int]:
        """Host code is compiled when it first runs, so a timing-only run never compiles it."""
        text = self._host_code or host_llvm(self.lowered)
        address_of = native.load_host_code(text, self._optimizes)
        symbols = linkage.Names(self.lowered).functions
        return lambda name: address_of(symbols[name])

    def _check_machine(self, machine: Machine) -> None:
        if not isinstance(machine, Machine):
            raise GemminiError(f"the first argument of {self._name} must be a Machine")
        for name in _COMPILED_IN + _RELIED_ON:
            built, actual = getattr(self.config, name), getattr(machine.config, name)
            if actual < built if name in _RELIED_ON else actual != built:
                raise GemminiError(
                    f"{self._name} was built for {name} {built}, and the machine has "
                    f"{actual}; pass config=machine.config to build"
                )

    def _check_buffers(self, machine: Machine, buffers: Sequence[Buffer]) -> None:
        name, parameters = self._name, self.parameters
        if len(buffers) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise GemminiError(f"{name} takes the buffers {names}, but was given {len(buffers)}")
        spans = {}
        for parameter, buffer in zip(parameters, buffers, strict=True):
            if not isinstance(buffer, Buffer) or simulator_of(buffer) is not simulator_of(machine):
                raise GemminiError(
                    f"{parameter.name} must be a buffer of this machine; see Machine.array"
                )
            if (buffer.shape, buffer.dtype) != (parameter.shape, storage(parameter.dtype)):
                raise GemminiError(
                    f"{parameter.name} must be {storage(parameter.dtype)} of shape "
                    f"{parameter.shape}, not {buffer.dtype} of shape {buffer.shape}"
                )
            spans[parameter] = buffer.address, buffer.address + size_of(parameter)
        for (one, (start, end)), (other, (low, high)) in permutations(spans.items(), 2):
            if one in self.effects.writes and start < high and low < end:
                raise GemminiError(f"{name} writes {one.name}, so it cannot overlap {other.name}")


def _place_workspace(function: s.Function, machine: Machine) -> _Addresses:
    starts, size = linkage.workspace_layout(function)
    block = machine.alloc(size, np.uint8).address if size else 0
    for each, start in starts.items():
        end = start + size_of(each)
        sharers = [b.name for b, at in starts.items() if at < end and start < at + size_of(b)]
        if len(sharers) == 1:
            machine.buffer(block + start, each.shape, storage(each.dtype), each.name)
        else:
            # A finding knows only an address, which could belong to any of these buffers.
            name = " or ".join(sharers) if len(sharers) <= _MOST_NAMES else "workspace"
            machine.buffer(block + start, end - start, np.uint8, name)
    return {each: block + start for each, start in starts.items()}
