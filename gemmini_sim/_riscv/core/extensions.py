"""The extensions that a hart has, from an ISA string as Spike and gcc take it."""

import re

from gemmini_sim._errors import GemminiError
from gemmini_sim._frozen import Frozen

ZBA, ZBB, ZBS, ZFH, ZFHMIN = (1 << bit for bit in range(32, 37))
"""In a hart's mask of extensions, these lie above the letters of misa."""
LETTER_BITS = (1 << 26) - 1

_VERSION = r"(?<=[a-z])\d+p\d+"
_ISA = r"rv64([ig](?:_?[mafdqlcbjtpvnh])*)((?:_?[zsx][a-z0-9]+)(?:_[zsx][a-z0-9]+)*)?"
_LETTERS = "imafdcb"
_BITS = {"zba": ZBA, "zbb": ZBB, "zbs": ZBS, "zfh": ZFH | ZFHMIN, "zfhmin": ZFHMIN}
_B = "zba", "zbb", "zbs"
_MISALIGNED = "zicclsm"
_ALWAYS = """
    zicsr zifencei zicntr zihpm xgemmini xrocket zihintpause zihintntl zicbop
    ziccif ziccrse ziccamoa zic64b za64rs za128rs svbare
"""
"""What the core has in any case, hints that need no action, and promises that it keeps."""
_PARTS = {"zmmul": "m", "zaamo": "a", "zalrsc": "a", "zca": "c", "zcd": "c"}
"""Subsets of single-letter extensions. Each is modelled only if the whole extension is on."""


class Extensions(Frozen):
    """The default is all that Chipyard's Rocket has, with a misa that shows RV64GC alone."""

    letters: str = "imafdc"
    """The extensions among IMAFDCB that misa shows."""
    names: tuple[str, ...] = (*_B, "zfh")
    """Those among Zba, Zbb, Zbs, Zfh and Zfhmin that the hart has."""
    splits_misaligned: bool = False

    @classmethod
    def parse(cls, isa: str) -> "Extensions":
        if (parts := re.fullmatch(_ISA, re.sub(_VERSION, "", isa.lower()))) is None:
            raise GemminiError(
                f"--isa is {isa!r}; it must name a 64-bit ISA, such as rv64gc or rv64imac_zicsr"
            )
        letters = parts[1].replace("g", "imafd").replace("_", "")
        given = dict.fromkeys([*letters, *(parts[2] or "").replace("_", " ").split()])
        for name in ("d", "zfh", "zfhmin"):
            if name in given and "f" not in given:
                raise GemminiError(f"--isa is {isa!r}; the extension {name.capitalize()} needs F")
        known = {*_LETTERS, *_BITS, *_ALWAYS.split(), _MISALIGNED}
        known |= {part for part, whole in _PARTS.items() if whole in given}
        if lacking := [name.capitalize() for name in given if name not in known]:
            raise GemminiError(
                f"--isa asks for what is not modelled: {', '.join(lacking)}; "
                "the most that the host has is rv64gc_zba_zbb_zbs_zfh"
            )
        if "b" in given or all(name in given for name in _B):
            given |= dict.fromkeys(("b", *_B))
        return cls(
            "".join(letter for letter in _LETTERS if letter in given),
            tuple(name for name in _BITS if name in given),
            _MISALIGNED in given,
        )

    @property
    def mask(self) -> int:
        """A bit for each letter, as in misa and AT_HWCAP, and above those a bit for each name."""
        mask = sum(map(bit_of, self.letters))
        for name in self.names:
            mask |= _BITS[name]
        return mask

    def __str__(self) -> str:
        return "_".join([f"RV64{self.letters.upper()}", *map(str.capitalize, self.names)])


def bit_of(letter: str) -> int:
    return 1 << ord(letter) - ord("a")
