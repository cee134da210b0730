"""The C header of a compiled network."""

from collections.abc import Iterator, Mapping
from math import prod

from gemmini_compiler._driver import C_BANNER, c_entry
from gemmini_kernels._graph.assemble import Assembled, identifier
from gemmini_kernels._graph.program import Memory, Program, Value

_PREAMBLE = """
#ifndef {prefix}_H
#define {prefix}_H
#include <stdint.h>

/* Each array is dense and row-major. Align it to 64 bytes for speed.
   Where it has a scale, an element stands for (element - ZERO_POINT) * SCALE. */
"""
_ENTRY = """
#ifdef __cplusplus
extern "C"
#endif
/* Returns 0, or -2 if an index that is data lies outside its table. It is not re-entrant.
   Under Linux, call mlockall(MCL_CURRENT | MCL_FUTURE) first: Gemmini cannot take a page fault. */
int {symbol}({formals});

#endif
"""


def header(
    program: Program, scales: Mapping[str, tuple[float, int]], assembled: Assembled, stem: str
) -> str:
    """Declares the entry, with macros for each input and output that start with `stem`."""
    prefix, taken = identifier(stem).upper(), set[str]()
    lines, formals = [], dict[Memory, str]()
    for role, values in ("in", program.inputs), ("out", program.outputs):
        for name, value in values.items():
            word = f"{role}_{identifier(name)}"
            while word.upper() in taken:
                word += "_"
            taken.add(word.upper())
            if value.memory.is_constant:
                lines.append(f"\n/* {word} is a constant, and has no argument. */")
                continue
            held = formals.setdefault(value.memory, word)
            lines.append(f"\n/* {word}{f' is the array {held}' * (held != word)} */")
            macros = _macros(value, scales.get(name))
            lines += (f"#define {prefix}_{word.upper()}_{each}" for each in macros)
    symbol, types = c_entry(assembled.module)
    pairs = zip(types, assembled.arguments, strict=True)
    declared = (
        f"{'const ' * formals[each].startswith('in_')}{kind} *{formals[each]}"
        for kind, each in pairs
    )
    entry = _ENTRY.format(symbol=symbol, formals=", ".join(declared) or "void")
    return C_BANNER + " */" + _PREAMBLE.format(prefix=prefix) + "\n".join(lines) + "\n" + entry


def _macros(value: Value, quantization: tuple[float, int] | None) -> Iterator[str]:
    yield f"SHAPE {{{', '.join(map(str, value.shape or (1,)))}}}"
    yield f"COUNT {prod(value.shape)}"
    if quantization:
        yield f"SCALE {quantization[0]:.8e}f"
        yield f"ZERO_POINT ({quantization[1]})"
