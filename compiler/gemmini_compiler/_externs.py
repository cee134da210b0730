"""The functions that a pragma can name."""

from collections.abc import Callable
from dataclasses import dataclass

from gemmini_compiler._errors import CompileError, identifier

FENCE = "gemmini_fence"


@dataclass(frozen=True)
class Extern:
    function: Callable[[], object]
    fences: bool


_registered: dict[str, Extern] = {}


def register_extern(name: str, function: Callable[[], object], *, fences: bool = False) -> None:
    """Let pragmas call `function`, which takes no arguments, by `name`.

    `fences=True` promises that it fences the machine, so the compiler needs no fence of its own
    there. Registering a name again affects only the kernels that are built afterwards.
    """
    if identifier(name) == FENCE:
        raise CompileError(f"{FENCE} is built in and cannot be replaced")
    if not callable(function):
        raise CompileError(f"{name} must be a function, not {function!r}")
    _registered[name] = Extern(function, fences)


def find_extern(name: str) -> Extern:
    if name not in _registered:
        raise CompileError(
            f"no function is called {name!r}: name {FENCE}, or one given to register_extern"
        )
    return _registered[name]


def is_fence(name: str) -> bool:
    return name == FENCE or find_extern(name).fences
