"""The recording format: docs/formats.md describes it."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from gemmini_sim._config import Config, format_config, parse_toml
from gemmini_sim._errors import GemminiError
from gemmini_sim._files import check_archive, open_output
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.rules import MAX_GAP
from gemmini_sim._region import Region

VERSION = 2
MAX_BYTES = 1 << 30
"""The most that a recording's arrays may hold together, and the most that its host may read."""
MAX_RUNS = 1 << 22
"""The most runs of each kind. A run compresses to almost nothing, but takes 300 bytes in memory."""
_MOST_CONFIG_BYTES = 1 << 20
_BEST_DEFLATE_RATIO = 1032
_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
_NO_DATA = np.zeros(0, np.uint8)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError)


class Run(NamedTuple):
    """Consecutive bytes of DRAM, at a place in the stream. A host load has no data."""

    at: int
    region: Region
    data: NDArray[np.uint8] = _NO_DATA


def runs_in(at: int, region: Region, data: NDArray[np.uint8] = _NO_DATA) -> Iterator[Run]:
    """A run for each row of a region."""
    size = region.row_bytes
    for row, address in enumerate(region.row_addresses):
        yield Run(at, Region.run(address, size), data[row * size : (row + 1) * size])


@dataclass(frozen=True)
class Recording:
    commands: NDArray[np.int64]
    """Five columns, as `Command`."""
    stores: list[Run]
    loads: list[Run]
    expected: list[Run]
    accepted: NDArray[np.int64] | None
    config: Config
    """Version 1 holds none, and stands for the default one."""


class _Archive:
    """The arrays of an .npz. Each one's size is checked before it is allocated."""

    def __init__(self, archive: zipfile.ZipFile, file_bytes: int) -> None:
        self._archive = archive
        self._members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        claimed = sum(member.file_size for member in self._members.values())
        if claimed > MAX_BYTES:
            raise GemminiError(f"its arrays take {claimed:,} bytes; the limit is {MAX_BYTES:,}")
        if claimed > file_bytes * _BEST_DEFLATE_RATIO:
            raise GemminiError(
                f"it claims {claimed:,} bytes, more than its {file_bytes:,} can hold"
            )

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def _parse(self, key: str, stream: IO[bytes]) -> NDArray[Any]:
        read_header = _HEADER_READERS.get(npy.read_magic(stream))
        if read_header is None:
            raise GemminiError(f"{key} is in an unknown version of the .npy format")
        try:
            shape, is_fortran, dtype = read_header(stream)
        except (SyntaxError, TypeError) as error:
            raise GemminiError(f"{key} has a damaged header: {error}") from None
        if dtype.hasobject:
            raise GemminiError(f"{key} holds pickled objects, which are never loaded")
        size, room = math.prod(shape) * dtype.itemsize, self._members[key].file_size - stream.tell()
        if size != room:
            raise GemminiError(f"{key} claims the shape {shape}, but has {room:,} bytes")
        if key.endswith(("_at", "_addr", "_len")) and math.prod(shape) > MAX_RUNS:
            raise GemminiError(f"{key} has {math.prod(shape):,} runs; the limit is {MAX_RUNS:,}")
        if size and dtype.kind not in "iu":
            raise GemminiError(f"{key} holds {dtype}; it must hold integers")
        array = np.frombuffer(stream.read(size), dtype) if size else np.zeros(0, np.uint8)
        return array.reshape(shape, order="F" if is_fortran else "C")

    def array(self, key: str, *shape: int | None, bounds: range | None = None) -> NDArray[Any]:
        """An array of integers. None in `shape` is any size."""
        if key not in self:
            raise GemminiError(f"it has no array called {key}")
        if self._members[key].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise GemminiError(f"{key} is compressed in a way that numpy does not write")
        with self._archive.open(self._members[key]) as stream:
            array = self._parse(key, stream)
        sizes = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(want not in (None, got) for want, got in sizes):
            wanted = str(shape).replace("None", "N")
            raise GemminiError(f"{key} has the shape {array.shape}; it must be {wanted}")
        if bounds is not None:
            _check_bounds(key, array, bounds)
        return array


def _check_bounds(name: str, array: NDArray[Any], bounds: range) -> None:
    for value in (int(array.min()), int(array.max())) if array.size else ():
        if value not in bounds:
            raise GemminiError(f"{name} holds {value}; it must be {bounds[0]} to {bounds[-1]}")


def _read_runs(archive: _Archive, kind: str, places: int) -> list[Run]:
    if not any(f"{kind}_{part}" in archive for part in ("at", "addr", "len", "data")):
        return []
    at = archive.array(f"{kind}_at", None).tolist()
    addresses = archive.array(f"{kind}_addr", len(at), bounds=range(2**64)).tolist()
    lengths = archive.array(f"{kind}_len", len(at), bounds=range(MAX_BYTES + 1)).tolist()
    if sum(lengths) > MAX_BYTES:
        raise GemminiError(f"{kind}_len adds up to {sum(lengths):,}; the limit is {MAX_BYTES:,}")
    data = _NO_DATA if kind == "read" else archive.array(f"{kind}_data", None)
    if kind != "read" and (data.itemsize != 1 or len(data) != sum(lengths)):
        raise GemminiError(
            f"{kind}_data holds {len(data):,} of {data.dtype}; "
            f"{kind}_len calls for {sum(lengths):,} of uint8"
        )
    runs, start, data = [], 0, data.view(np.uint8)
    for place, address, length in zip(at, addresses, lengths, strict=True):
        if not 0 <= place < places:
            raise GemminiError(f"{kind}_at holds {place}, which is outside the commands")
        if address + length > 2**64:
            raise GemminiError(f"the {kind} run at {address:#x} passes the end of DRAM")
        if length:
            runs.append(Run(place, Region.run(address, length), data[start : start + length]))
        start += length
    return runs


def _read_config(archive: _Archive) -> Config:
    text = archive.array("config", None)
    if text.itemsize != 1 or len(text) > _MOST_CONFIG_BYTES:
        raise GemminiError(f"config holds {len(text):,} of {text.dtype}; it must be TOML as uint8")
    try:
        return parse_toml(text.tobytes().decode(errors="replace"))
    except GemminiError as error:
        raise GemminiError(f"config: {error}") from None


def _read(archive: _Archive) -> Recording:
    if not 1 <= (version := int(archive.array("version"))) <= VERSION:
        raise GemminiError(f"its format is version {version}; this release reads 1 to {VERSION}")
    config = Config() if version == 1 else _read_config(archive)
    words = archive.array("commands", None, 3)
    count = len(words)
    if count and words.itemsize != 8:
        raise GemminiError(f"commands holds {words.dtype}; it must hold uint64")
    _check_bounds("the first column of commands", words[:, 0], range(Funct.FENCE + 1))
    commands = np.zeros((count, 5), np.int64)
    commands[:, :3] = words
    commands[:, 3] = archive.array("gap", count, bounds=range(MAX_GAP + 1))
    expected = _read_runs(archive, "expect", count)
    for run in expected:
        if commands[run.at, 0] != Funct.FENCE:
            raise GemminiError(f"expect_at holds {run.at}, but that command is not a fence")
    accepted = archive.array("accepted", count).astype(np.int64) if "accepted" in archive else None
    stores, loads = (_read_runs(archive, kind, count + 1) for kind in ("host", "read"))
    return Recording(commands, stores, loads, expected, accepted, config)


def read_recording(path: str | PathLike[str]) -> Recording:
    """Load and check a recording."""
    try:
        size = check_archive(path, 2 * MAX_BYTES)
        with zipfile.ZipFile(path) as archive:
            return _read(_Archive(archive, size))
    except OSError as error:
        raise GemminiError(f"cannot read {path}: {error.strerror or error}") from None
    except GemminiError as error:
        raise GemminiError(f"{path} is not a valid recording: {error}") from None
    except _DAMAGE as error:
        reason = " ".join(str(error).split()) or "it ends early"
        raise GemminiError(f"{path} is not an .npz file, or is damaged: {reason}") from None
    except MemoryError:
        raise GemminiError(f"out of memory while reading {path}") from None


def _run_arrays(kind: str, runs: list[Run]) -> dict[str, NDArray[Any]]:
    columns: dict[str, tuple[list[int], DTypeLike]] = {
        "at": ([run.at for run in runs], np.int64),
        "addr": ([run.region.address for run in runs], np.uint64),
        "len": ([run.region.nbytes for run in runs], np.int64),
    }
    arrays = {f"{kind}_{part}": np.array(*column) for part, column in columns.items()}
    if kind != "read":
        arrays[f"{kind}_data"] = np.concatenate([_NO_DATA, *(run.data for run in runs)])
    return arrays


def write_recording(path: str | PathLike[str], recording: Recording) -> None:
    """Write exactly `path`, whole or not at all."""
    gap = recording.commands[:, 3].copy()
    gap[:1] = 0
    arrays: dict[str, Any] = {
        "version": np.int64(VERSION),
        "config": np.frombuffer(format_config(recording.config).encode(), np.uint8),
        "commands": recording.commands[:, :3].astype(np.uint64),
        "gap": gap,
        **_run_arrays("host", sorted(recording.stores, key=lambda run: run.at)),
        **_run_arrays("read", recording.loads),
        **_run_arrays("expect", recording.expected),
    }
    if recording.accepted is not None:
        arrays["accepted"] = recording.accepted
    size = max(sum(each.nbytes + 256 for each in arrays.values()), int(arrays["read_len"].sum()))
    if size > MAX_BYTES:
        raise GemminiError(f"the recording would take {size:,} bytes; the limit is {MAX_BYTES:,}")
    if (runs := max(map(len, (recording.stores, recording.loads, recording.expected)))) > MAX_RUNS:
        raise GemminiError(f"the recording would have {runs:,} runs; the limit is {MAX_RUNS:,}")
    with open_output(path) as stream:
        np.savez_compressed(stream, **arrays)
