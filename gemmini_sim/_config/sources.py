"""Where a `Config` comes from: presets, TOML files and `gemmini_params.h`."""

import os
import re
import warnings
from pathlib import Path

from gemmini_sim._config import Config
from gemmini_sim._config.header import parse_header
from gemmini_sim._config.presets import preset
from gemmini_sim._config.toml import format_toml, parse_toml
from gemmini_sim._errors import ConfigWarning, GemminiError
from gemmini_sim._files import open_output
from gemmini_sim._text import read_text

__all__ = ["load", "preset", "save"]

_MOST_BYTES = 1 << 20
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+[A-Z]", re.MULTILINE)


def load(path: str | os.PathLike[str]) -> Config:
    file = Path(path)
    text, suffix = read_text(file, _MOST_BYTES), file.suffix.lower()
    try:
        if suffix == ".toml" or (suffix != ".h" and not _DIRECTIVE.search(text)):
            return parse_toml(text)
        config, remarks = parse_header(text)
    except GemminiError as error:
        raise GemminiError(f"{file}: {error}") from error
    for remark in remarks:
        warnings.warn(f"{file}: {remark}", ConfigWarning, stacklevel=3)
    return config


def save(config: Config, path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() == ".h":
        raise GemminiError(f"cannot write {path}: a Config is saved as TOML, not as a header")
    with open_output(path) as stream:
        stream.write(format_toml(config).encode())
