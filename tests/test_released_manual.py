"""A program that follows a release's manual keeps working."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parent / "data" / "manual-0.1.txt").read_text(encoding="utf-8")
PAGES = dict(page.split("\n", 1) for page in MANUAL.split("\n## ")[1:])


@pytest.mark.parametrize("page", PAGES)
def test_the_python_of_release_0_1_runs(page, tmp_path, request):
    blocks = re.findall(r"(?s)```python\n(.*?)```", PAGES[page])
    assert blocks
    if page == "binaries":
        program = request.getfixturevalue("build_elf")("int main() { return 0; }")
        shutil.copy(program, tmp_path / "matmul-baremetal")
    (tmp_path / "page.py").write_text("\n".join(blocks), encoding="utf-8")
    # In a process of its own, since some pages register intrinsics and external functions.
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    if page == "visibility":
        # Its last line shows a race.
        assert "HazardError: host reads C before" in done.stderr
    else:
        assert done.returncode == 0, done.stderr
