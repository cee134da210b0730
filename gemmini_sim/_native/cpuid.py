"""What an x86-64 processor can run, asked of it without LLVM."""

import ctypes
import os
from functools import cache

from gemmini_sim._native import image

LEVELS = BASELINE, AVX2 = "x86-64", "x86-64-v3"
"""The processors that a wheel has code for, as LLVM names them."""

_CPUID = bytes.fromhex(
    "53 4989d0"  # push rbx; mov r8, rdx
    "89f8 89f1 0fa2"  # mov eax, edi; mov ecx, esi; cpuid
    "418900 41895804 41894808 4189500c"  # store eax, ebx, ecx and edx at r8
    "5b c3"  # pop rbx; ret
)
_XGETBV = bytes.fromhex("31c9 0f01d0 c3")  # xor ecx, ecx; xgetbv; ret
_EXTENDED = 0x8000_0001
_OSXSAVE = 27
_V3_BITS = {
    # SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE, AVX and F16C
    "1.ecx": (0, 9, 12, 13, 19, 20, 22, 23, 26, _OSXSAVE, 28, 29),
    "7.ebx": (3, 5, 8),  # BMI1, AVX2 and BMI2
    "extended.ecx": (0, 5),  # LAHF and LZCNT
    "xcr0": (1, 2),  # The system saves the XMM and YMM registers.
}


@cache
def _registers() -> dict[str, int]:
    """The processor's model and features. An emulator answers truly, unlike /proc/cpuinfo."""
    (base, _memory), number = image.map_code(_CPUID + _XGETBV), ctypes.c_uint32
    function = ctypes.CFUNCTYPE(None, number, number, ctypes.c_void_p)(base)

    def cpuid(name: str, leaf: int, subleaf: int = 0) -> dict[str, int]:
        function(leaf, subleaf, words := (number * 4)())
        return {f"{name}.e{letter}x": word for letter, word in zip("abcd", words, strict=True)}

    found = cpuid("0", 0) | cpuid("1", 1) | cpuid("extended", _EXTENDED)
    del found["1.ebx"]  # It holds the number of the core that asked.
    if found["0.eax"] >= 7:
        found |= cpuid("7", 7) | cpuid("7.1", 7, 1)
    if found["1.ecx"] >> _OSXSAVE & 1:
        found["xcr0"] = ctypes.CFUNCTYPE(number)(base + len(_CPUID))()
    return found


def level_of(registers: dict[str, int]) -> str:
    bits = (registers.get(name, 0) >> bit & 1 for name, each in _V3_BITS.items() for bit in each)
    return AVX2 if all(bits) else BASELINE


def _override() -> tuple[str | None, str | None]:
    return os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")


@cache
def best_level() -> str | None:
    """The best of `LEVELS` that runs here. None if none does, or if the user chose a processor."""
    name, features = _override()
    if not image.IS_SUPPORTED or features is not None:
        return None
    return level_of(_registers()) if not name else name if name in LEVELS else None


def description() -> str:
    """Equal for two x86-64 Linux processes only if the same machine code suits both."""
    return repr((_override(), best_level() == AVX2 or _registers()))
