"""The decorators that mark compiled code. Nothing is translated until an entry point is used."""

from __future__ import annotations

import ctypes
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import Any, Generic, ParamSpec, TypeVar, cast

from gemmini_sim._native.layouts import CRASHED
from gemmini_sim._native.loader import load
from gemmini_sim._native.sources import file_of

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_PADDING = (0,) * 6
"""An entry point takes up to this many words, and ignores those beyond its own."""
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(_PADDING))
_loading = RLock()
_listeners: list[Callable[[str], None]] = []


@contextmanager
def on_compile(listener: Callable[[str], None]) -> Iterator[None]:
    """Within the block, tell `listener` the name of each entry point that misses the cache."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _announce(name: str) -> None:
    for listener in _listeners:
        listener(name)


class _Compiled:
    """A function that gets its numba type the first time that numba meets it."""

    def __init__(self, function: Callable[..., Any], *attributes: str) -> None:
        self.function = self.__wrapped__ = function
        self.attributes = attributes

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        from gemmini_sim._native.translate import compiled_type

        return compiled_type(self.function, self.attributes)


class _Intrinsic:
    def __init__(self, declaration: Callable[..., Any], make_typer: Callable[[], Any]) -> None:
        self.__wrapped__, self._make_typer = declaration, make_typer

    def __call__(self, *_arguments: Any) -> Any:
        raise TypeError(f"only compiled code can call {self.__wrapped__.__name__}")

    @cached_property
    def _numba_type_(self) -> Any:
        from gemmini_sim._native.translate import intrinsic_type

        return intrinsic_type(self._make_typer())


def compiled(function: F) -> F:
    """Let compiled code call `function`. Called from Python, it runs as plain Python."""
    return cast(F, _Compiled(function))


def inlined(function: F) -> F:
    """Like `compiled`, but copied into each caller, and so specialised to constant arguments."""
    return cast(F, _Compiled(function, "alwaysinline"))


def outlined(function: F) -> F:
    """Like `compiled`, but never inlined, so that it takes no registers from a busier caller."""
    return cast(F, _Compiled(function, "noinline"))


def deferred_intrinsic(declaration: F, make_typer: Callable[[], Callable[..., Any]]) -> F:
    """`intrinsic`, with a typer that is made only if something is compiled."""
    return cast(F, _Intrinsic(declaration, make_typer))


def intrinsic(typer: Callable[..., Any]) -> Callable[[F], F]:
    """Give a declaration its body in LLVM IR. `typer` is what `numba.extending.intrinsic` takes."""
    return lambda declaration: deferred_intrinsic(declaration, lambda: typer)


class Entry(Generic[P, T]):
    """A function that Python calls, or that compiled code calls through a `Link`.

    It takes up to six records and integers, and returns an integer, a bool or nothing.
    """

    def __init__(self, file: str, name: str, find: Callable[[], Callable[P, T]]) -> None:
        self.file, self.name, self._find = file, name, find

    @property
    def function(self) -> Callable[P, T]:
        return self._find()

    @cached_property
    def address(self) -> int:
        """The address of its machine code, which the first use loads or compiles."""
        with _loading:
            return load(self.file, self.name, self._find, _announce)

    @cached_property
    def _native(self) -> Callable[..., int]:
        return _SIGNATURE(self.address)

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> T:
        words = [
            ctypes.addressof(each) if isinstance(each, ctypes.Structure) else int(cast(int, each))
            for each in arguments
        ]
        result = self._native(*words, *_PADDING[len(words) :], **keywords)
        if result == CRASHED:
            raise IndexError(f"an access out of bounds in {self.name}")
        return cast(T, result)


def entry(function: Callable[P, T]) -> Entry[P, T]:
    """Make `function` an entry point. Each one is compiled and cached with all that it calls."""
    return Entry(function.__code__.co_filename, function.__name__, lambda: function)


def entries_in(module: str, *names: str) -> list[Entry[..., Any]]:
    """A module's entry points, which import it only if they have to be compiled.

    The caller also imports them under `TYPE_CHECKING`, for mypy.
    """

    def named(name: str) -> Entry[..., Any]:
        return Entry(file_of(module), name, lambda: getattr(import_module(module), name).function)

    return [named(name) for name in names]
