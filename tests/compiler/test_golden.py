"""Each pass, text in and text out.

A folder of `golden/` holds `input.gir`, and a file for each pass that changes the module, which is
the input of the next. `pytest tests/compiler/test_golden.py --update-golden` rewrites them.
"""

from pathlib import Path

import pytest

import gemmini_compiler as gc
from gemmini_compiler import _driver
from gemmini_sim import Config

GOLDEN = Path(__file__).parent / "golden"
PASSES = [*_driver.lowering_passes(), *_driver.command_passes()]


def results(folder):
    return {path for path in folder.glob("*.gir") if path.stem != "input"}


@pytest.mark.parametrize("folder", sorted(GOLDEN.iterdir()), ids=lambda folder: folder.name)
def test_each_pass_gives_its_file(folder, request):
    gc.register_extern("flip", print)
    text, outputs = str(gc.load_module(folder / "input.gir")), {}
    for step in PASSES:
        before, text = text, str(step.run(gc.parse_module(text), Config()))
        if text != before:
            outputs[folder / f"{step.name}.gir"] = text + "\n"
    if request.config.getoption("--update-golden"):
        for path in results(folder):
            path.unlink()
        for path, output in outputs.items():
            path.write_text(output)
    assert results(folder) == set(outputs)
    for path, output in outputs.items():
        assert path.read_text() == output, path.name


def test_some_golden_file_covers_each_pass():
    covered = {path.stem for folder in GOLDEN.iterdir() for path in results(folder)}
    keep_the_text = {"refuse_scalar_loops", "check_features", "name_tiles"}
    assert {step.name for step in PASSES} - covered == keep_the_text
