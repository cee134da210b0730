"""Versioned TOML files, and a configuration's as a dictionary of its settings."""

from typing import Any

from gemmini_sim._errors import GemminiError

_VERSION = 1


def parse_versioned(text: str) -> dict[str, Any]:
    import tomllib

    try:
        settings = tomllib.loads(text)
    except ValueError as error:
        raise GemminiError(f"not valid TOML: {error}") from error
    except RecursionError:
        raise GemminiError("its values are nested too deeply") from None
    version = settings.pop("version", _VERSION)
    if type(version) is not int or version != _VERSION:
        raise GemminiError(f"its version is {version!r}; this release reads `version = {_VERSION}`")
    return settings


def parse_settings(text: str) -> dict[str, Any]:
    settings = parse_versioned(text)
    for name, value in settings.items():
        if isinstance(value, dict):
            raise GemminiError(f"{name!r} is a table; parameters go at the top level")
    return settings


def format_settings(settings: dict[str, Any]) -> str:
    import json

    # JSON spells integers, booleans and plain words as TOML does.
    settings = {"version": _VERSION} | settings
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
