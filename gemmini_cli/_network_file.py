"""The options that name a network, which `net`, `compile`, `quantize` and `sweep` share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli import _workloads as workloads
from gemmini_cli._status import note

if TYPE_CHECKING:
    from numpy.typing import NDArray

file_options = options.together(
    click.argument("source", metavar="FILE"),
    options.repeated(
        "--shape",
        "shapes",
        metavar="[NAME=]AxBx...",
        help="The shape of an input that has a dynamic dimension, such as input=1x3x224x224.",
    ),
    options.repeated(
        "--calibrate",
        "samples",
        metavar="[NAME=]X.npy",
        help="Quantise a float model, on samples of an input along the file's first axis.",
    ),
    click.option("--entry", metavar="NAME", help="The MLIR function to run."),
)
network_options = options.together(file_options, workloads.budget)
input_option = options.repeated(
    "--input",
    "inputs",
    metavar="[NAME=]X.npy",
    help="An input's data. Files with no NAME go in order; other inputs are seeded and random.",
)


class NetworkFiles:
    """The network that `file_options` name, and the arrays that go with it."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        """Prints the network's warnings on stderr."""
        from gemmini_kernels._runner import Model, load_with

        self._arrays: dict[Path, NDArray[Any]] = {}
        self._words, shapes = given.get("inputs", ()), dict(map(_shape, given["shapes"]))
        samples = partial(self._read, given["samples"]) if given["samples"] else None
        inputs = partial(self._read, self._words)
        self.network = load_with(given["source"], shapes, inputs, samples, given["entry"])
        for warning in self.network.warnings:
            note(f"warning: {given['source']}, {warning}")
        self.model = self.network if isinstance(self.network, Model) else None
        if self._words and not self.model:
            raise click.UsageError(f"{self.network.name} lists separate layers, with no input")
        self.inputs = self._read(self._words, [*self.model.inputs]) if self.model else {}

    @property
    def paths(self) -> list[Path]:
        """The files that were read, besides the network's own."""
        return [*self.network.files, *self._arrays]

    def _read(self, words: Sequence[str], names: Sequence[str]) -> dict[str, NDArray[Any]]:
        from gemmini_cli._arrays import read_array

        paths = by_name("input", words, names)
        for path in paths.values():
            if path not in self._arrays:
                self._arrays[path] = read_array(path)
        return {name: self._arrays[path] for name, path in paths.items()}


def by_name(what: str, words: Sequence[str], names: Sequence[str]) -> dict[str, Path]:
    """Parse each [NAME=]FILE. Unnamed files go, in order, to the names that have no file."""
    known = ", ".join(map(repr, names)) or "none"
    found: dict[str, Path] = {}
    unnamed = []
    for word in words:
        name = max((each for each in names if word.startswith(f"{each}=")), key=len, default=None)
        stem, equals, _ = word.partition("=")
        if name in found:
            raise click.UsageError(f"{what} {name!r} is given twice")
        if name is not None:
            found[name] = Path(word[len(name) + 1 :])
        elif equals and "/" not in stem and not Path(word).exists():
            raise click.UsageError(f"the network has no {what} {stem!r}; it has {known}")
        else:
            unnamed.append(Path(word))
    free = [each for each in names if each not in found]
    if len(unnamed) > len(free):
        raise click.UsageError(
            f"{unnamed[len(free)]} has no {what} to go with; the network's {what}s are {known}"
        )
    return found | dict(zip(free, unnamed, strict=False))


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    """Parse [NAME=]AxBx... The name is empty if it is left out."""
    name, _, sizes = text.rpartition("=")
    parts = re.split(r"\s*[xX,\xd7]\s*", sizes.strip("[](), "))
    if not all(re.fullmatch("0*[1-9][0-9]{0,11}", each) for each in parts):
        raise click.UsageError(f"--shape takes sizes such as input=1x3x224x224, not {text!r}")
    return name.strip(), tuple(map(int, parts))
