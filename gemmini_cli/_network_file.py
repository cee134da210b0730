"""The options that name a network, which `net`, `compile` and `sweep` share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli import _workloads as workloads
from gemmini_cli._status import note

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gemmini_kernels._runner import Network

network_options = options.together(
    click.argument("source", metavar="FILE"),
    options.repeated(
        "--shape",
        "shapes",
        metavar="[NAME=]AxBx...",
        help="The shape of an input that has a dynamic dimension, such as input=1x3x224x224.",
    ),
    workloads.budget,
)
input_option = options.repeated(
    "--input",
    "inputs",
    metavar="[NAME=]X.npy",
    help="An input's data. Files with no NAME go in order; other inputs are seeded and random.",
)


def read_network(source: str, shapes: tuple[str, ...]) -> Network:
    """Load the network that `network_options` name, and print its warnings on stderr."""
    from gemmini_kernels import load_network

    network = load_network(source, dict(map(_shape, shapes)))
    for warning in network.warnings:
        note(f"warning: {source}, {warning}")
    return network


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


def read_inputs(network: Network, sources: Mapping[str, Path]) -> dict[str, NDArray[Any]]:
    from gemmini_cli._arrays import read_array
    from gemmini_compiler._ir import storage

    return {
        name: read_array(path, storage(network.inputs[name].dtype).name)
        for name, path in sources.items()
    }


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    """Parse [NAME=]AxBx... The name is empty if it is left out."""
    name, _, sizes = text.rpartition("=")
    parts = re.split(r"\s*[xX,\xd7]\s*", sizes.strip("[](), "))
    if not all(re.fullmatch("0*[1-9][0-9]{0,11}", each) for each in parts):
        raise click.UsageError(f"--shape takes sizes such as input=1x3x224x224, not {text!r}")
    return name.strip(), tuple(map(int, parts))
