"""Compile host functions and users' C to machine code for this computer, and call it."""

import ctypes
import importlib.util
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from numpy.typing import NDArray

from gemmini_compiler._codegen.toolchain import run_compiler, write_sources
from gemmini_compiler._errors import CompileError
from gemmini_compiler._runtime.cache import cached_bytes
from gemmini_sim import GemminiError


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_int64),
        ("dtype", ctypes.c_char_p),
    )


# PYFUNCTYPE holds the GIL during the call, because host functions have static temporaries.
_Packed = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Tensor), ctypes.c_int)


def call_packed(
    name: str,
    address: int,
    arrays: Sequence[NDArray[Any]],
    dtypes: Sequence[str],
    reasons: Mapping[int, str] | None = None,
) -> None:
    """Call machine code with the signature in `linkage`. `reasons` explains known statuses."""
    shapes = [(ctypes.c_int64 * each.ndim)(*each.shape) for each in arrays]
    tensors = [
        _Tensor(array.ctypes.data, shape, array.ndim, dtype.encode())
        for array, shape, dtype in zip(arrays, shapes, dtypes, strict=True)
    ]
    if status := _Packed(address)((_Tensor * len(tensors))(*tensors), len(tensors)):
        reason = (reasons or {}).get(status)
        message = f"in {name}, {reason}" if reason else f"{name} failed with status {status}"
        raise GemminiError(message)


def _parse(text: str, machine: Any, optimize: bool) -> Any:
    import llvmlite.binding as llvm

    from gemmini_sim._native import host

    try:
        module = llvm.parse_assembly(text)
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"LLVM refuses the host code: {error}") from None
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    if optimize:
        host.optimize(module, machine, 2)
    return module


def load_host_code(text: str, optimize: bool) -> Callable[[str], int]:
    """Compile LLVM IR in this process. Returns a symbol lookup, which keeps the code alive."""
    from gemmini_sim._native import host

    def make() -> bytes:
        machine = host.target_machine(2 if optimize else 0)
        return bytes(machine.emit_object(_parse(text, machine, optimize)))

    engine = host.load_object(cached_bytes(text.encode(), make) if optimize else make())

    def address_of(symbol: str) -> int:
        if not (address := engine.get_function_address(symbol)):
            raise CompileError(f"the host code has no function {symbol}")
        return int(address)

    return address_of


def shared_library(text: str, optimize: bool) -> bytes:
    """LLVM IR as a library for any processor of this computer's architecture."""
    import llvmlite.binding as llvm

    from gemmini_sim._native import host

    target = llvm.Target.from_triple(host.target_machine(0).triple)
    machine = target.create_target_machine(opt=2 * optimize, reloc="pic", codemodel="small")
    with TemporaryDirectory() as folder:
        code = Path(folder, "host.o")
        code.write_bytes(machine.emit_object(_parse(text, machine, optimize)))
        return _link([code], Path(folder)).read_bytes()


def c_function(name: str, sources: tuple[str, ...]) -> int:
    """The address of a function that one of these C files defines."""
    try:
        return int(ctypes.cast(_load_c(sources)[name], ctypes.c_void_p).value or 0)
    except AttributeError:
        raise CompileError(f"the C given for {name} defines no function of that name") from None


@cache
def _load_c(sources: tuple[str, ...]) -> ctypes.CDLL:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = _link(write_sources(sources, Path(folder)), Path(folder))
        try:
            return ctypes.CDLL(str(library))
        except OSError as error:
            raise CompileError(f"cannot load an external function's C: {error}") from None


def _compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CC", "")):
        return chosen
    if found := next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None):
        return [found]
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    raise GemminiError(
        "there is no C compiler for this computer: install gcc or clang, "
        "or run `pip install 'gemmini-sim[riscv]'`"
    )


def _link(inputs: Sequence[Path], folder: Path) -> Path:
    library, compiler = folder / "library.so", _compiler()
    options = "-O2", "-ffp-contract=off", "-fPIC", "-shared", "-o", str(library)
    run_compiler(compiler[0], [*compiler, *options, *inputs, "-lm"])
    return library
