"""Every example runs."""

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
