"""Names that a package imports when they are first used, so that a command loads only its own."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def lazy_names(
    package: str, modules: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `modules` gives each module's names, as words."""
    homes = {name: module for module, names in modules.items() for name in names.split()}
    known = vars(sys.modules[package])

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        known[name] = getattr(import_module(homes[name]), name)
        return known[name]

    return load, lambda: sorted({*known, *homes})


class LazyModule:
    """Stands for a module, which is imported when one of its names is first used."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return getattr(import_module(self._module), name)
