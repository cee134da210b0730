"""The cache of entry points' machine code.

A file's name is a hash of all that its code depends on: the entry point's module and every module
that it imports from the same package, the processor, and the compilers. So an edit to a callee in
another file is never missed, and a damaged or unwritable cache costs only a compilation.
"""

import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from gemmini_sim._errors import GemminiError
from gemmini_sim._files import cache_directory, write_atomically
from gemmini_sim._native import host

_SYMBOL = "entry"
_DIGEST_BYTES = 32
_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_engines: list[Any] = []


@cache
def _read(path: Path) -> tuple[bytes, tuple[str, ...]]:
    """A source file, and every name in its imports that may be a module."""
    source = path.read_bytes()
    names = []
    for module, members, plain in _IMPORT.findall(source.decode()):
        names += [module or plain, *(f"{module}.{name}" for name in re.findall(r"\w+", members))]
    return source, tuple(names)


@cache
def _source_of(module: str, packages: tuple[str, ...]) -> Path | None:
    package, *inner = module.split(".")
    if package not in packages or not inner:
        return None
    stem = Path(sys.modules[package].__path__[0], *inner)
    return next((p for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.is_file()), None)


def _key(function: Callable[..., Any]) -> str:
    numba: Any = importlib.util.find_spec("numba")
    toolchain = (
        function.__qualname__,
        sys.version_info[:2],
        llvmlite.__version__,
        llvm.get_process_triple(),
        host.processor(),
        os.environ.get("NUMBA_BOUNDSCHECK", "0"),
    )
    digest = hashlib.sha256(repr(toolchain).encode())
    digest.update(Path(numba.origin).with_name("_version.py").read_bytes())
    packages = ("gemmini_sim", function.__module__.partition(".")[0])
    paths = [Path(function.__code__.co_filename)]
    for path in paths:
        source, imports = _read(path)
        digest.update(source)
        found = dict.fromkeys(_source_of(name, packages) for name in imports)
        paths += [other for other in found if other is not None and other not in paths]
    return digest.hexdigest()[:32]


def optimized_module(function: Callable[..., Any]) -> Any:
    """The LLVM module that an entry point's machine code is generated from."""
    from numba.core import config

    if getattr(config, "DISABLE_JIT", False):
        raise GemminiError(
            "NUMBA_DISABLE_JIT is set, and the simulator has not been compiled for this computer; "
            "run once without it, after which it may be set"
        )
    from gemmini_sim._native.translate import translate

    module = translate(function, _SYMBOL)
    host.optimize(module, host.target_machine())
    for needed in module.functions:
        if needed.is_declaration and needed.name.startswith(("numba_", "NRT_", "Py", "_ZN")):
            raise TypeError(f"{function.__qualname__} needs numba's run time for {needed.name}")
    return module


def _cached_code(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        code = stored[_DIGEST_BYTES:]
        if hashlib.sha256(code).digest() == stored[:_DIGEST_BYTES]:
            return code
    return None


def load(function: Callable[..., Any], announce: Callable[[str], None]) -> int:
    """The address of `function`'s machine code. `announce` is called before any compilation."""
    path = cache_directory() / "native" / f"{function.__name__}-{_key(function)}"
    code = _cached_code(path)
    if code is None:
        announce(function.__name__)
        # A listener may have waited for another process to compile it.
        code = _cached_code(path)
    if code is None:
        code = host.target_machine().emit_object(optimized_module(function))
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as stream:
                stream.write(hashlib.sha256(code).digest() + code)
    _engines.append(host.load_object(code))
    return int(_engines[-1].get_function_address(_SYMBOL))
