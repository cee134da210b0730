"""The log of instructions that Spike's `-l` and `--log-commits` ask for, in Spike's text."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import BinaryIO

from gemmini_sim._riscv.assembly import disassemble
from gemmini_sim._riscv.core import csrs
from gemmini_sim._riscv.core.instructions import Atomic, Op
from gemmini_sim._riscv.core.privileged import MRET, SRET
from gemmini_sim._riscv.core.state import DISCARD, F0, Cause
from gemmini_sim._riscv.traps import ENVIRONMENT_CALLS

_CORE = "core   0: "
_KEPT_TEXTS = 1 << 16
_WITHOUT_RESULT = Op.STORE, Op.STORE_FP, Op.FENCE, Op.FENCE_I, Op.PRIVILEGED
_LOADS, _STORES = (Op.LOAD, Op.LOAD_UNSIGNED, Op.LOAD_FP), (Op.STORE, Op.STORE_FP)


@lru_cache(_KEPT_TEXTS)
def _instruction(pc: int, bits: int, word: int, op: int) -> str:
    return f"{_CORE}{pc:#018x} ({bits:#010x}) {disassemble(bits, word, Op(op))}\n"


@lru_cache(_KEPT_TEXTS)
def _commit(pc: int, bits: int, privilege: int, word: int, op: int, rd: int) -> tuple[str, ...]:
    """The start of a commit's line, and formats for its register and its accesses to memory."""
    start = f"{_CORE}{privilege} {pc:#018x} ({bits:#0{10 if bits & 3 == 3 else 6}x})"
    is_silent = op in _WITHOUT_RESULT or Op.BEQ <= op <= Op.BGEU or rd == DISCARD
    if is_silent or (op == Op.CUSTOM and not word >> 14 & 1):
        register = ""
    else:
        register = f" {'f' if rd >= F0 else 'x'}{rd % F0:<2} {{0:#018x}}"
    atomic = word >> 27 if op == Op.ATOMIC else None
    load, store = " mem {1:#018x}", f" mem {{1:#018x}} {{2:#0{2 + (2 << (word >> 12 & 3))}x}}"
    loads = op in _LOADS or atomic not in (None, Atomic.SC)
    stores = op in _STORES or atomic not in (None, Atomic.LR)
    return start, register, load * loads + store * stores


def _written_csrs(word: int, op: int, csr: int, value: int, status: int) -> dict[int, int]:
    """A write to fcsr shows as one to each of its parts."""
    written = {csr: value} if csr else {}
    if csr == csrs.FCSR:
        written = {csrs.FFLAGS: value & 31, csrs.FRM: value >> 5}
    if status and (op != Op.PRIVILEGED or word in (MRET, SRET)):
        written[csrs.MSTATUS] = status
    return written


def _trap(cause: int, pc: int, value: int) -> str:
    name = f"interrupt #{cause & 63}" if cause >> 63 else f"trap_{Cause(cause).name.lower()}"
    text = f"{_CORE}exception {name}, epc {pc:#018x}\n"
    has_value = not (cause >> 63 or cause in ENVIRONMENT_CALLS)
    return f"{text}{_CORE}{'tval':>14} {value:#018x}\n" if has_value else text


class SpikeLog:
    """Writes the journal's events: each as an instruction or trap, as a commit, or as both."""

    def __init__(
        self, stream: BinaryIO, labels: Mapping[int, str], *, instructions: bool, commits: bool
    ) -> None:
        self._stream, self._labels = stream, labels
        self._shows_instructions, self._shows_commits = instructions, commits
        self._last, self._repeats = "", 1

    def write(self, events: Iterable[tuple[int, ...]]) -> None:
        """Each event is the fields of an `Event`, unsigned."""
        lines = []
        for event in events:
            (
                pc,
                bits,
                privilege,
                word,
                op,
                rd,
                cause,
                result,
                address,
                stored,
                csr,
                value,
                status,
            ) = event
            if self._shows_instructions:
                if not (cause >> 63 or cause == Cause.INSTRUCTION_ACCESS_FAULT):
                    lines.append(self._announce(pc, _instruction(pc, bits, word, op)))
                if cause:
                    lines.append(_trap(cause, pc, result))
            if self._shows_commits and not cause:
                start, register, accesses = _commit(pc, bits, privilege, word, op, rd)
                if csr or status:
                    register = self._with_csrs(
                        register, rd, _written_csrs(word, op, csr, value, status)
                    )
                elif result and op == Op.ATOMIC and word >> 27 == Atomic.SC:
                    accesses = ""
                lines.append(f"{start}{(register + accesses).format(result, address, stored)}\n")
        self._stream.write("".join(lines).encode())
        self._stream.flush()

    def _announce(self, pc: int, line: str) -> str:
        """An instruction that jumps to itself is shown once, and then counted."""
        if line == self._last:
            self._repeats += 1
            return ""
        self._last = line
        if self._repeats > 1:
            line, self._repeats = f"{_CORE}Executed {self._repeats} times\n{line}", 1
        return f"{_CORE}>>>>  {self._labels[pc]}\n{line}" if pc in self._labels else line

    @staticmethod
    def _with_csrs(register: str, rd: int, written: dict[int, int]) -> str:
        """Spike orders registers of all kinds by their numbers."""
        parts = [
            (csr, 1, f" c{csr}_{csrs.csr_name(csr)} {bits:#018x}") for csr, bits in written.items()
        ]
        return "".join(text for *_, text in sorted([(rd % F0, 0, register), *parts]))
