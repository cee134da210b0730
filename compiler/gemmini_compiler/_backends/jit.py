"""Native code that writes a function's commands into a buffer, for the simulator to take.

The code is `void kernel(int64 *table, Command *rows, int64 (*serve)(int64))`. `table` holds the
buffers' addresses and then the sites' ids. `serve(n)` takes the first n rows, and `serve(~n)` calls
the n-th external function. The kernel returns as soon as `serve` answers `STOP`.
"""

import ctypes
from collections.abc import Callable, Generator, Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from gemmini_compiler._backends import host_time
from gemmini_compiler._backends.llvm import WORD, LoopEmitter, word
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.traversal import find
from gemmini_sim._isa import encoding
from gemmini_sim._native import dtype_of, host

BUFFER_ROWS = 4096
STOP, CONTINUE = 0, 1
_COLUMNS = dtype_of(encoding.Command).names or ()
_Serve = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, _Serve)


class NativeCode:
    """A compiled function. `sites` and `externs` give the order of what `run` takes."""

    def __init__(self, function: s.Function) -> None:
        sites = (command.site for command in find(function.body, s.Command))
        self.sites = list(dict.fromkeys(site for site in sites if site))
        self.externs = list(dict.fromkeys(call.name for call in find(function.body, s.Call)))
        module = llvm.parse_assembly(str(_Emitter(function, self).module))
        # Unoptimised code already writes commands many times faster than the simulator reads them.
        self._engine = llvm.create_mcjit_compiler(module, host.target_machine(0))
        self._engine.finalize_object()
        self._entry = _Entry(self._engine.get_function_address("kernel"))

    def run(
        self,
        table: Sequence[int],
        submit: Callable[[NDArray[np.int64]], object],
        externs: Sequence[Callable[[], object]],
    ) -> None:
        """Run the code. An exception from `submit` or an extern stops it, and is raised here."""
        words = np.array(table, np.uint64)
        rows = np.empty((BUFFER_ROWS, len(_COLUMNS)), np.int64)
        failures: list[BaseException] = []

        # ctypes discards what a callback raises. A function would take a pending Ctrl-C on entry,
        # ahead of its `try`; a generator resumes inside it.
        def serve() -> Generator[int, int, None]:
            try:
                while True:
                    request = yield CONTINUE
                    if request < 0:
                        externs[~request]()
                    elif request:
                        submit(rows[:request])
            except GeneratorExit:
                return
            except BaseException as failure:  # noqa: BLE001
                failures.append(failure)
            yield STOP

        server = serve()
        next(server)
        self._entry(words.ctypes.data, rows.ctypes.data, _Serve(server.send))
        if failures:
            raise failures.pop()


class _Emitter(LoopEmitter):
    def __init__(self, function: s.Function, code: NativeCode) -> None:
        self.module = ir.Module()
        serve = ir.FunctionType(WORD, [WORD]).as_pointer()
        signature = ir.FunctionType(ir.VoidType(), [WORD.as_pointer(), WORD.as_pointer(), serve])
        kernel = ir.Function(self.module, signature, "kernel")
        table, self._rows, self._serve = kernel.args
        builder = ir.IRBuilder(kernel.append_basic_block("entry"))
        self._stop = kernel.append_basic_block("stop")
        ir.IRBuilder(self._stop).ret_void()

        buffers = function.parameters + function.workspace
        size = len(buffers) + len(code.sites)
        entries = [builder.load(builder.gep(table, [word(n)])) for n in range(size)]
        super().__init__(builder, dict(zip(buffers, entries, strict=False)))
        self._sites = dict(zip(code.sites, entries[len(buffers) :], strict=True))
        self._externs = code.externs
        self._cycles = host_time.scalar_cycles(function)
        self._count, self._gap = builder.alloca(WORD), builder.alloca(WORD)
        builder.store(word(0), self._count)
        builder.store(word(self._cycles[None]), self._gap)
        self.block(function.body)
        self._flush()
        builder.ret_void()

    def iteration(self, loop: s.For) -> None:
        self._spend(self._cycles[loop.var])
        super().iteration(loop)

    def command(self, command: s.Command) -> None:
        builder = self.builder
        fields = {
            "funct": word(command.funct),
            "rs1": self.value(command.rs1),
            "rs2": self.value(command.rs2),
            "gap": builder.add(builder.load(self._gap), word(host_time.COMMAND)),
            "site": self._sites[command.site] if command.site else word(0),
        }
        count = builder.load(self._count)
        row = builder.gep(self._rows, [builder.mul(count, word(len(_COLUMNS)))])
        for column, name in enumerate(_COLUMNS):
            builder.store(fields[name], builder.gep(row, [word(column)]))
        count = builder.add(count, word(1))
        builder.store(count, self._count)
        builder.store(word(0), self._gap)
        with builder.if_then(builder.icmp_signed("==", count, word(BUFFER_ROWS)), likely=False):
            self._flush()

    def call(self, call: s.Call) -> None:
        self._flush()
        self._request(word(~self._externs.index(call.name)))
        self._spend(host_time.CALL)

    def _spend(self, cycles: int) -> None:
        self.builder.store(self.builder.add(self.builder.load(self._gap), word(cycles)), self._gap)

    def _flush(self) -> None:
        self._request(self.builder.load(self._count))
        self.builder.store(word(0), self._count)

    def _request(self, request: Any) -> None:
        builder = self.builder
        answer = builder.call(self._serve, [request])
        resume = builder.append_basic_block("resume")
        builder.cbranch(builder.icmp_signed("==", answer, word(CONTINUE)), resume, self._stop)
        builder.position_at_end(resume)
