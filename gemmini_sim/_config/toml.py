"""A `Config` as TOML."""

import json
import tomllib
from dataclasses import asdict

from gemmini_sim._config import Config
from gemmini_sim._config.presets import preset
from gemmini_sim._errors import GemminiError

_VERSION = 1


def parse_toml(text: str) -> Config:
    try:
        settings = tomllib.loads(text)
    except ValueError as error:
        raise GemminiError(f"not valid TOML: {error}") from error
    except RecursionError:
        raise GemminiError("its values are nested too deeply") from None
    version = settings.pop("version", _VERSION)
    if type(version) is not int or version != _VERSION:
        raise GemminiError(f"its version is {version!r}; this release reads `version = {_VERSION}`")
    for name, value in settings.items():
        if isinstance(value, dict):
            raise GemminiError(f"{name!r} is a table; parameters go at the top level")
    return preset(settings.pop("preset", "default")).replace(**settings)


def format_toml(config: Config) -> str:
    # JSON spells integers, booleans and plain words as TOML does.
    settings = {"version": _VERSION} | asdict(config)
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
