"""Finds an entry point's machine code: in the wheel, in the cache, or by compiling it.

A file's name holds a hash of all that its code depends on, so stale code is never found.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from gemmini_sim._cache import read_sealed, write_sealed
from gemmini_sim._files import cache_directory
from gemmini_sim._native import cpuid, image
from gemmini_sim._native.sources import keys_of

PREBUILT = __file__.removesuffix("loader.py") + "prebuilt"
"""The wheel's images, in a folder for each of `cpuid.LEVELS`."""
_MOST_BYTES = 128 << 20
_loaded: dict[tuple[str, str], image.Loaded] = {}


@cache
def processor_identity() -> str:
    """Equal for two processes only if the same machine code suits both."""
    if image.IS_SUPPORTED:
        return cpuid.description()
    from llvmlite.binding import get_process_triple

    from gemmini_sim._native.host import processor

    return repr((get_process_triple(), processor()))


def prebuilt_name(file: str, name: str) -> str:
    """The name of an entry point's image in a wheel. Any Python and any numba may load it."""
    return f"{name}-{keys_of(file, processor_identity())[0]}"


def _code(
    file: str, name: str, find: Callable[[], Callable[..., Any]], announce: Callable[[str], None]
) -> bytes:
    level = cpuid.best_level()
    if level and (code := read_sealed(f"{PREBUILT}/{level}/{prebuilt_name(file, name)}")):
        return code
    meaning, means = keys_of(file, processor_identity())
    path = f"{cache_directory()}/native/{name}-{meaning}-{means}"
    if code := read_sealed(path):
        return code
    announce(name)
    # A listener may have waited for another process to compile it.
    if code := read_sealed(path):
        return code
    from gemmini_sim._native.generate import machine_code

    code = machine_code(find())
    write_sealed(Path(path), code, _MOST_BYTES)
    return code


def load_code(code: bytes) -> image.Loaded:
    """Load what `generate` made."""
    if image.is_image(code):
        return image.load_image(code)
    from gemmini_sim._native.host import load_object

    engine = load_object(code)
    return engine.get_function_address(image.SYMBOL), engine


def load(
    file: str, name: str, find: Callable[[], Callable[..., Any]], announce: Callable[[str], None]
) -> int:
    """The address of an entry point's code. To compile it, it calls `announce` and then `find`."""
    if (file, name) not in _loaded:
        _loaded[file, name] = load_code(_code(file, name, find, announce))
    return _loaded[file, name][0]
