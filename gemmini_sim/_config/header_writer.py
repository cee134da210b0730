"""A configuration as a `gemmini_params.h`, with the names that the vendor's library uses."""

from collections.abc import Iterator, Mapping
from typing import Any

from gemmini_sim._config.header import FLOATS, PREFIX, WORDS

_ROUNDING = """\
/* Both round a tie to even. */
#define ROUND_NEAR_EVEN(x) __extension__({ \\
  const double real_ = (x), shift_ = real_ < 0 ? -0x1p52 : 0x1p52; \\
  volatile double shifted_ = real_ + shift_; \\
  real_ < 0x1p52 && real_ > -0x1p52 ? shifted_ - shift_ : real_; })
#define ROUNDING_RIGHT_SHIFT_BITS(x, shift) __extension__({ \\
  const int64_t value_ = (x), by_ = (shift), unit_ = (int64_t)1 << (by_ < 0 ? -by_ : by_); \\
  by_ <= 0 ? value_ * unit_ : (value_ + unit_ / 2 - 1 + (value_ >> by_ & 1)) >> by_; })"""
_SATURATED = """__extension__({ \\
  const double scaled_ = ROUND_NEAR_EVEN((float)(x) * (float)(scale)); \\
  (elem_t)(scaled_ < INT8_MIN ? INT8_MIN : scaled_ < INT8_MAX ? scaled_ : INT8_MAX); })"""
_FLAGS = {
    "has_load_scale": "HAS_MVIN_SCALE",
    "has_full_width_reads": "ACC_READ_FULL_WIDTH",
    "has_first_layer_optimizations": "HAS_FIRST_LAYER_OPTIMIZATIONS",
    "has_normalizations": "HAS_NORMALIZATIONS",
}
_NUMBERS = {
    "custom_opcode": "XCUSTOM_ACC",
    "dim": "DIM",
    "scratchpad_banks": "BANK_NUM",
    "scratchpad_bank_rows": "BANK_ROWS",
    "dma_max_bytes": "MAX_BYTES",
}
_IMPLIED = "element", "accumulator_bank_rows", "has_store_scale"
_C_TYPES = {"int8": "int8_t", "fp32": "float", "bf16": "uint16_t", "fp16": "uint16_t"}
_WIDTHS = {"int8_t": 8, "uint16_t": 16, "int32_t": 32, "float": 32}


def _typedefs(name: str, c_type: str) -> list[str]:
    """A type, and the unsigned one that holds its bits."""
    return [f"typedef {c_type} {name};", f"typedef uint{_WIDTHS[c_type]}_t {name}_bits;"]


def _elements(element: str) -> Iterator[str]:
    if element == "int8":
        yield "typedef int8_t elem_t;\ntypedef int32_t acc_t;\ntypedef int64_t full_t;"
        yield "static const elem_t elem_t_min = INT8_MIN, elem_t_max = INT8_MAX;"
        yield "#define ROUNDING_RIGHT_SHIFT(x, shift) ROUNDING_RIGHT_SHIFT_BITS(x, shift)"
        return
    exponent, significand = next(bits for bits, name in FLOATS.items() if name == element)
    largest = (2 - 2.0 ** (1 - significand)) * 2.0 ** (2 ** (exponent - 1) - 1)
    yield from _typedefs("elem_t", _C_TYPES[element]) + _typedefs("acc_t", "float")
    yield "typedef double full_t;"
    yield f"static const float elem_t_min = {-largest!r}, elem_t_max = {largest!r};"
    yield "#define ELEM_T_IS_FLOAT" + "\n#define ELEM_T_IS_LOWPREC_FLOAT" * (element != "fp32")
    yield f"#define ELEM_T_EXP_BITS {exponent}\n#define ELEM_T_SIG_BITS {significand}"
    yield "#define ACC_T_EXP_BITS 8\n#define ACC_T_SIG_BITS 24"
    yield "#define ROUNDING_RIGHT_SHIFT(x, shift) ((x) / (1 << (shift)))"


def _scales(settings: Mapping[str, Any]) -> Iterator[str]:
    element, loads = settings["element"], settings["has_load_scale"]
    sums = loads and element != "int8"
    scaled = _SATURATED if element == "int8" else "((x) * (scale))"
    # An fp16 array takes its load scale as the bits of an fp16.
    c_type, one = ("uint16_t", "0x3C00") if element == "fp16" else ("float", "1.0")
    yield from _typedefs("scale_t", c_type if loads else "int32_t")
    yield from _typedefs("scale_acc_t", c_type if sums else "int32_t")
    yield from _typedefs("acc_scale_t", "float")
    yield "#define ACC_SCALE_T_IS_FLOAT"
    yield "#define ACC_SCALE_EXP_BITS 8\n#define ACC_SCALE_SIG_BITS 24"
    yield from ["#define HAS_MVIN_ACC_SCALE"] * sums
    yield f"#define MVIN_SCALE_IDENTITY {one if loads else 0}"
    yield f"#define ACC_SCALE_IDENTITY {1.0 if settings['has_store_scale'] else 0}"
    present = {"MVIN_SCALE": loads, "MVIN_SCALE_ACC": sums}
    for macro, is_present in (present | {"ACC_SCALE": settings["has_store_scale"]}).items():
        yield f"#define {macro}(x, scale) {scaled if is_present else '(x)'}"


def _sizes(settings: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"#define {macro} {settings[name]}" for name, macro in _NUMBERS.items())
    yield f"#define ACC_ROWS {settings['accumulator_banks'] * settings['accumulator_bank_rows']}"
    yield "#define ADDR_LEN 32\n#define NORM_STAT_IDS 2\n#define ACC_READ_SMALL_WIDTH"
    for suffix, c_type in (("", _C_TYPES[settings["element"]]), ("_ACC", "int32_t")):
        row = settings["dim"] * _WIDTHS[c_type] // 8
        yield f"#define MAX_BLOCK_LEN{suffix} {max(settings['dma_max_bytes'] // row, 1)}"
        yield f"#define row_align{suffix.lower()}(n) __attribute__((aligned((n) * {row})))"
    yield from (f"#define {macro}" for name, macro in _FLAGS.items() if settings[name])


def _others(settings: Mapping[str, Any]) -> Iterator[str]:
    yield "/* The rest of the configuration, for gemmini-sim to read. */"
    words = {(type(value), value): word for word, value in WORDS.items()}
    for name, value in settings.items():
        if name not in (*_FLAGS, *_NUMBERS, *_IMPLIED):
            yield f"#define {PREFIX}{name.upper()} {words.get((type(value), value), value)}"


def format_header(settings: Mapping[str, Any]) -> str:
    parts = _sizes(settings), _elements(settings["element"]), _scales(settings), _others(settings)
    guard = "/* Written by gemmini-sim. */\n#ifndef GEMMINI_PARAMS_H\n#define GEMMINI_PARAMS_H"
    includes = "#include <limits.h>\n#include <stdint.h>"
    return "\n\n".join([guard, includes, _ROUNDING, *map("\n".join, parts), "#endif\n"])
