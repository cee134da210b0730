"""Sizes for a file's dynamic dimensions, from the data that the user gives with it."""

from collections.abc import Callable, Container, Mapping, Sequence

from gemmini_kernels._graph.ir import Array, Shape
from gemmini_sim import GemminiError

Declared = Mapping[str, Sequence[int | str | None] | None]
"""Each input's sizes, of which any that is not an integer is dynamic. None is any rank."""
Suggest = Callable[[Declared, Container[str]], dict[str, Shape]]
"""Gives shapes for dynamic inputs, except those that already have one."""
Data = Callable[[list[str]], Mapping[str, Array]]
"""From the inputs' names to the arrays for some of them."""


def suggester(inputs: Data, samples: Data) -> Suggest:
    def suggest(declared: Declared, settled: Container[str]) -> dict[str, Shape]:
        dynamic = {
            name: own
            for name, own in declared.items()
            if name not in settled and (own is None or not all(isinstance(n, int) for n in own))
        }
        given, stacks = (each([*declared]) if dynamic else {} for each in (inputs, samples))
        found = {}
        for name, own in dynamic.items():
            if name in given:
                found[name] = given[name].shape
            elif name in stacks and own:
                shape, first = stacks[name].shape, own[0] if isinstance(own[0], int) else 1
                found[name] = shape[1:] if len(shape) > len(own) else (first, *shape[1:])
            if own and name in found and not _admits(own, found[name]):
                sizes = ", ".join(str(size or "?") for size in own)
                raise GemminiError(f"the data for {name!r} is {found[name]}, and it is [{sizes}]")
        return found

    return suggest


def _admits(declared: Sequence[object], shape: Shape) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(a == b for a, b in pairs if isinstance(a, int))
