"""One file that holds a compiled module. docs/formats.md defines it."""

import io
import json
import zipfile
import zlib
from os import PathLike
from typing import Any

from gemmini_compiler._codegen import linkage
from gemmini_compiler._codegen.host_llvm import host_llvm
from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import Extern, defaults, find_extern
from gemmini_compiler._ir.effects import Effects, module_effects
from gemmini_compiler._ir.parser import MAX_BYTES, parse_module, stored_text
from gemmini_compiler._ir.statements import Module
from gemmini_compiler._runtime.kernel import Executable, Kernel
from gemmini_sim import Config, GemminiError
from gemmini_sim._config import format_config, parse_toml
from gemmini_sim._files import check_archive

_VERSION = 1
_LIMITS = {
    "bundle.json": 16 << 20,
    "config.toml": 1 << 20,
    "module.txt": MAX_BYTES,
    "host.ll": 256 << 20,
}
"""The most bytes of each member, uncompressed."""
_MOST_FILE_BYTES = 1 << 30
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError


def bundle_bytes(lowered: Module, commands: Module, config: Config, optimize: bool) -> bytes:
    """A bundle holds commands, so loading it needs none of the intrinsics that made them."""
    entry, effects = module_effects(lowered)[lowered.entry.name]
    externs = {name: find_extern(name) for name in linkage.extern_calls(commands)}
    manifest = {
        "version": _VERSION,
        "enable_optimization_passes": optimize,
        "reads": [each in effects.reads for each in entry.parameters],
        "writes": [each in effects.writes for each in entry.parameters],
        "externs": {
            name: {"c": each.sources, "fences": each.fences, "cycles": each.cycles}
            for name, each in externs.items()
        },
    }
    members = json.dumps(manifest, indent=1), format_config(config)
    texts = *members, stored_text(commands), host_llvm(commands)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in zip(_LIMITS, map(str.encode, texts), strict=True):
            _check_size(name, len(data))
            # A bare ZipInfo has a fixed date, so a module always gives the same file.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return stream.getvalue()


def load_bundle(path: str | PathLike[str]) -> Kernel:
    """The kernel in a bundle. A bundle holds code: trust one as you would a program.

    A registered external function takes the place of the bundle's C. One that was defined only in
    Python must be registered before loading.
    """
    return Kernel(read_bundle(path))


def read_bundle(path: str | PathLike[str]) -> Executable:
    try:
        check_archive(path, _MOST_FILE_BYTES)
        with zipfile.ZipFile(path) as archive:
            return _load(archive)
    except OSError as error:
        raise GemminiError(f"cannot read {path}: {error.strerror or error}") from None
    except GemminiError as error:
        raise GemminiError(f"cannot load {path}: {error}") from None
    except _DAMAGE as error:
        raise GemminiError(f"{path} is not a bundle, or is damaged: {error}") from None


def _check_size(name: str, size: int) -> None:
    if size > _LIMITS[name]:
        raise CompileError(f"{name} has {size:,} bytes; a bundle's limit is {_LIMITS[name]:,}")


def _member(archive: zipfile.ZipFile, name: str) -> str:
    member = archive.getinfo(name)
    _check_size(name, member.file_size)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is neither stored nor deflated")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1).decode()


def _load(archive: zipfile.ZipFile) -> Executable:
    manifest = json.loads(_member(archive, "bundle.json"))
    if (version := manifest["version"]) != _VERSION:
        raise GemminiError(f"its version is {version!r}; this release reads version {_VERSION}")
    config = parse_toml(_member(archive, "config.toml"))
    externs = {name: _extern(each) for name, each in dict(manifest["externs"]).items()}
    with defaults({name: each for name, each in externs.items() if each.sources}):
        module = parse_module(_member(archive, "module.txt"))
        optimize = bool(manifest["enable_optimization_passes"])
        kernel = Executable(module, module, config, optimize, _member(archive, "host.ll"))
    # The commands alone do not show which buffers are read and which are written.
    flags = (zip(module.entry.parameters, manifest[k], strict=True) for k in ("reads", "writes"))
    kernel.effects = Effects(*({b: None for b, flag in each if flag} for each in flags))
    return kernel


def _extern(fields: Any) -> Extern:
    sources, cycles = tuple(fields["c"]), fields["cycles"]
    if not all(isinstance(each, str) for each in sources):
        raise TypeError("an external function's C is not text")
    if cycles is not None and not (type(cycles) is int and 0 < cycles < 1 << 48):
        raise ValueError(f"an external function takes {cycles!r} cycles")
    return Extern(None, sources, bool(fields["fences"]), cycles)
