"""Users' text files read the same in every encoding that the manual promises."""

import pytest

from gemmini_sim import GemminiError
from gemmini_sim._files import read_text

ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"
# Each of these is short or untidy enough to pass for another encoding.
WESTERN = "dim=8", "a,1,2,3\né,1,2,3\n", "# ÀÉÎÕÜ àéîõü ÇÑ\ndim=8", "/****/{{{}}}||||;;;;\n"
OTHERS = "# слой\nfc,16,16,16", "dim=8# → ✓ 🙂\n", "# 卷积层\ndim = 8\n"


@pytest.mark.parametrize("encoding", [*ENCODINGS, "cp1252"])
def test_short_files(encoding, tmp_path):
    for text in WESTERN if encoding == "cp1252" else WESTERN + OTHERS:
        (tmp_path / "file").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "file", 100) == text


@pytest.mark.parametrize(
    "data", [bytes(range(256)), b"dim=8\0\0", b"a\0b,1,2,34", "dim=8".encode("utf-16")[:-1]]
)
def test_other_bytes_are_refused(data, tmp_path):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(GemminiError, match="not a text file in UTF-8"):
        read_text(tmp_path / "file", 1000)
