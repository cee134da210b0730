"""Load plugins, and call them so that any error names the plugin."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.statements import Module
from gemmini_compiler._passes import Pass
from gemmini_compiler.plugin import API_VERSION
from gemmini_sim import Config
from gemmini_sim._files import read_text

ENTRY_POINTS = "gemmini_sim.plugins"
_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Plugin:
    name: str
    steps: tuple[Callable[[Module, Config], object], ...]
    hook: Callable[[Module, Config, str, Path], object] | None

    @property
    def passes(self) -> list[Pass]:
        return [
            Pass(f"{getattr(step, '__name__', step)} of {self.name}", partial(self._run, step))
            for step in self.steps
        ]

    def _run(self, step: Callable[..., object], module: Module, config: Config) -> Module:
        with _blame(self.name):
            result = step(module, config)
        if not isinstance(result, Module):
            raise CompileError(f"a pass of the plugin {self.name} gave {result!r}, not a module")
        return result

    def take_over(self, module: Module, config: Config, emit: str) -> bytes | None:
        """The output of the plugin's `back_end`, or None if it has none or declines."""
        if self.hook is None:
            return None
        with TemporaryDirectory() as folder:
            output = Path(folder, "output")
            with _blame(self.name):
                answer = self.hook(module, config, emit, output)
            if answer is False:
                return None
            if answer is not True or not output.is_file():
                raise CompileError(
                    f"back_end of the plugin {self.name} must return False, "
                    "or write the output and return True"
                )
            return output.read_bytes()


def load_plugins(files: Iterable[str | PathLike[str]]) -> list[Plugin]:
    """The plugins in `files`, and then the installed ones in order of name."""
    from importlib import metadata

    plugins = [_describe(str(path), _run_file(Path(path))) for path in files]
    for point in sorted(metadata.entry_points(group=ENTRY_POINTS), key=lambda each: each.name):
        with _blame(point.name):
            loaded = point.load()
        plugins.append(_describe(point.name, loaded))
    return plugins


@contextmanager
def _blame(name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if each.filename == name] or frames
        cause = f"{type(error).__name__}: {error}"
        if not isinstance(error, SyntaxError):
            cause += f" ({Path(own[-1].filename).name}, line {own[-1].lineno})"
        raise CompileError(f"the plugin {name} failed: {cause}") from error


def _run_file(path: Path) -> ModuleType:
    text = read_text(path, _MOST_BYTES)
    module = ModuleType(f"gemmini_plugin_{path.stem}")
    module.__file__ = str(path)
    # Dataclasses look their module up by name.
    sys.modules[module.__name__] = module
    with _blame(str(path)):
        exec(compile(text, str(path), "exec"), vars(module))
    return module


def _describe(name: str, plugin: Any) -> Plugin:
    version = getattr(plugin, "API_VERSION", None)
    if type(version) is not int or version != API_VERSION:
        declared = "no API_VERSION" if version is None else f"API_VERSION = {version!r}"
        raise CompileError(
            f"the plugin {name} declares {declared}; this release needs API_VERSION = {API_VERSION}"
        )
    steps, hook = getattr(plugin, "PASSES", ()), getattr(plugin, "back_end", None)
    if not isinstance(steps, list | tuple) or not all(map(callable, steps)):
        raise CompileError(f"PASSES of the plugin {name} must be a list of functions")
    if not (hook is None or callable(hook)):
        raise CompileError(f"back_end of the plugin {name} must be a function")
    return Plugin(name, tuple(steps), hook)
