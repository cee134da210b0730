"""The parameters of Gemmini and of the memory system around it."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gemmini_sim._config.presets import FLOAT_PIPELINES, PRESETS
from gemmini_sim._config.toml import format_settings, parse_settings
from gemmini_sim._errors import ConfigWarning, GemminiError
from gemmini_sim._files import open_output, read_text
from gemmini_sim._frozen import Frozen, field, fields_of

ELEMENT_BYTES = {"int8": 1, "fp32": 4, "bf16": 2, "fp16": 2}
ACCUMULATOR_BYTES = 4
CAPACITIES = {
    "scratchpad_kib": "scratchpad_bank_rows",
    "accumulator_kib": "accumulator_bank_rows",
    "l2_kib": "l2_sets",
}
"""A memory's size may be given in place of the parameter that follows from it."""
_LINE_BYTES = 64
_MOST_DIM = 64
_MOST_LOCAL_ROWS = 1 << 21
_MOST_LOCAL_BYTES = 1 << 28
_MOST_FILE_BYTES = 1 << 20
_DEFINE = r"(?m)^[ \t]*#[ \t]*define[ \t]+[A-Z]"


def _quantity(default: int, least: int, most: int, *, power_of_two: bool = False) -> Any:
    return field(default=default, range=(least, most), power_of_two=power_of_two)


def _choice(default: Any, *others: Any) -> Any:
    return field(default=default, choices=(default, *others))


class Config(Frozen, kw_only=True):
    """The hardware's parameters. The defaults are the stock 16x16 int8 `GemminiRocketConfig`.

    docs/configuration.md says what each one means.
    """

    __slots__ = ("_capacities",)

    hardware_version: Literal["v0.7.2", "master"] = _choice("v0.7.2", "master")
    dim: int = _quantity(16, 4, _MOST_DIM, power_of_two=True)
    element: Literal["int8", "fp32", "bf16", "fp16"] = _choice(*ELEMENT_BYTES)
    dataflow: Literal["both", "ws", "os"] = _choice("both", "ws", "os")
    array_output_bits: int = _quantity(20, 8, 32)
    custom_opcode: int = _quantity(3, 0, 3)

    tile_rows: int = _quantity(1, 1, 64, power_of_two=True)
    tile_columns: int = _quantity(1, 1, 64, power_of_two=True)
    tile_latency: int = _quantity(0, 0, 4)
    mesh_output_delay: int = _quantity(1, 0, 8)
    scratchpad_read_delay: int = _quantity(4, 1, 8)
    load_scale_units: int = _quantity(4, 0, 64, power_of_two=True)
    load_scale_latency: int = _quantity(4, 0, 16)
    store_scale_latency: int = _quantity(8, 1, 16)

    has_normalizations: bool = False
    has_full_width_reads: bool = True
    has_scratchpad_results: bool = True
    has_d_operand: bool = True
    has_training_convs: bool = True
    has_load_scale: bool = True
    has_store_scale: bool = True
    has_first_layer_optimizations: bool = True
    has_max_pool: bool = True
    has_nonlinear_activations: bool = True

    scratchpad_banks: int = _quantity(4, 1, 16, power_of_two=True)
    scratchpad_bank_rows: int = _quantity(4096, 4, 1 << 20, power_of_two=True)
    accumulator_banks: int = _quantity(2, 1, 16, power_of_two=True)
    accumulator_bank_rows: int = _quantity(512, 4, 1 << 18, power_of_two=True)
    accumulator_single_ported: bool = False
    accumulator_sub_banks: int = _quantity(2, 2, 4, power_of_two=True)

    load_station_entries: int = _quantity(8, 2, 64, power_of_two=True)
    execute_station_entries: int = _quantity(16, 4, 64, power_of_two=True)
    store_station_entries: int = _quantity(4, 2, 64, power_of_two=True)
    load_queue_entries: int = _quantity(8, 1, 64)
    execute_queue_entries: int = _quantity(8, 3, 64)
    store_queue_entries: int = _quantity(2, 1, 64)

    dma_max_bytes: int = _quantity(64, 16, 256, power_of_two=True)
    dma_bus_bytes: int = _quantity(16, 8, 64, power_of_two=True)
    dma_requests_in_flight: int = _quantity(16, 1, 64)
    tlb_entries: int = _quantity(4, 4, 64, power_of_two=True)

    l1_ways: int = _quantity(4, 4, 8, power_of_two=True)
    l2_sets: int = _quantity(1024, 2, 1 << 16, power_of_two=True)
    l2_ways: int = _quantity(8, 2, 32, power_of_two=True)
    l2_mshrs: int = _quantity(10, 1, 64)
    dram_latency: int = _quantity(32, 1, 100_000)
    dram_bus_bytes: int = _quantity(8, 4, 64, power_of_two=True)
    clock_mhz: int = _quantity(1000, 1, 100_000)

    if not TYPE_CHECKING:

        def __init__(self, /, **settings):
            stated = {name: settings.pop(name) for name in CAPACITIES if name in settings}
            object.__setattr__(self, "_capacities", stated)
            if stated:
                with warnings.catch_warnings(action="ignore"):
                    sample = Config(**settings | {CAPACITIES[name]: _MOST_DIM for name in stated})
                for name, kib in stated.items():
                    settings[CAPACITIES[name]] = sample._count_for(name, kib, settings)
            super().__init__(**settings)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _count_for(self, name: str, kib: Any, settings: dict[str, Any]) -> int:
        """The rows of a bank, or the sets of L2, that give a memory its stated size."""
        counted = CAPACITIES[name]
        if isinstance(kib, bool) or not hasattr(kib, "__index__"):
            raise GemminiError(f"{name} is {kib!r}; it must be an integer")
        each, kib = getattr(self, name) / getattr(self, counted), int(kib)
        least, most = fields_of(Config)[counted].metadata["range"]
        least = max(least if name == "l2_kib" else self.dim, 1 / each) * each
        if kib & (kib - 1) or not least <= kib <= most * each:
            raise GemminiError(
                f"{name} is {kib if kib.bit_length() <= 64 else 'huge'}; in this configuration it "
                f"must be a power of two from {least:.0f} to {most * each:.0f}"
            )
        if settings.get(counted, count := int(kib / each)) != count:
            raise GemminiError(
                f"{name} is {kib}, so {counted} is {count}, not {settings[counted]!r}"
            )
        return count

    def __post_init__(self) -> None:
        for name, setting in fields_of(Config).items():
            if "range" in setting.metadata:
                self._check_quantity(name, **setting.metadata)
            else:
                self._check_choice(name, **setting.metadata)
        self._check_memories()
        self._check_array()
        if self.has_normalizations and self.element != "int8":
            raise GemminiError(f"has_normalizations needs int8 elements, not {self.element}")
        if self.element != "int8" and self.array_output_bits != Config.array_output_bits:
            raise GemminiError(
                f"array_output_bits is {self.array_output_bits}, but it applies only to int8; "
                f"an array of {self.element} elements passes {self.element} sums between its PEs"
            )
        if not self.has_d_operand and self.dataflow == "both":
            raise GemminiError(
                "has_d_operand is false and dataflow is 'both'; "
                "only a configuration with one dataflow can hard-wire D to GARBAGE"
            )
        if self.dma_bus_bytes > self.dma_max_bytes:
            raise GemminiError(
                f"dma_bus_bytes is {self.dma_bus_bytes}; "
                f"it cannot exceed dma_max_bytes, {self.dma_max_bytes}"
            )

    def _check_quantity(self, name: str, range: tuple[int, int], power_of_two: bool) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise GemminiError(f"{name} is {value!r}; it must be an integer")
        value = int(value)
        if not range[0] <= value <= range[1]:
            value = value if value.bit_length() <= 64 else "huge"
            raise GemminiError(f"{name} is {value}; it must be from {range[0]} to {range[1]}")
        if power_of_two and value & (value - 1):
            subject = "rows per bank" if name.endswith("_bank_rows") else "it"
            raise GemminiError(f"{name} is {value}; {subject} must be a power of two")
        object.__setattr__(self, name, value)

    def _check_choice(self, name: str, choices: tuple[Any, ...] = (True, False)) -> None:
        value = getattr(self, name)
        if not isinstance(value, type(choices[0])) or value not in choices:
            options = " or ".join(str(choice).lower() for choice in choices)
            raise GemminiError(f"{name} is {value!r}; it must be {options}")

    def _check_array(self) -> None:
        for name in ("tile_rows", "tile_columns"):
            if (size := getattr(self, name)) > self.dim:
                raise GemminiError(f"{name} is {size}; it cannot exceed dim, {self.dim}")
        if self.element != "int8" and self.dataflow == "ws" and self.tile_rows > 1:
            raise GemminiError(
                f"tile_rows is {self.tile_rows}; with only the WS dataflow such a tile adds in a "
                f"tree, whose rounding of {self.element} is not simulated"
            )
        if ELEMENT_BYTES[self.element] == 2 and self.dataflow != "ws":
            message = (
                f"upstream's {self.element} array computes garbage unless dataflow is 'ws', since "
                "its PEs pass sums between 16 and 32 bits without converting them; "
                "this simulates an array in which they are converted"
            )
            warnings.warn(message, ConfigWarning, stacklevel=5)

    def _check_memories(self) -> None:
        for memory in ("scratchpad", "accumulator"):
            if (rows := getattr(self, f"{memory}_bank_rows")) < self.dim:
                raise GemminiError(f"{memory}_bank_rows is {rows}; a bank holds at least dim rows")
        rows = self.scratchpad_rows + self.accumulator_rows
        size = self.dim * (
            self.scratchpad_rows * ELEMENT_BYTES[self.element]
            + self.accumulator_rows * ACCUMULATOR_BYTES
        )
        if rows > _MOST_LOCAL_ROWS or size > _MOST_LOCAL_BYTES:
            raise GemminiError(
                f"the scratchpad and the accumulator come to {rows:,} rows and {size >> 20:,} MiB; "
                f"the simulator holds {_MOST_LOCAL_ROWS:,} rows and {_MOST_LOCAL_BYTES >> 20} MiB"
            )

    @classmethod
    def preset(cls, name: str) -> Config:
        """One of upstream's configurations, by name."""
        if not isinstance(name, str) or name not in PRESETS:
            known = ", ".join(PRESETS)
            raise GemminiError(f"no preset is called {name!r}; the presets are {known}")
        return Config(**PRESETS[name])

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Config:
        """Read a TOML file or a `gemmini_params.h`. Warns of the parameters that a header lacks."""
        from gemmini_sim._config.header import parse_header

        file = Path(path)
        text, suffix = read_text(file, _MOST_FILE_BYTES), file.suffix.lower()
        try:
            if suffix == ".toml" or (suffix != ".h" and not re.search(_DEFINE, text)):
                return parse_toml(text)
            config, remarks = parse_header(text, Config.preset)
        except GemminiError as error:
            raise GemminiError(f"{file}: {error}") from error
        for remark in remarks:
            warnings.warn(f"{file}: {remark}", ConfigWarning, stacklevel=2)
        return config

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.h` as a `gemmini_params.h`, a `.scala` as Chisel, and anything else as TOML."""
        text = format_config(self, form_of(path))
        with open_output(path) as stream:
            stream.write(text.encode())

    def replace(self, /, **settings: Any) -> Config:
        """A copy with some parameters changed. A memory that was given in KiB keeps its size."""
        check_names(settings)
        stated: dict[str, Any] = getattr(self, "_capacities", {})
        kept = {name: kib for name, kib in stated.items() if CAPACITIES[name] not in settings}
        derived = {CAPACITIES[name] for name in CAPACITIES if name in kept or name in settings}
        others = {name: value for name, value in vars(self).items() if name not in derived}
        return Config(**others | kept | settings)

    @property
    def scratchpad_kib(self) -> float:
        return self.scratchpad_rows * self.dim * ELEMENT_BYTES[self.element] / 1024

    @property
    def accumulator_kib(self) -> float:
        return self.accumulator_rows * self.dim * ACCUMULATOR_BYTES / 1024

    @property
    def l2_kib(self) -> float:
        return self.l2_sets * self.l2_ways * _LINE_BYTES / 1024

    @property
    def scratchpad_rows(self) -> int:
        return self.scratchpad_banks * self.scratchpad_bank_rows

    @property
    def accumulator_rows(self) -> int:
        return self.accumulator_banks * self.accumulator_bank_rows


PARAMETERS = *fields_of(Config), *CAPACITIES


def check_names(names: Iterable[str]) -> None:
    for name in (each for each in names if each not in PARAMETERS):
        import difflib

        close = difflib.get_close_matches(str(name), PARAMETERS, n=1)
        hint = f"did you mean {close[0]}?" if close else f"they are {', '.join(PARAMETERS)}"
        raise GemminiError(f"no parameter is called {name!r}; {hint}")


def parse_toml(text: str) -> Config:
    settings = parse_settings(text)
    if "preset" not in settings and settings.get("element", "int8") != "int8":
        settings = FLOAT_PIPELINES | settings
    return Config.preset(settings.pop("preset", "default")).replace(**settings)


def form_of(path: str | os.PathLike[str]) -> str:
    return {".h": "header", ".scala": "chisel"}.get(Path(path).suffix.lower(), "toml")


def format_config(config: Config, form: str = "toml") -> str:
    """A configuration as "toml", "header" or "chisel"."""
    if form == "toml":
        return format_settings(vars(config))
    from gemmini_sim._config import chisel, header_writer

    writer = header_writer.format_header if form == "header" else chisel.format_chisel
    return writer(vars(config))
