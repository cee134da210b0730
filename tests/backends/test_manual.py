"""What the code in docs/backends.md writes."""

import re
from pathlib import Path

import gemmini_compiler as gc

PAGE = Path(__file__).parents[2] / "docs" / "backends.md"
EXPORT, PLUGIN = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


def test_the_back_ends_example(cli):
    exec(EXPORT, {})
    assert "int gemmini_relu(const float *" in Path("relu.c").read_text()
    assert cli("call", "relu.bundle")[0] == 0


def test_the_plugin_example(programs, tmp_path):
    (tmp_path / "mark.py").write_text(PLUGIN)
    gc.export(programs.chain().module, tmp_path / "m.c", "c", plugins=[tmp_path / "mark.py"])
    assert len(re.findall(r"mark_\d+\(\);", (tmp_path / "m.c").read_text())) >= 3
