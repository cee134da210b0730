"""Users' text files, however an editor saved them."""

import codecs
import re
from pathlib import Path

from gemmini_sim._errors import GemminiError
from gemmini_sim._files import read_bytes

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding)
    if b"\0" in data[:2]:
        return data.decode("utf-16-le" if data[0] else "utf-16-be")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def read_text(path: Path, most_bytes: int) -> str:
    """A file's text, with plain newlines and spaces. An empty or a binary file is refused."""
    try:
        text = _decode(read_bytes(path, most_bytes))
    except UnicodeDecodeError as error:
        raise GemminiError(f"{path} is not a text file, or is cut short") from error
    if "\0" in text:
        raise GemminiError(f"{path} is not a text file")
    text = re.sub("[\ufeff\u200b]", "", text).removesuffix("\x1a").replace("\xa0", " ")
    if not text.strip():
        raise GemminiError(f"{path} is empty")
    return re.sub(r"\r{1,2}\n|\r", "\n", text)
