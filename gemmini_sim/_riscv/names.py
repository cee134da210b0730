"""Maps a binary's addresses to symbols, functions and source lines, for messages."""

import re

from gemmini_sim._errors import GemminiError
from gemmini_sim._isa.encoding import signed
from gemmini_sim._riscv.elf import Image
from gemmini_sim._riscv.source import Frame, Source
from gemmini_sim._riscv.symbols import Symbol
from gemmini_sim._site import Site
from gemmini_sim._timing import Timing
from gemmini_sim._visibility.messages import CodeSite

_IN_HEADER = r"\.h(pp)?:\d+$"


class BinaryNames:
    """The `Names` of a machine whose host runs `image`. A site id is a negated PC."""

    def __init__(self, image: Image, timing: Timing) -> None:
        self._image, self._timing = image, timing
        self._source = Source(image)
        self._frames: dict[int, list[Frame]] = {}
        self._windows: dict[tuple[int, int, int], tuple[int, int] | None] = {}

    def buffer_at(self, address: int) -> Symbol | None:
        return self._image.symbols.object_at(address % 2**64)

    def site(self, id: int) -> Site | None:
        if id == 0:
            return None
        pc = -id % 2**64
        lines = tuple(frame.line for frame in reversed(self._frames_at(pc)))
        function, line = self.line_at(pc)
        return CodeSite(
            self.where(pc), lines=lines or (f"pc {pc:#x}",), function=function, line=line
        )

    def line_at(self, pc: int) -> tuple[str, str]:
        """The innermost function and line that are not a header's. The line may be empty."""
        frames = self._frames_at(pc)
        own = next((each for each in frames if not re.search(_IN_HEADER, each.line)), None)
        function, line = own or (frames[-1] if frames else (None, ""))
        return function or (self.symbol(pc) or f"pc {pc:#x}").partition("+")[0], line

    def boundaries(self) -> list[int]:
        """The addresses at which data symbols begin and end, in rising order."""
        return sorted({signed(each % 2**64) for each in self._image.symbols.boundaries()})

    def sites_in(self, function: str) -> list[tuple[int, int]]:
        """The first and last id of each run of sites in a function, inlined or not."""
        code = [*self._image.symbols.code_of(function), *self._source.code_of(function)]
        if not code:
            raise GemminiError(
                f"{self._image.path} has no function called {function!r}; "
                "one that was inlined is known only if the program is built with -g"
            )
        return [(signed(1 - run.stop), signed(-run.start)) for run in code]

    def transfer_window(self, index: int, rs1: int, rs2: int) -> tuple[int, int] | None:
        """The timing model keeps only recent moves, so the first answer is cached."""
        if (move := (index, rs1, rs2)) not in self._windows:
            self._windows[move] = self._timing.transfer_window(*move)
        return self._windows[move]

    def symbol(self, pc: int) -> str | None:
        """A pc as `main+0x1c`, or None if no symbol covers it."""
        if not any(0 <= pc - each.virtual < len(each.data) for each in self._image.segments):
            return None
        symbol = self._image.symbols.code_at(pc)
        return None if symbol is None else symbol.offset(pc)

    def where(self, pc: int) -> str:
        """A pc as `in load (tiles.h:4), inlined in main (matmul.c:23) at pc 0x80000124`."""
        symbol = self.symbol(pc)
        places = [f"{name or symbol or '?'} ({line})" for name, line in self._frames_at(pc)]
        inside = ", inlined in ".join(places) or symbol
        return f"in {inside} at pc {pc:#x}" if inside else f"at pc {pc:#x}"

    def _frames_at(self, pc: int) -> list[Frame]:
        if pc not in self._frames:
            self._frames[pc] = self._source.frames(pc)
        return self._frames[pc]
