"""A build of Gemmini and the memory system around it."""

from __future__ import annotations

import difflib
from dataclasses import dataclass, field, fields, replace
from typing import Any

from gemmini_sim._errors import GemminiError


def _quantity(default: int, least: int, most: int, *, power_of_two: bool = False) -> Any:
    return field(default=default, metadata={"range": (least, most), "power_of_two": power_of_two})


@dataclass(frozen=True, kw_only=True)
class Config:
    """The hardware's parameters. The defaults are the stock 16x16 int8 `GemminiRocketConfig`.

    docs/configuration.md says what each one means.
    """

    dim: int = _quantity(16, 4, 64, power_of_two=True)
    scratchpad_banks: int = _quantity(4, 1, 16, power_of_two=True)
    scratchpad_bank_rows: int = _quantity(4096, 4, 1 << 20, power_of_two=True)
    accumulator_banks: int = _quantity(2, 1, 16, power_of_two=True)
    accumulator_bank_rows: int = _quantity(512, 4, 1 << 18, power_of_two=True)

    load_station_entries: int = _quantity(8, 2, 64, power_of_two=True)
    execute_station_entries: int = _quantity(16, 4, 64, power_of_two=True)
    store_station_entries: int = _quantity(4, 2, 64, power_of_two=True)
    load_queue_entries: int = _quantity(8, 1, 64)
    execute_queue_entries: int = _quantity(8, 3, 64)
    store_queue_entries: int = _quantity(2, 1, 64)

    dma_max_bytes: int = _quantity(64, 16, 256, power_of_two=True)
    dma_bus_bytes: int = _quantity(16, 8, 64, power_of_two=True)
    dma_requests_in_flight: int = _quantity(16, 1, 64)

    l2_sets: int = _quantity(1024, 2, 1 << 16, power_of_two=True)
    l2_ways: int = _quantity(8, 2, 32, power_of_two=True)
    l2_mshrs: int = _quantity(10, 1, 64)
    dram_latency: int = _quantity(32, 1, 100_000)
    dram_bus_bytes: int = _quantity(8, 4, 64, power_of_two=True)

    def __post_init__(self) -> None:
        for setting in fields(self):
            if "range" in setting.metadata:
                self._check_quantity(setting.name, **setting.metadata)
        for memory in ("scratchpad", "accumulator"):
            if (rows := getattr(self, f"{memory}_bank_rows")) < self.dim:
                raise GemminiError(f"{memory}_bank_rows is {rows}; a bank holds at least dim rows")
        if self.dma_bus_bytes > self.dma_max_bytes:
            raise GemminiError(
                f"dma_bus_bytes is {self.dma_bus_bytes}; "
                f"it cannot exceed dma_max_bytes, {self.dma_max_bytes}"
            )

    def _check_quantity(self, name: str, range: tuple[int, int], power_of_two: bool) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise GemminiError(f"{name} is {value!r}; it must be an integer")
        if not range[0] <= value <= range[1]:
            raise GemminiError(f"{name} is {value}; it must be from {range[0]} to {range[1]}")
        if power_of_two and value & (value - 1):
            raise GemminiError(f"{name} is {value}; it must be a power of two")
        object.__setattr__(self, name, int(value))

    @classmethod
    def preset(cls, name: str) -> Config:
        """One of upstream's configurations, by name."""
        if name not in PRESETS:
            raise GemminiError(
                f"no preset is called {name!r}; the presets are {', '.join(PRESETS)}"
            )
        return cls(**PRESETS[name])

    def replace(self, /, **settings: Any) -> Config:
        """A copy with some parameters changed."""
        known = [setting.name for setting in fields(self)]
        for name in settings.keys() - known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"they are {', '.join(known)}"
            raise GemminiError(f"no parameter is called {name!r}; {hint}")
        return replace(self, **settings)

    @property
    def scratchpad_rows(self) -> int:
        return self.scratchpad_banks * self.scratchpad_bank_rows

    @property
    def accumulator_rows(self) -> int:
        return self.accumulator_banks * self.accumulator_bank_rows


PRESETS: dict[str, dict[str, Any]] = {"default": {}}
