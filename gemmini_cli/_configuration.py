"""The configuration that `--config` and `--set` describe."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from gemmini_cli._status import note, usage_error

if TYPE_CHECKING:
    from gemmini_sim import Config


def load_config(preset: str | Config, settings: tuple[str, ...]) -> Config:
    """A preset, a file or a configuration, with changes. Warnings go to stderr."""
    with warnings.catch_warnings(record=True, action="always") as remarks:
        base = _preset_or_file(preset) if isinstance(preset, str) else preset
        config = base.replace(**dict(map(parse_setting, settings)))
    for message in dict.fromkeys(str(remark.message) for remark in remarks or ()):
        note(f"warning: {message}")
    return config


def _preset_or_file(name: str) -> Config:
    from gemmini_sim import Config, GemminiError

    try:
        return Config.preset(name)
    except GemminiError as no_preset:
        try:
            return Config.load(name)
        except GemminiError as error:
            if name.isidentifier() and isinstance(error.__cause__, FileNotFoundError):
                raise GemminiError(f"{no_preset}, and no file has that name") from error
            raise


def parse_setting(text: str) -> tuple[str, int | str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise usage_error(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key, int(value, 16 if value.lower().startswith("0x") else 10)
    except ValueError:
        # `Config` knows what each parameter takes, and says so.
        word = value.strip("\"'").lower()
        return key, {"true": True, "false": False}.get(word, word)
