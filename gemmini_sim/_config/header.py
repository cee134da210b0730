"""The configuration that a `gemmini_params.h` describes."""

import re
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

from gemmini_sim._config.expressions import MOST_NESTING, evaluate
from gemmini_sim._config.preprocessor import Source
from gemmini_sim._errors import GemminiError

PREFIX = "GEMMINI_SIM_"
"""With a parameter's name in capitals, a macro for what upstream's headers do not say."""
WORDS = {"true": True, "false": False, "v0_7_2": "v0.7.2"}
_SIZES = {"dim": "DIM", "scratchpad_banks": "BANK_NUM", "scratchpad_bank_rows": "BANK_ROWS"}
_OPTIONAL = {"dma_max_bytes": "MAX_BYTES", "custom_opcode": "XCUSTOM_ACC"}
_MACROS = _SIZES | _OPTIONAL | {"accumulator_bank_rows": "ACC_ROWS"}
FLOATS = {(8, 24): "fp32", (8, 8): "bf16", (5, 11): "fp16", (11, 53): "fp64"}
"""The names of float formats, by the bits of the exponent and of the significand."""
_ELEMENTS = {("int8_t", None): "int8", ("float", "fp32"): "fp32"} | {
    ("uint16_t", half): half for half in ("bf16", "fp16")
}
_SYNONYMS = {"signed char": "int8_t", "unsigned short": "uint16_t", "int": "int32_t"}
_TYPE_BYTES = {"char": 1, "float": 4, "double": 8} | {
    f"{sign}int{8 * size}_t": size for sign in ("", "u") for size in (1, 2, 4, 8)
}
_SIZEOF = re.compile(r"\bsizeof \( ([\w ]+) \)")


class _Preset(Protocol):
    @property
    def accumulator_banks(self) -> int: ...
    def replace(self, /, **settings: Any) -> Self: ...


_Config = TypeVar("_Config", bound=_Preset)


class _Header:
    def __init__(self, text: str) -> None:
        self.source = Source(text)
        self._typedefs: dict[str, list[str]] = {}
        for statement in " ".join(self.source.code).split(";"):
            _, typedef, words = f" {statement}".rpartition(" typedef ")
            if typedef and words.strip():
                *definition, name = words.split()
                if self._typedefs.setdefault(name, definition) != definition:
                    raise GemminiError(f"it has two different typedefs of {name[:40]}")

    def __contains__(self, macro: str) -> bool:
        return macro in self.source.macros

    def _resolve(self, name: str) -> str:
        for _ in range(MOST_NESTING):
            name = " ".join(self.source.expand(self._typedefs.get(name) or name.split()))
            if name not in self._typedefs:
                break
        return _SYNONYMS.get(name, name)[:80]

    def type(self, name: str) -> str | None:
        """The type that a typedef or macro resolves to, or None if the header has neither."""
        return self._resolve(name) if name in self._typedefs or name in self else None

    def _size(self, sizeof: re.Match[str]) -> str:
        if (name := self._resolve(sizeof[1])) not in _TYPE_BYTES:
            raise GemminiError(f"the size of {name} is unknown")
        return str(_TYPE_BYTES[name])

    def integer(self, macro: str) -> int:
        if macro not in self:
            raise GemminiError(f"it does not define {macro}, as a gemmini_params.h must")
        try:
            return evaluate(_SIZEOF.sub(self._size, " ".join(self.source.expand([macro]))).split())
        except GemminiError as error:
            raise GemminiError(f"{self.place(macro)}: {error}") from error

    def setting(self, macro: str) -> Any:
        """The value of a macro that is a word or an integer."""
        word = " ".join(self.source.macros[macro].body)
        return WORDS.get(word, word) if word.isidentifier() else self.integer(macro)

    def place(self, macro: str) -> str:
        return f"line {self.source.macros[macro].line}: {macro}"


def _element(header: _Header) -> str:
    declared = header.type("elem_t")
    if declared is None:
        raise GemminiError("it has no typedef of elem_t, so the element type is unknown")
    meaning = "fp32" if declared == "float" else None
    if "ELEM_T_EXP_BITS" in header or "ELEM_T_IS_LOWPREC_FLOAT" in header:
        bits = header.integer("ELEM_T_EXP_BITS"), header.integer("ELEM_T_SIG_BITS")
        meaning = FLOATS.get(bits, f"a float of {bits[0]} exponent and {bits[1]} significand bits")
    if (declared, meaning) not in _ELEMENTS:
        raise GemminiError(
            f"elem_t is {declared}{f' holding {meaning}' if meaning else ''}, which is not "
            "simulated; it must be int8_t, float, or uint16_t holding bf16 or fp16 "
            "(ELEM_T_EXP_BITS and ELEM_T_SIG_BITS 8 and 8, or 5 and 11)"
        )
    return _ELEMENTS[declared, meaning]


def _check_fixed(header: _Header, element: str) -> None:
    """Refuse a header that describes hardware which no parameter can express."""
    types = {"acc_t": "int32_t" if element == "int8" else "float", "acc_scale_t": "float"}
    if "HAS_MVIN_SCALE" in header:
        types["scale_t"] = "uint16_t" if element == "fp16" else "float"
    for name, simulated in types.items():
        if (declared := header.type(name)) not in (None, simulated):
            raise GemminiError(
                f"{name} is {declared}; with {element} elements only {simulated} is simulated"
            )
    if "ADDR_LEN" in header and (bits := header.integer("ADDR_LEN")) != 32:
        raise GemminiError(f"{header.place('ADDR_LEN')} is {bits}; local addresses have 32 bits")
    if "ACC_READ_FULL_WIDTH" in header and "ACC_READ_SMALL_WIDTH" not in header:
        raise GemminiError(
            "ACC_READ_SMALL_WIDTH is not defined; an accumulator with only full-width reads "
            "is not simulated"
        )
    scales_sums = element != "int8" and "HAS_MVIN_SCALE" in header
    if header.type("scale_acc_t") and ("HAS_MVIN_ACC_SCALE" in header) != scales_sums:
        raise GemminiError(
            f"HAS_MVIN_ACC_SCALE is {'not ' * scales_sums}defined, which is not simulated: "
            "it must be defined if and only if elements are floats and HAS_MVIN_SCALE is defined"
        )


def _settings(header: _Header) -> dict[str, Any]:
    """The parameters that the header states."""
    settings: dict[str, Any] = {name: header.integer(macro) for name, macro in _SIZES.items()}
    settings["element"] = _element(header)
    settings["has_normalizations"] = "HAS_NORMALIZATIONS" in header
    settings["has_first_layer_optimizations"] = "HAS_FIRST_LAYER_OPTIMIZATIONS" in header
    settings |= {name: header.integer(each) for name, each in _OPTIONAL.items() if each in header}
    if header.type("scale_t") or "HAS_MVIN_SCALE" in header:
        settings["has_load_scale"] = "HAS_MVIN_SCALE" in header
    if scaling := header.source.macros.get("ACC_SCALE"):
        is_identity = [word for word in scaling.body if word not in "()"] == ["x"]
        settings["has_store_scale"] = not is_identity
    # A header with neither macro predates this option.
    if "ACC_READ_SMALL_WIDTH" in header or "ACC_READ_FULL_WIDTH" in header:
        settings["has_full_width_reads"] = "ACC_READ_FULL_WIDTH" in header
    return settings


def parse_header(text: str, preset: Callable[[str], _Config]) -> tuple[_Config, list[str]]:
    """The nearest preset with the header's settings, and warnings about how it was read."""
    header = _Header(text)
    settings = _settings(header)
    element = settings["element"]
    _check_fixed(header, element)
    base = "default" if element == "int8" else element
    rows = header.integer("ACC_ROWS")
    for macro in (each for each in header.source.macros if each.startswith(PREFIX)):
        if (name := macro.removeprefix(PREFIX).lower()) in (*settings, "accumulator_bank_rows"):
            raise GemminiError(f"{header.place(macro)} repeats what upstream's macros say")
        settings[name] = header.setting(macro)
    banks = preset(base).accumulator_banks
    if rows % banks or rows < banks * settings["dim"]:
        banks = 1
    banks = settings.pop("accumulator_banks", banks)
    if type(banks) is not int or banks < 1 or rows % banks:
        raise GemminiError(f"{header.place('ACC_ROWS')} {rows} does not make {banks!r} equal banks")
    settings["accumulator_bank_rows"] = rows // banks
    try:
        config = preset(base).replace(**settings, accumulator_banks=banks)
    except GemminiError as error:
        # A refusal of one parameter begins with its name.
        macro = _MACROS.get(str(error).partition(" ")[0], "")
        if macro not in header:
            raise
        raise GemminiError(f"{header.place(macro)} {header.integer(macro)}: {error}") from error
    lacking = [n for n in vars(config) if n not in settings and PREFIX + n.upper() not in header]
    others = "hardware_version", "dataflow", "array_output_bits", "custom_opcode"
    features = [name for name in lacking if name in others or name.startswith("has_")]
    timing = [name for name in lacking if name not in features]
    defaulted = (
        f"the header lacks these timing parameters: {', '.join(timing)}; and these features: "
        f"{', '.join(features)}. Unless set, they default to those of the preset {base!r}"
    )
    redefined = [
        f"{header.place(macro)} is defined again; as in C, this last definition counts"
        for macro in sorted(header.source.redefined & header.source.macros.keys())
    ]
    return config, [defaulted] * bool(lacking) + redefined
