"""The functions that a pragma or `call_dps_packed` can name."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from gemmini_compiler._errors import CompileError, identifier, positive

FENCE = "gemmini_fence"


@dataclass(frozen=True)
class Extern:
    """An external function. With neither `function` nor `sources`, the user must link it."""

    function: Callable[..., object] | None = None
    sources: tuple[str, ...] = ()
    """The text of C files, one of which defines it."""
    fences: bool = False
    cycles: int | None = None


_registered: dict[str, Extern] = {}


def register_extern(
    name: str,
    function: Callable[..., object] | None = None,
    *,
    c: str | None = None,
    fences: bool = False,
    cycles: int | None = None,
) -> None:
    """Register an external function: in Python, as the text of a C file, or both.

    From a pragma it takes no arguments. From `call_dps_packed` a Python function takes an array for
    each input and then for each output, which it fills. The simulator prefers `function`, and an
    ELF needs `c`. `cycles` is the time of one call, in place of the estimate.

    `fences=True` promises that it fences the machine, so the compiler needs no fence of its own
    there. Registering a name again affects only the kernels that are built afterwards.
    """
    if identifier(name) == FENCE:
        raise CompileError(f"{FENCE} is built in and cannot be replaced")
    if not isinstance(c, str | None):
        raise CompileError(f"c must be the text of a C file that defines {name}, not {c!r}")
    if not callable(function) and (function is not None or c is None):
        raise CompileError(f"{name} must be a function, not {function!r}")
    cycles = None if cycles is None else positive(cycles, "cycles")
    _registered[name] = Extern(function, () if c is None else (c,), fences, cycles)


@contextmanager
def defaults(externs: Mapping[str, Extern]) -> Iterator[None]:
    """Within the block, use `externs` for the names that are not registered."""
    added = {name: each for name, each in externs.items() if name not in _registered}
    _registered.update(added)
    try:
        yield
    finally:
        for name, each in added.items():
            if _registered[name] is each:
                del _registered[name]


def find_extern(name: str) -> Extern:
    if name not in _registered:
        raise CompileError(
            f"no function is called {name!r}: name {FENCE}, or one given to register_extern"
        )
    return _registered[name]


def is_fence(name: str) -> bool:
    return name == FENCE or find_extern(name).fences
