"""Reads the commonest command lines of `run` without click, whose import takes a third of one.

`gemmini_cli._run` defines the options. Whatever is wrong or unusual is left to it.
"""

from collections.abc import Sequence
from typing import Any

_FLAGS = {"--json": "as_json", "--profile": "profile", "--verbose": "verbose"}
_SINGLE = {"--config": "preset", "--isa": "isa"}
_REPEATED = {"--set": "settings", "--ignore": "ignore", "--mount": "mount"}


def plain_options(arguments: Sequence[str]) -> dict[str, Any] | None:
    """The arguments of `run_program`, or None if this is not a plain `run`."""
    if list(arguments[:1]) != ["run"]:
        return None
    options: dict[str, Any] = {"words": ()}
    for word in (rest := iter(arguments[1:])):
        if word == "-h":
            return None
        if not word.startswith("--"):
            options["words"] += (word,)
            continue
        if word in _FLAGS:
            options[_FLAGS[word]] = True
            continue
        name, equals, attached = word.partition("=")
        if not (value := attached if equals else next(rest, None)):
            return None
        if name in _SINGLE:
            options[_SINGLE[name]] = value
        elif name in _REPEATED:
            options[_REPEATED[name]] = (*options.get(_REPEATED[name], ()), value)
        elif name == "--hazards" and value in ("raise", "warn", "stale", "off"):
            options["hazards"] = value
        elif (name, value) != ("--extension", "gemmini"):
            return None
    return options
