"""Machine code that is already linked, and so loads without LLVM. Only x86-64 Linux has it.

An image is a line of text, and then the code and its constants. The line is `image`, the offset at
which to enter, and `offset:symbol:addend` for each address to fill in. A symbol is a function of
the C library, or empty for the image itself.
"""

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

IS_SUPPORTED = sys.platform == "linux" and os.uname().machine == "x86_64" and sys.maxsize > 2**32

SYMBOL = "entry"
"""The name of an entry point in its object file."""

Pointer = tuple[int, str, int]
Loaded = tuple[int, object]
"""The address of some code, and an object that must live for as long as it is used."""
_MAGIC = b"image "
_LIBC = "libc.so.6"
"""musl answers to glibc's names too."""


def pack(code: bytes, start: int, pointers: Sequence[Pointer]) -> bytes:
    words = [str(start), *(":".join(map(str, pointer)) for pointer in pointers)]
    return _MAGIC + " ".join(words).encode() + b"\n" + code


def is_image(data: bytes) -> bool:
    return data.startswith(_MAGIC)


@cache
def _library(name: str) -> Any:
    return ctypes.CDLL(name, use_errno=True)


@cache
def address_in_c(symbol: str) -> int:
    """Where a function of libc or libm is. It raises `OSError` if there is none."""
    for name in (_LIBC, "libm.so.6"):
        if (function := getattr(_library(name), symbol, None)) is not None:
            return ctypes.c_size_t.from_buffer(function).value
    raise OSError(f"the C library has no {symbol}")


def map_code(code: bytes | memoryview, pointers: Sequence[Pointer] = ()) -> Loaded:
    """An executable, read-only copy of `code`."""
    memory = mmap.mmap(-1, len(code), access=mmap.ACCESS_COPY)
    memory[:] = code
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for offset, symbol, addend in pointers:
        struct.pack_into("<Q", memory, offset, (address_in_c(symbol) if symbol else base) + addend)
    pages = ctypes.c_void_p(base), ctypes.c_size_t(len(code))
    if _library(_LIBC).mprotect(*pages, mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "this system lets no program make machine code")
    return base, memory


def load_image(data: bytes) -> Loaded:
    end = data.index(b"\n")
    start, *words = data[len(_MAGIC) : end].decode().split()
    parts = (word.split(":") for word in words)
    pointers = [(int(offset), symbol, int(addend)) for offset, symbol, addend in parts]
    base, memory = map_code(memoryview(data)[end + 1 :], pointers)
    return base + int(start), memory
