"""The manual's links lead somewhere, and its code runs and prints what it shows."""

import re
import runpy
from pathlib import Path
from unittest.mock import patch

import pytest

from gemmini_compiler import _externs
from gemmini_compiler._intrinsics import INTRINSICS

ROOT = Path(__file__).parent.parent
README, PAGES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
FIGURES = r"([\d,]+) cycles, utilization (\d+)%"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path if path else page).resolve(), anchor


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def python_blocks(page):
    """Each block's code, and the output that the page shows right after it."""
    pattern = r"(?s)```python\n(.*?)```(?:\n\n```\n(.*?)```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"))


def figures(text):
    return [int(n.replace(",", "")) for pair in re.findall(FIGURES, text) for n in pair]


@pytest.mark.parametrize(
    "page", [README, ROOT / "CHANGELOG.md", *PAGES], ids=lambda page: page.name
)
def test_links_and_anchors(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES} <= {path for path, _ in links(README)}


def test_the_readme_example_runs(capsys):
    ((code, _),) = python_blocks(README)
    exec(code, {})
    assert capsys.readouterr().out.startswith("100 ")


def test_the_readme_finding_is_what_the_example_prints(capsys):
    def without_cycles_and_lines(text):
        return re.sub(r"(cycle |\.py:)\d+", r"\1", text)

    (shown,) = re.findall(r"(?s)```\n(error: .*?)```", README.read_text(encoding="utf-8"))
    runpy.run_path(str(ROOT / "examples/missing_fence.py"), run_name="__main__")
    assert without_cycles_and_lines(shown) in without_cycles_and_lines(capsys.readouterr().out)


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {}
    # A page's blocks are one program. What it registers must not reach other tests.
    with patch.dict(INTRINSICS), patch.dict(_externs._registered):
        for code, shown in python_blocks(page):
            exec(code, names)
            printed = capsys.readouterr().out
            assert re.sub(FIGURES, "", printed) == re.sub(FIGURES, "", shown)
            assert figures(printed) == pytest.approx(figures(shown), rel=0.03)
