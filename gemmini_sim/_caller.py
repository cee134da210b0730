"""The line of the user's Python that called into the package."""

import sys
from functools import lru_cache
from pathlib import Path

from gemmini_sim._site import Site

_LIBRARIES = ("gemmini_sim", "numpy")


@lru_cache(maxsize=4096)
def _site_at(file: str, line: int, fence_after: str | None) -> Site:
    return Site(f"at {Path(file).name}:{line}", fence_after)


def caller_site(fence_after: str | None = None) -> Site:
    """The innermost frame that is neither this package's nor numpy's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return _site_at(frame.f_code.co_filename, frame.f_lineno, fence_after)
