"""The code in docs/backends.md and docs/plugins.md."""

import re
from pathlib import Path

import gemmini_compiler as gc

DOCS = Path(__file__).parents[2] / "docs"


def code_of(page):
    return re.search(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_back_ends_example(cli):
    exec(code_of("backends.md"), {})
    assert "int gemmini_relu(const float *" in Path("relu.c").read_text()
    assert cli("call", "relu.bundle")[0] == 0


def test_the_plugin_example(programs, tmp_path):
    (tmp_path / "mark.py").write_text(code_of("plugins.md"))
    gc.export(programs.chain().module, tmp_path / "m.c", "c", plugins=[tmp_path / "mark.py"])
    assert len(re.findall(r"mark_\d+\(\);", (tmp_path / "m.c").read_text())) >= 3
