"""Where a command or a host access came from."""

import sys
from functools import lru_cache
from pathlib import Path

from gemmini_sim._frozen import Frozen

_LIBRARIES = ("gemmini_sim", "numpy")


class Site(Frozen):
    """What a finding says about the origin of one of its accesses."""

    where: str
    """The end of the description of an access: "in loop yo (matmul.py:23)"."""
    fence_after: str | None = None
    """How to put a fence after it: 's[C].pragma(yo, "epilogue", "gemmini_fence")'."""


class TileSite(Site, kw_only=True):
    """A move or a product of a schedule, with what a profile says of it."""

    tile: str
    tensor: str = ""
    """For a move, its buffer in DRAM."""
    reloaded_by: str = ""
    """The outermost loop whose iterations load the same part of the tensor again."""
    has_spare: bool = False
    """Whether the next tile, if there is one, has rows of its own."""


@lru_cache(maxsize=4096)
def _site_at(file: str, line: int, fence_after: str | None) -> Site:
    return Site(f"at {Path(file).name}:{line}", fence_after)


def caller_site(fence_after: str | None = None) -> Site:
    """The innermost frame that is neither this package's nor numpy's."""
    frame = sys._getframe(1)  # noqa: SLF001
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return _site_at(frame.f_code.co_filename, frame.f_lineno, fence_after)
