"""A bare-metal program that runs a module once, times it, and checks its outputs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from numpy.typing import NDArray

from gemmini_compiler._codegen import linkage
from gemmini_compiler._codegen.toolchain import Toolchain, write_sources
from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import find_extern
from gemmini_compiler._ir.effects import size_of
from gemmini_compiler._ir.statements import Function, Module

_SUPPORT = Path(__file__).with_name("bare_metal")
_OPTIONS = "-O2", "-ffp-contract=off", "-fno-math-errno"
_WORD = 8


@dataclass(frozen=True)
class Example:
    """The entry's arguments before and after a run, by position. One not given starts as zeros."""

    given: dict[int, NDArray[Any]]
    expected: dict[int, NDArray[Any]]


def extern_sources(module: Module) -> list[str]:
    """The C that defines a module's external functions."""
    sources: dict[str, None] = {}
    for name in linkage.extern_calls(module):
        if not (own := find_extern(name).sources):
            raise CompileError(
                f"an ELF needs {name} in C: give it with --link FILE.c, or register_extern(c=...)"
            )
        sources |= dict.fromkeys(own)
    return list(sources)


def build_elf(
    module: Module, kernel: tuple[str, str], externs: list[str], example: Example, tools: Toolchain
) -> bytes:
    """`kernel` is the file name and text of the module's code. `externs` are texts of C files."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        data = "\n".join(_data(module.entry, example, folder)) + "\n"
        files = dict([kernel, ("call.c", _call(module)), ("data.S", data)])
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
        sources = [_SUPPORT / "start.S", _SUPPORT / "check.c", *(folder / file for file in files)]
        sources += write_sources(externs, folder)
        tools.run(*_OPTIONS, "-T", _SUPPORT / "link.ld", *sources, "-o", folder / "program")
        return (folder / "program").read_bytes()


def _call(module: Module) -> str:
    numbers = range(len(module.entry.parameters))
    symbol = linkage.Names(module).functions[module.entry.name]
    return (
        "".join(f'extern char a{n}[] __asm__("gs.argument{n}");\n' for n in numbers)
        + f'int entry({", ".join("void *" for _ in numbers) or "void"}) __asm__("{symbol}");\n'
        + 'int call(void) __asm__("gs.call");\n'
        + f"int call(void) {{ return entry({', '.join(f'a{n}' for n in numbers)}); }}\n"
    )


def _data(entry: Function, example: Example, folder: Path) -> Iterator[str]:
    """The arguments as linked-in data, so that no cache holds them, laid out as in a `Machine`."""

    def array(label: str, size: int, data: bytes | None) -> str:
        contents = f".zero {size}"
        if data is not None:
            (folder / label).write_bytes(data)
            contents = f".incbin {json.dumps(str(folder / label), ensure_ascii=False)}"
        return f".globl {label}\n{label}: {contents}\n.balign {linkage.ALIGNMENT}"

    yield f".data\n.balign {linkage.ALIGNMENT}\ngs.outputs:\n.globl gs.outputs"
    for n in example.expected:
        words = -(-size_of(entry.parameters[n]) // _WORD)
        yield f".dword gs.name{n}, gs.argument{n}, gs.expected{n}, {words}"
    yield f".dword 0\n.balign {linkage.ALIGNMENT}"
    for n, parameter in enumerate(entry.parameters):
        given = example.given[n].tobytes() if n in example.given else None
        yield array(f"gs.argument{n}", size_of(parameter), given)
    for n, expected in example.expected.items():
        yield array(f"gs.expected{n}", 0, expected.tobytes())
        yield array(f"gs.name{n}", 0, entry.parameters[n].name.encode() + b"\0")
