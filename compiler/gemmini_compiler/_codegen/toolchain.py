"""Finding a C compiler and linker for bare-metal RV64GC."""

import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from gemmini_compiler._errors import CompileError
from gemmini_sim import GemminiError

_ARCHITECTURE = ("-march=rv64gc", "-mabi=lp64d")
_FREESTANDING = ("-mcmodel=medany", "-ffreestanding", "-nostdlib", "-static")


@dataclass(frozen=True)
class Toolchain:
    """A compiler driver that takes gcc's options, and links no library."""

    name: str
    command: tuple[str, ...]
    reads_llvm: bool
    """Whether it also compiles `.ll` files."""

    def run(self, *arguments: str | PathLike[str]) -> None:
        run_compiler(self.name, [*self.command, *_FREESTANDING, *arguments])


def run_compiler(name: str, command: Sequence[str | PathLike[str]]) -> None:
    """Run a compiler. If it fails, raise an error that quotes its messages."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise GemminiError(f"cannot run {name}: {error.strerror}") from None
    if done.returncode:
        raise CompileError(f"{name} failed:\n{done.stderr.strip()}")


def toolchains() -> Iterator[Toolchain]:
    """The toolchains that are installed, the preferred one first."""
    if gcc := shutil.which("riscv64-unknown-elf-gcc"):
        yield Toolchain("gcc", (gcc, *_ARCHITECTURE), reads_llvm=False)
    # clang needs lld, as the system's linker lacks RISC-V. Apple's clang lacks RISC-V and lld.
    if (clang := shutil.which("clang")) and shutil.which("ld.lld"):
        target = ("--target=riscv64-unknown-elf", "-fuse-ld=lld", "-Qunused-arguments")
        yield Toolchain("clang", (clang, *target, *_ARCHITECTURE), reads_llvm=True)
    if importlib.util.find_spec("ziglang"):
        zig = (sys.executable, "-m", "ziglang", "cc", "--target=riscv64-freestanding-none")
        options = ("-mcpu=generic_rv64+m+a+f+d+c+zicsr+zifencei", "-fno-sanitize=undefined")
        yield Toolchain("zig", (*zig, *options), reads_llvm=True)


def find_toolchain(*, reads_llvm: bool = False) -> Toolchain:
    """The preferred toolchain; with `reads_llvm`, among those that compile LLVM IR."""
    for toolchain in toolchains():
        if toolchain.reads_llvm or not reads_llvm:
            return toolchain
    others = "clang and lld" if reads_llvm else "riscv64-unknown-elf-gcc, or clang and lld"
    raise GemminiError(
        f"there is no RISC-V compiler: run `pip install 'gemmini-sim[riscv]'`, or install {others}"
    )


def write_sources(sources: Sequence[str], folder: Path) -> list[Path]:
    paths = [folder / f"extern{n}.c" for n in range(len(sources))]
    for path, text in zip(paths, sources, strict=True):
        path.write_text(text, encoding="utf-8")
    return paths
