"""Hashes of all that an entry point's machine code depends on.

That is the entry point's file, and every module that it imports from the same package, however
indirectly. So an edit to a callee in another file is never missed. Reading them all takes longer
than a short program runs, so their hash is kept in the cache beside each file's size and times.
"""

import marshal
import os
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from gemmini_sim._cache import read_sealed, write_sealed
from gemmini_sim._files import cache_directory

_IMPORT = r"(?m)^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))"
_SETTLED_NS = 2 * 10**9
"""A file that is younger may change again with no change in its times, which can be this coarse."""
_MOST_STAMP_BYTES = 4 << 20

Stamp = tuple[int, int, int, int]


def file_of(module: str) -> str:
    """The source of a module that is not a package, without importing it."""
    package, *inner = module.split(".")
    return os.sep.join([sys.modules[package].__path__[0], *inner]) + ".py"  # noqa: PTH118


@cache
def _stamp(file: str) -> Stamp | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


@cache
def _read(path: Path) -> bytes:
    # Stamped first, so that an edit made after the read always shows.
    _stamp(str(path))
    return path.read_bytes()


@cache
def _imports(path: Path) -> list[str]:
    """Every name in a file's imports that may be a module."""
    names = []
    for module, members, plain in re.findall(_IMPORT, _read(path).decode()):
        names += [module or plain, *(f"{module}.{name}" for name in re.findall(r"\w+", members))]
    return names


@cache
def _source_of(module: str, packages: tuple[str, ...]) -> Path | None:
    package, *inner = module.split(".")
    if package not in packages or not inner:
        return None
    stem = Path(sys.modules[package].__path__[0], *inner)
    return next((p for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.is_file()), None)


def _sources(file: Path) -> list[Path]:
    folders = (each for each in file.parents if (each / "__init__.py").is_file())
    packages = ("gemmini_sim", *(each.name for each in folders if each.name in sys.modules))
    paths = [file]
    for path in paths:
        found = dict.fromkeys(_source_of(name, packages) for name in _imports(path))
        paths += [other for other in found if other is not None and other not in paths]
    return paths


def _compilers() -> list[Path]:
    from importlib.util import find_spec

    specs = filter(None, map(find_spec, ("numba", "llvmlite")))
    return [Path(str(spec.origin)).with_name("_version.py") for spec in specs]


def _hash(setting: str, paths: Iterable[Path]) -> str:
    import hashlib

    digest = hashlib.sha256(setting.encode())
    for path in paths:
        digest.update(_read(path))
    return digest.hexdigest()[:24]


def remembered(question: object, work: Callable[[], tuple[list[Path], str]]) -> str:
    """The answer of `work`, which is not run again until one of the files that it lists changes."""
    heading = repr((question, __file__, sys.version_info[:2])).encode() + b"\n"
    path = f"{cache_directory()}/stamps/{zlib.crc32(heading):08x}"
    if (stored := read_sealed(path)) is not None and stored.startswith(heading):
        answer, stamps = marshal.loads(stored[len(heading) :])
        if all(_stamp(name) == stamp for name, stamp in stamps):
            return str(answer)
    files, answer = work()
    stamps = [(str(each), _stamp(str(each))) for each in files]
    if all(stamp and time.time_ns() - stamp[0] > _SETTLED_NS for _, stamp in stamps):
        write_sealed(Path(path), heading + marshal.dumps((answer, stamps)), _MOST_STAMP_BYTES)
    return str(answer)


@cache
def keys_of(file: str, processor: str) -> list[str]:
    """Two hashes for a file's entry points: of what they mean, and of what compiles them here."""
    checks = os.environ.get("NUMBA_BOUNDSCHECK", "0")

    def work() -> tuple[list[Path], str]:
        sources, compilers = _sources(Path(file)), _compilers()
        toolchain = f"{sys.version_info[:2]} {processor}"
        return sources + compilers, f"{_hash(checks, sources)} {_hash(toolchain, compilers)}"

    return remembered((file, checks, processor, sys.prefix), work).split()


def hash_of_folder(folder: str) -> str:
    """A hash of every Python file under a folder."""

    def work() -> tuple[list[Path], str]:
        files = sorted(Path(folder).rglob("*.py"))
        # A folder's times change when it gains a file.
        return [*files, *{file.parent for file in files}], _hash("", files)

    return remembered(folder, work)
