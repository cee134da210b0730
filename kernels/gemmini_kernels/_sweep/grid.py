"""The points of a sweep."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from gemmini_sim import Config, GemminiError
from gemmini_sim._config import check_names

MOST_POINTS = 100_000
Settings = dict[str, int | str]


@dataclass(frozen=True)
class Point:
    settings: Settings
    config: Config | None
    reason: str = ""
    """If `config` is None, why the settings are illegal."""


def label(settings: Mapping[str, object]) -> str:
    return " ".join(f"{key}={spelled(value)}" for key, value in settings.items())


def spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def points(base: Config, axes: Mapping[str, Iterable[int | str]]) -> list[Point]:
    """Every combination of the parameters' values. The last parameter varies fastest."""
    if not (isinstance(axes, Mapping) and axes):
        raise GemminiError("a sweep needs values to try, such as --set dim=8,16,32")
    check_names(axes)
    lists = [_values(name, values) for name, values in axes.items()]
    if prod(map(len, lists)) > MOST_POINTS:
        raise GemminiError(f"the grid has over {MOST_POINTS:,} points, which is the limit")
    return [_point(base, dict(zip(axes, each, strict=True))) for each in product(*lists)]


def _values(name: str, given: Iterable[int | str]) -> list[int | str]:
    """Each once, and numpy's integers as Python's."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(islice(given, MOST_POINTS + 1)) if is_list else [given]
    if not values:
        raise GemminiError(f"{name} has no values to try")
    plain: list[Any] = [each.item() if isinstance(each, np.generic) else each for each in values]
    return list({spelled(value): value for value in plain}.values())


def _point(base: Config, settings: Settings) -> Point:
    try:
        return Point(settings, base.replace(**settings))
    except GemminiError as error:
        return Point(settings, None, str(error))
