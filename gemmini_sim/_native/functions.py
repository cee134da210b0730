"""The decorators that mark compiled code. Nothing is translated until an entry point is used."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, cast

from gemmini_sim._native.records import CRASHED

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_loading = threading.RLock()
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


class _Deferred:
    """A function that gets its numba type the first time that numba meets it."""

    def __init__(self, function: Callable[..., Any], is_intrinsic: bool, *attributes: str) -> None:
        update_wrapper(self, function)
        self.function = function
        self.is_intrinsic = is_intrinsic
        self.attributes = attributes

    def __call__(self, *arguments: Any) -> Any:
        if self.is_intrinsic:
            raise TypeError(f"only compiled code can call {self.function.__name__}")
        return self.function(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        from gemmini_sim._native import translate

        if self.is_intrinsic:
            return translate.intrinsic_type(self.function)
        return translate.compiled_type(self.function, self.attributes)


def compiled(function: F) -> F:
    """Let compiled code call `function`. Called from Python, it runs as plain Python."""
    return cast(F, _Deferred(function, is_intrinsic=False))


def inlined(function: F) -> F:
    """Like `compiled`, but copied into each caller, and so specialised to constant arguments."""
    return cast(F, _Deferred(function, False, "alwaysinline"))


def outlined(function: F) -> F:
    """Like `compiled`, but never inlined, so that it takes no registers from a busier caller."""
    return cast(F, _Deferred(function, False, "noinline"))


def intrinsic(typer: Callable[..., Any]) -> Callable[[F], F]:
    """Give a declaration its body in LLVM IR. `typer` is what `numba.extending.intrinsic` takes."""

    def define(_declaration: F) -> F:
        return cast(F, _Deferred(typer, is_intrinsic=True))

    return define


class Entry(Generic[P, T]):
    """A function that Python calls, or that compiled code calls through a `Link`.

    It takes records and integers, and returns an integer, a bool or nothing.
    """

    def __init__(self, function: Callable[P, T]) -> None:
        self.function = function
        self.__doc__ = function.__doc__

    @cached_property
    def address(self) -> int:
        """The address of its machine code, which the first use loads from the cache or compiles."""
        from gemmini_sim._native.loader import load

        with _loading:
            return load(self.function, _announce)

    @cached_property
    def _native(self) -> Callable[..., int]:
        arguments = [ctypes.c_int64] * self.function.__code__.co_argcount
        return ctypes.CFUNCTYPE(ctypes.c_int64, *arguments)(self.address)

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> T:
        words = [
            ctypes.addressof(each) if isinstance(each, ctypes.Structure) else int(cast(int, each))
            for each in arguments
        ]
        result = self._native(*words, **keywords)
        if result == CRASHED:
            raise IndexError(f"an access out of bounds in {self.function.__qualname__}")
        return cast(T, result)


def entry(function: Callable[P, T]) -> Entry[P, T]:
    """Make `function` an entry point. Each one is compiled and cached with all that it calls."""
    return Entry(function)
