"""Native code that writes a function's commands into a buffer, for the simulator to take.

The code is `void entry(int64 *table, Command *rows, int64 (*serve)(int64), int64 *spent)`.
`table` holds the buffers' addresses, the sites' ids, and pointers to the scales that the code
reads. `spent` is the cycles since the last command. `serve(n)` submits the first n rows,
`serve(~n)` makes the n-th call, and `serve(MISS)` stalls for a cache line. The kernel returns as
soon as `serve` answers `STOP`.
"""

import ctypes
import math
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._codegen.linkage import AnyCall, calls_in
from gemmini_compiler._codegen.llvm import Emitter, word
from gemmini_compiler._cost import commands as cost
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._passes.tighten import tighten
from gemmini_sim import _host
from gemmini_sim import _isa as isa

BUFFER_ROWS = 1 << 15
"""Two threads overlap only within a batch, so it is long."""
STOP, CONTINUE = 0, 1
MISS = BUFFER_ROWS + 1
_COLUMNS = tuple(isa.Command.__annotations__)
_Serve = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, _Serve, ctypes.c_void_p)


def _compile(text: str) -> tuple[int, object]:
    """The address of the code, and the engine that holds it."""
    import llvmlite.binding as llvm

    from gemmini_sim._native.host import target_machine

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), target_machine(0))
    engine.finalize_object()
    return engine.get_function_address("entry"), engine


class NativeCode:
    """A compiled function. `buffers` and `sites` give the order of the table.

    With `is_kept` it can be pickled, and takes a little longer to make.
    """

    def __init__(self, function: s.Function, *, is_kept: bool = False) -> None:
        sites = (command.site for command in find(function.body, s.Command))
        self.sites = list(dict.fromkeys(site for site in sites if site))
        self.buffers = function.parameters + function.workspace + function.constants
        self.scales = list(dict.fromkeys(each.table for each in find(function.body, x.Bits)))
        self.calls = list(dict.fromkeys(calls_in(function.body)))
        text = _RUNTIME + _Emitter(function, self).definition(_SIGNATURE)
        # Unoptimised code already writes commands many times faster than the simulator reads them.
        self._code = _host.unoptimized_code(text) if is_kept else None
        self._loaded = _compile(text) if self._code is None else _host.load_code(self._code)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _loaded=_host.load_code(state["_code"]))

    def run(
        self,
        table: Sequence[int],
        submit: Callable[[NDArray[np.int64]], object],
        call: Callable[[AnyCall], object],
        miss: Callable[[int], int],
        spent: NDArray[np.int64],
    ) -> None:
        """Run the code. An exception from `submit` or `call` stops it, and is raised here.

        `miss(n)` gives the cycles of a cache miss that starts n cycles after the last command.
        """
        scales = [np.ascontiguousarray(each.data) for each in self.scales]
        words = np.array([*table, *(each.ctypes.data for each in scales)], np.uint64)
        rows = np.empty((BUFFER_ROWS, len(_COLUMNS)), np.int64)
        failures: list[BaseException] = []

        # ctypes discards a callback's exceptions. A plain function would raise a pending Ctrl-C on
        # entry, before its `try`; a generator resumes inside the `try`.
        def serve() -> Generator[int, int, None]:
            try:
                while True:
                    request = yield CONTINUE
                    if request < 0:
                        call(self.calls[~request])
                    elif request == MISS:
                        spent[0] += miss(int(spent[0]))
                    elif request:
                        submit(rows[:request])
            except GeneratorExit:
                return
            except BaseException as failure:  # noqa: BLE001
                failures.append(failure)
            yield STOP

        server = serve()
        next(server)
        entry = _Entry(self._loaded[0])
        entry(words.ctypes.data, rows.ctypes.data, _Serve(server.send), spent.ctypes.data)
        if failures:
            raise failures.pop()


_SIGNATURE = "void @entry(ptr %table, ptr %rows, ptr %serve, ptr %spent)"
_STORE_ROW = "\n".join(
    f"%{name}.at = getelementptr [{len(_COLUMNS)} x i64], ptr %rows, i64 %count, i64 {column}\n"
    f"store i64 %{name}, ptr %{name}.at"
    for column, name in enumerate(_COLUMNS)
)
# `%tape` points at the number of rows in use.
_RUNTIME = f"""
define internal i1 @flush(ptr %tape, ptr %serve) {{
  %count = load i64, ptr %tape
  store i64 0, ptr %tape
  %answer = call i64 %serve(i64 %count)
  %goes_on = icmp eq i64 %answer, {CONTINUE}
  ret i1 %goes_on
}}
define internal i1 @put(ptr %rows, ptr %tape, ptr %serve, ptr %spent,
                        i64 %funct, i64 %rs1, i64 %rs2, i64 %site) {{
  %count = load i64, ptr %tape
  %cycles = load i64, ptr %spent
  %gap = add i64 %cycles, {cost.COMMAND}
  store i64 0, ptr %spent
  {_STORE_ROW}
  %more = add i64 %count, 1
  store i64 %more, ptr %tape
  %is_full = icmp eq i64 %more, {BUFFER_ROWS}
  br i1 %is_full, label %full, label %room
full:
  %goes_on = call i1 @flush(ptr %tape, ptr %serve)
  ret i1 %goes_on
room:
  ret i1 true
}}
"""


class _Emitter(Emitter):
    def __init__(self, function: s.Function, code: NativeCode) -> None:
        super().__init__()
        buffers = code.buffers
        entries = [
            self.let(f"load i64, ptr {self.let(f'getelementptr i64, ptr %table, i64 {n}')}")
            for n in range(len(buffers) + len(code.sites) + len(code.scales))
        ]
        self.bound |= dict(zip(buffers, entries, strict=False))
        self._sites = dict(zip(code.sites, entries[len(buffers) :], strict=False))
        for table, address in zip(code.scales[::-1], entries[::-1], strict=False):
            self.pointers[table] = self.let(f"inttoptr i64 {address} to ptr")
        self._calls = {call: n for n, call in enumerate(code.calls)}
        self._tape = self.slot()
        self._is_cold: dict[int, str] = {}
        self.block(cost.with_host_time(tighten(function.body)))
        self._flush()
        self.write("br label %stop")
        self.start("stop")
        self.write("ret void")

    def statement(self, statement: s.Stmt) -> None:
        match statement:
            case cost.Spend(cycles):
                if cycles:
                    total = self.let(f"add i64 {self.let('load i64, ptr %spent')}, {cycles}")
                    self.write(f"store i64 {total}, ptr %spent")
            case cost.Miss(line):
                self._miss(line)
            case s.Command(funct, rs1, rs2, site):
                fields = word(funct), self.value(rs1), self.value(rs2)
                self._unless_stopped(
                    f"call i1 @put(ptr %rows, ptr {self._tape}, ptr %serve, ptr %spent, "
                    f"i64 {', i64 '.join(fields)}, i64 {self._sites[site] if site else 0})"
                )
            case s.Call() | s.CallKernel() | s.CallPacked():
                self._request(~self._calls[statement])
            case _:
                raise TypeError(statement)

    def compute(self, index: x.Expr) -> str:
        if isinstance(index, x.Bits):
            # A module's text could give any position, and this is the simulator's own memory.
            at = x.Binary("%", index.position, x.Const(math.prod(index.table.shape)))
            index = x.Bits(index.table, at)
        return super().compute(index)

    def _miss(self, line: int) -> None:
        if line not in self._is_cold:
            self._is_cold[line] = self.slot(1)
        flag, (cold, warm) = self._is_cold[line], self.labels("cold", "warm")
        self.branch(self.let(f"icmp ne i64 {self.let(f'load i64, ptr {flag}')}, 0"), cold, warm)
        self.start(cold)
        self.write(f"store i64 0, ptr {flag}")
        self._request(MISS)
        self.write(f"br label %{warm}")
        self.start(warm)

    def _request(self, request: int) -> None:
        self._flush()
        answer = self.let(f"call i64 %serve(i64 {request})")
        self._unless_stopped(f"icmp eq i64 {answer}, {CONTINUE}")

    def _flush(self) -> None:
        self._unless_stopped(f"call i1 @flush(ptr {self._tape}, ptr %serve)")

    def _unless_stopped(self, goes_on: str) -> None:
        (resume,) = self.labels("resume")
        self.branch(self.let(goes_on), resume, "stop")
        self.start(resume)
