"""Compiles every entry point for a wheel: `python -m gemmini_sim._native.prebuild FOLDER`."""

import multiprocessing
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

from gemmini_sim._cache import sealed
from gemmini_sim._native.cpuid import LEVELS
from gemmini_sim._native.generate import image_of
from gemmini_sim._native.loader import prebuilt_name

_PACKAGE = Path(__file__).parents[1]
_ENTRY = re.compile(r"^@entry\ndef (\w+)", re.MULTILINE)
_MOST_WORKERS = 4
"""Each takes about 1 GB."""


def entry_points() -> Iterator[tuple[str, list[str]]]:
    """Each module that has entry points, and their names."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        if names := _ENTRY.findall(path.read_text(encoding="utf-8")):
            parts = path.relative_to(_PACKAGE.parent).with_suffix("").parts
            yield ".".join(parts).removesuffix(".__init__"), names


def write_images(folder: Path, module: str, names: list[str]) -> None:
    for name in names:
        entry = getattr(import_module(module), name)
        for level in LEVELS:
            path = folder / level / prebuilt_name(entry.file, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(sealed(image_of(entry.function, level)))


def main(folder: Path) -> None:
    # A module's entry points share callees, which one process translates once.
    modules, names = zip(*entry_points(), strict=True)
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(partial(write_images, folder), modules, names))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
