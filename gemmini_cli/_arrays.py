"""Read and write users' .npy files."""

import io
import math
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gemmini_sim import GemminiError
from gemmini_sim._files import open_output, read_bytes

_MOST_BYTES = 8 << 30


def read_array(path: Path, dtype: str | None = None) -> NDArray[Any]:
    """The array in a file or a pipe. Its header is never trusted to size an allocation."""
    data = read_bytes(path, _MOST_BYTES, npy.MAGIC_PREFIX)
    if not data.startswith(npy.MAGIC_PREFIX):
        kind = "an .npz archive, " if data.startswith(b"PK") else ""
        raise GemminiError(f"{path} is {kind}not a .npy file; write one with numpy.save")
    stream = io.BytesIO(data)
    try:
        is_old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, is_fortran, found = read_header(stream)
        if min(shape, default=0) < 0:
            raise ValueError(shape)
    except (ValueError, SyntaxError, TypeError, TokenError, RecursionError):
        raise GemminiError(f"{path} has a damaged or truncated header") from None
    if found.name != dtype if dtype else found.kind not in "biuf":
        raise GemminiError(f"{path} holds {found}; it must hold {dtype or 'numbers'}")
    count, present = math.prod(shape), len(data) - stream.tell()
    if not count:
        raise GemminiError(f"{path} is empty: its shape is {shape}")
    if present < count * found.itemsize:
        raise GemminiError(
            f"{path} is truncated: its shape {shape} needs {count * found.itemsize:,} bytes, "
            f"and it has {present:,}"
        )
    array = np.frombuffer(data, found, count, stream.tell())
    return array.reshape(shape, order="F" if is_fortran else "C")


def write_array(path: Path, array: NDArray[Any]) -> None:
    """Write exactly `path`, whole or not at all."""
    with open_output(path) as stream:
        # numpy.save asks for the file's position, which a pipe does not have.
        npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(array))
        stream.write(array.tobytes("A"))
