"""The options that name a network, which `net`, `compile` and `sweep` share."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import click

from gemmini_cli import _options as options
from gemmini_cli import _workloads as workloads
from gemmini_cli._status import note

if TYPE_CHECKING:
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


def read_network(source: str, shapes: tuple[str, ...]) -> Network:
    """Load the network that `network_options` name, and print its warnings on stderr."""
    from gemmini_kernels import load_network

    network = load_network(source, dict(map(_shape, shapes)))
    for warning in network.warnings:
        note(f"warning: {source}, {warning}")
    return network


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    """Parse [NAME=]AxBx... The name is empty if it is left out."""
    name, _, sizes = text.rpartition("=")
    parts = re.split(r"\s*[xX,\xd7]\s*", sizes.strip("[](), "))
    if not all(re.fullmatch("0*[1-9][0-9]{0,11}", each) for each in parts):
        raise click.UsageError(f"--shape takes sizes such as input=1x3x224x224, not {text!r}")
    return name.strip(), tuple(map(int, parts))
