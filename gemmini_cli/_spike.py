"""The words before the program in `gemmini-sim run`: Spike's options, then pk and its own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from gemmini_cli._status import usage_error

if TYPE_CHECKING:
    from gemmini_sim._riscv.runner import Runner

HELP = """\b
Spike's options, before the program:
  -m<MiB>, -m<BASE:SIZE,...>  The memory.
  -l                          Log each instruction, to stderr or to --log.
  --log-commits               Log what each instruction writes, likewise.
  --misaligned                Allow misaligned accesses on bare metal.
  --pc=ADDRESS                Start bare metal at this address.
  -p1, --hartids=0, --priv=msu, --extlib=libgemmini.so
  pk -s                       Print the ticks, cycles and instructions at exit.
"""

_RAM_START, _PAGE_BYTES, _END_OF_ADDRESSES = 0x8000_0000, 4096, 1 << 56
_NO_DEBUGGER, _FIXED_CACHES = "there is no debugger", "the host's caches are Rocket's"
_REFUSED = {
    r"-[ds]|--(halted|debug-cmd|rbb-port|triggers|dmi?-.*)": _NO_DEBUGGER,
    r"--(ic|dc|l2|log-cache-miss|blocksz)": _FIXED_CACHES,
    r"--(dtb|dump-dts|disable-dtb|kernel|initrd|bootargs)": "no operating system can boot",
    r"--pmp(regions|granularity)": "physical memory protection is not modelled",
    r"--big-endian": "the host is little-endian",
    r"--device": "plug-ins cannot be loaded",
    r"--real-time-clint": "time is simulated",
    r"--instructions": "use --max-cycles",
    r"-g": "-l logs each instruction",
    r"\+.*": "HTIF's plus-arguments are not modelled",
}
"""Patterns for the names of Spike's other options, and why each is refused."""
_ONE_HART = "only one hart is modelled"
_FIXED = {
    "-p": ("1", _ONE_HART),
    "--hartids": ("0", _ONE_HART),
    "--priv": ("msu", "the host has all three modes"),
    "--extlib": ("libgemmini.so", "Gemmini is built in and nothing else can be loaded"),
}
"""The options with only one value that can be honoured, and why."""


class SpikeCommand:
    """A command line, without the options that click has taken. Each attribute has its default."""

    memory: tuple[range, ...] | None = None
    start: int | None = None
    logs_instructions = logs_commits = allows_misaligned = has_pk = prints_statistics = False

    def __init__(self, words: Sequence[str]) -> None:
        rest = iter(words)
        word = next(rest, None)
        while word is not None and _is_option(word, "-+"):
            self._take(word, rest)
            word = next(rest, None)
        if word is not None and Path(word).name == "pk":
            self.has_pk = True
            while (word := next(rest, None)) is not None and _is_option(word, "-"):
                # -p turns off paging on demand, and there is none.
                if word not in ("-s", "-p"):
                    raise usage_error(f"pk's option {word} is not supported; -s and -p are")
                self.prints_statistics |= word == "-s"
        if word is None:
            raise usage_error("give the program to run")
        self.program, self.arguments = Path(word), tuple(rest)

    def prepare(self, runner: Runner, log: BinaryIO) -> None:
        """Apply the options that act on a loaded program."""
        if self.start is not None:
            if runner.user_mode:
                raise usage_error(f"--pc is for bare metal, and {self.program} is a process")
            runner.core.pc = self.start
        if self.logs_instructions or self.logs_commits:
            runner.log_instructions(
                log, instructions=self.logs_instructions, commits=self.logs_commits
            )

    def _take(self, word: str, rest: Iterator[str]) -> None:
        name, has_value, value = word.partition("=")
        if word[:2] in ("-m", "-p"):
            name, has_value, value = word[:2], word[2:], word[2:]
        if word == "-l":
            self.logs_instructions = True
        elif word == "--log-commits":
            self.logs_commits = True
        elif word == "--misaligned":
            self.allows_misaligned = True
        elif name in ("-m", "--pc", *_FIXED):
            self._set(name, value if has_value else next(rest, ""))
        else:
            for pattern, why in _REFUSED.items():
                if re.fullmatch(pattern, name):
                    raise usage_error(f"Spike's option {name} is not supported: {why}")
            from click import NoSuchOption

            raise NoSuchOption(word if name in ("--log-commits", "--misaligned") else name)

    def _set(self, name: str, value: str) -> None:
        if name == "-m":
            self.memory = _memory(value)
        elif name == "--pc":
            self.start = _number(value)
            if self.start is None or self.start % 2 or self.start >= 2**64:
                raise usage_error(f"--pc is {value!r}; it must be an even address")
        elif (Path(value).name if name == "--extlib" else value.lower()) != _FIXED[name][0]:
            raise usage_error(
                "{} is {!r}; it must be {}, since {}".format(name, value, *_FIXED[name])
            )


def _is_option(word: str, starts: str) -> bool:
    return word.startswith(tuple(starts)) and not os.path.lexists(word)


def _number(text: str) -> int | None:
    """A number as C writes it."""
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,20}|0[0-7]{0,30}|[1-9][0-9]{0,30}", text):
        return None
    return int(text, 8 if text.isdigit() and text[0] == "0" else 0)


def _memory(text: str) -> tuple[range, ...]:
    """The regions of `-m`, widened to whole pages."""
    mebibytes, regions = _number(text), []
    for part in (text if mebibytes is None else f"{_RAM_START}:{mebibytes << 20}").split(","):
        start, size = map(_number, part.partition(":")[::2])
        if start is None or not size or start + size > _END_OF_ADDRESSES:
            raise usage_error(
                f"-m is {text!r}; it must be a size in MiB, or regions such as "
                f"0x80000000:0x10000000, that are not empty and end by {_END_OF_ADDRESSES:#x}"
            )
        regions.append(range(start & -_PAGE_BYTES, start + size + -(start + size) % _PAGE_BYTES))
    return tuple(regions)
