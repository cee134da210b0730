"""The extensions that a hart has, from an ISA string as Spike and gcc take it."""

import re
from dataclasses import dataclass

from gemmini_sim._errors import GemminiError

_VERSION = re.compile(r"(?<=[a-z])\d+p\d+")
_ISA = re.compile(r"rv64([ig](?:_?[mafdqlcbjtpvnh])*)((?:_?[zsx][a-z0-9]+)(?:_[zsx][a-z0-9]+)*)?")
_LETTERS = "imafdc"
_MISALIGNED = "zicclsm"
_NAMES = "zicsr", "zifencei", "zicntr", "zihpm", "zihintpause", "xgemmini", _MISALIGNED
_PARTS = {"zmmul": "m", "zaamo": "a", "zalrsc": "a", "zca": "c", "zcd": "c"}
"""Subsets of single-letter extensions. Each is modelled only if the whole extension is on."""


@dataclass(frozen=True)
class Extensions:
    letters: str = _LETTERS
    """The extensions among IMAFDC that the hart has."""
    splits_misaligned: bool = False
    unmodelled: tuple[str, ...] = ()
    """The extensions that the ISA string names and the core lacks."""

    @classmethod
    def parse(cls, isa: str) -> "Extensions":
        if (parts := _ISA.fullmatch(_VERSION.sub("", isa.lower()))) is None:
            raise GemminiError(
                f"--isa is {isa!r}; it must name a 64-bit ISA, such as rv64gc or rv64imac_zicsr"
            )
        letters = parts[1].replace("g", "imafd").replace("_", "")
        names = (parts[2] or "").replace("_", " ").split()
        if "d" in letters and "f" not in letters:
            raise GemminiError(f"--isa is {isa!r}; the extension D needs F")
        known = {*_LETTERS, *_NAMES, *(part for part, whole in _PARTS.items() if whole in letters)}
        return cls(
            "".join(letter for letter in _LETTERS if letter in letters),
            _MISALIGNED in names,
            tuple(name.capitalize() for name in (*letters, *names) if name not in known),
        )

    @property
    def mask(self) -> int:
        """A bit for each letter, as in misa and AT_HWCAP."""
        return sum(map(bit_of, self.letters))


def bit_of(letter: str) -> int:
    return 1 << ord(letter) - ord("a")
