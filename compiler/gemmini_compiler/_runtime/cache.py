"""Compiled kernels on disk, under a hash of the module, its data and all that compiles it."""

import hashlib
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from gemmini_compiler._ir.expressions import Buffer, Var
from gemmini_compiler._ir.statements import Module
from gemmini_compiler._stamps import source_stamp
from gemmini_sim import Config
from gemmini_sim._files import cache_directory
from gemmini_sim._host import processor_identity, read_sealed, write_sealed

T = TypeVar("T")

_MOST_BYTES = 256 << 20
_MOST_ENTRY_BYTES = _MOST_BYTES // 8


def config_key(config: Config) -> str:
    """For a cache's key. It ignores the clock, which changes neither code nor cycles."""
    return repr(config.replace(clock_mhz=1))


def cached_bytes(question: bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this question, with these sources and on this processor."""
    stamps = *map(source_stamp, ("gemmini_sim", "gemmini_compiler")), processor_identity()
    digest = hashlib.sha256(repr((stamps, sys.version_info[:2], np.__version__)).encode())
    digest.update(question)
    path = cache_directory() / "kernels" / digest.hexdigest()[:32]
    if stored := read_sealed(path):
        return stored
    if 0 < len(answer := make()) <= _MOST_ENTRY_BYTES:
        write_sealed(path, answer, _MOST_BYTES)
    return answer


class _Question(pickle.Pickler):
    """Writes a module with a hash in place of each array, and lists what has an identity."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.given: list[object] = []
        self.numbers: dict[int, int] = {}

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:
            # Pickle would tell equal strings apart by their identity.
            return sys.intern(value)
        if isinstance(value, set | frozenset):
            # A set's own order differs from one process to the next.
            return type(value), sorted(value, key=lambda x: (self.numbers.get(id(x), -1), repr(x)))
        if isinstance(value, Buffer | Var | np.ndarray) and id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.given)
            self.given.append(value)
        if not isinstance(value, np.ndarray):
            return None
        # A constant with no data is one zero, broadcast.
        held = value[(*(slice(None if stride else 1) for stride in value.strides), ...)]
        data = hashlib.sha256(np.ascontiguousarray(held).reshape(-1).view(np.uint8).data)
        return value.dtype.str, value.shape, held.shape, data.digest()


def cached_build(module: Module, settings: str, build: Callable[[], T]) -> T:
    """The result of `build`, which may depend only on the module and the settings.

    It refers to the module's own buffers and arrays, as a new one would. An entry is a pickle, and
    is trusted as the machine code in it is.
    """
    question = _Question(text := io.BytesIO())
    try:
        question.dump((settings, module))
    except RecursionError:
        return build()
    built: list[T] = []

    class Writer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return question.numbers.get(id(value))

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> object:
            return question.given[number]

    def make() -> bytes:
        built.append(build())
        try:
            Writer(stream := io.BytesIO()).dump(built[0])
        except RecursionError:
            return b""
        return stream.getvalue()

    answer = cached_bytes(text.getvalue(), make)
    return built[0] if built else cast(T, Reader(io.BytesIO(answer)).load())
