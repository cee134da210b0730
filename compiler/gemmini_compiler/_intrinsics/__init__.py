"""The computations that `tensorize` can put in place of loops, by name."""

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.intrinsic import Intrinsic, Meaning
from gemmini_compiler._intrinsics.product import PRODUCTS

INTRINSICS: dict[str, Intrinsic] = {**PRODUCTS}


def lookup(name: str) -> Intrinsic:
    if name not in INTRINSICS:
        raise CompileError(f"no intrinsic is called {name!r}; there is {', '.join(INTRINSICS)}")
    return INTRINSICS[name]


def meaning(name: str) -> Meaning:
    """What an `Invoke` of this name does to its tiles."""
    return lookup(name).meaning
