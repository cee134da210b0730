"""Where a command or a host access came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Site:
    """What a finding says about the origin of one of its accesses."""

    where: str
    """It completes the description of an access: "in loop yo (matmul.py:23)"."""
    fence_after: str | None = None
    """How to put a fence after it: 's[C].pragma(yo, "epilogue", "gemmini_fence")'."""
