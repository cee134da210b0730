"""Every example runs, and so does the code in the compiler's manual."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


def test_missing_fence_shows_old_data_and_then_the_answer(capsys):
    runpy.run_path(str(ROOT / "examples/missing_fence.py"), run_name="__main__")
    before, after = capsys.readouterr().out.split("with the fence:")
    assert "without the fence: C[31, 31] = 0\nerror: host reads C" in before
    assert before.count('s[C].pragma(yo, "epilogue", "gemmini_fence")') == 2
    assert after == " C[31, 31] = 32\n"


FIGURES = r"([\d,]+) cycles, utilization (\d+)%"


def figures(text):
    return [int(n.replace(",", "")) for pair in re.findall(FIGURES, text) for n in pair]


@pytest.mark.parametrize("name", ["compiler", "kernels", "schedules", "tutorial"])
def test_the_compiler_manual_runs_and_prints_what_it_shows(name, capsys):
    page, names = (ROOT / f"docs/{name}.md").read_text(), {}
    blocks = re.findall(r"```python\n(.*?)```(?:\n\n```\n(.*?)```)?", page, re.DOTALL)
    assert blocks
    for code, shown in blocks:
        exec(code, names)
        printed = capsys.readouterr().out
        assert re.sub(FIGURES, "", printed) == re.sub(FIGURES, "", shown)
        assert figures(printed) == pytest.approx(figures(shown), rel=0.03)
