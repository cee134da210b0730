"""The points of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from gemmini_sim import Config, GemminiError
from gemmini_sim._config import ACCUMULATOR_BYTES, ELEMENT_BYTES

MOST_POINTS = 100_000
Settings = dict[str, int | str]


@dataclass(frozen=True)
class Point:
    settings: Settings
    config: Config | None
    reason: str = ""
    """If `config` is None, why the settings are illegal."""

    @property
    def label(self) -> str:
        return " ".join(f"{key}={spelled(value)}" for key, value in self.settings.items())


def spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def sram_bytes(config: Config) -> int:
    """The total size of the scratchpad and the accumulator."""
    scratchpad = config.scratchpad_rows * ELEMENT_BYTES[config.element]
    return config.dim * (scratchpad + config.accumulator_rows * ACCUMULATOR_BYTES)


def points(base: Config, axes: Mapping[str, Sequence[int | str]]) -> list[Point]:
    """Every combination of the parameters' values. The last parameter varies fastest."""
    if (count := prod(map(len, axes.values()))) > MOST_POINTS:
        raise GemminiError(f"the grid has {count:,} points; the limit is {MOST_POINTS:,}")
    return [_point(base, dict(zip(axes, each, strict=True))) for each in product(*axes.values())]


def _point(base: Config, settings: Settings) -> Point:
    try:
        return Point(settings, base.replace(**settings))
    except GemminiError as error:
        return Point(settings, None, str(error))
