"""The page and the notebook's card: self-contained, and users' names stay text."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from gemmini_sim import Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._trace import make_timeline
from gemmini_sim._trace.chrome import write_trace
from gemmini_sim._trace.page import write_html
from gemmini_sim._trace.timeline import Layer

NAME = "</script></title></pre><!--<script><img src=x onerror=alert(1)>\"' &amp; \\ \u2028 é {0}"


def timeline(name):
    """A run with a finding, in which all that a user can name is called `name`."""
    machine, program = Machine(hazards="warn", trace=True), Program()
    tile = machine.alloc((16, 16), np.int8, name)
    program.config_ex("ws")
    program.config_ld(tile)
    program.config_st(tile)
    program.mvin(tile, 0)
    program.preload(0, Program.acc(0))
    program.compute_preloaded(0)
    program.mvout(tile, Program.acc(0))
    simulator_of(machine).work(name, 50)
    machine.run(program)
    tile.numpy()
    report = machine.report()
    layer = Layer(
        name=name, kind=name, start=0, cycles=report.cycles, macs=4096, traffic=report.traffic
    )
    return make_timeline(
        simulator_of(machine).trace(report), machine.config, report, name, [layer], [name]
    )


@pytest.fixture
def page(tmp_path):
    def write(timeline):
        write_html(tmp_path / "p.html", timeline)
        return (tmp_path / "p.html").read_text("utf-8")

    return write


def test_names_stay_text_in_the_page(page, parse):
    plain, odd = (parse(page(timeline(name))) for name in ("plain", NAME))
    assert (odd.tags, odd.attributes) == (plain.tags, plain.attributes)
    for tag in ("title", "h1", "td", "li"):
        assert NAME in odd.texts[tag]
    assert NAME in odd.texts["pre"][0]
    data = odd.texts["script"][0]
    assert "<" not in data
    assert NAME in json.loads(data)["texts"]


def test_names_stay_text_in_the_trace(read_trace, tmp_path):
    write_trace(tmp_path / "t.json", timeline(NAME))
    tracks = read_trace(tmp_path / "t.json")
    assert [e["name"] for e in tracks["layers"] + tracks["host functions"]] == [NAME, NAME]


def test_a_name_that_is_not_unicode_is_replaced(page, parse):
    assert parse(page(timeline("a\udcffb"))).texts["h1"] == ["a?b"]


def test_the_page_refers_to_nothing_outside(page, parse):
    markup = page(timeline("plain"))
    assert not parse(markup).attributes & {"src", "href"}
    assert not re.search(r"https?:|url\(|@import", markup)


def test_the_roofline_has_the_run_s_figures(page, parse):
    shown = timeline("plain")
    speed = 4096 / shown.report.cycles
    dot = f"the whole run: {speed:.1f} MACs per cycle, 16.0 per byte loaded by the DMA"
    assert dot in parse(page(shown)).texts["title"]


def test_a_machine_that_ran_nothing_gives_a_page(tmp_path):
    Machine(trace=True).save_html(tmp_path / "p.html")
    assert "nothing has run" in (tmp_path / "p.html").read_text("utf-8")


def test_a_notebook_s_card_cannot_restyle_its_page(parse):
    report = timeline(NAME).report
    card = parse(report._repr_html_())
    assert set(card.tags) <= {
        "div",
        "table",
        "tr",
        "th",
        "td",
        "span",
        "pre",
        "caption",
        "ul",
        "li",
    }
    assert card.attributes <= {"style", "title"}
    assert f"{report.cycles:,}" in card.texts["td"]
    assert card.texts["pre"] == [str(hazard) for hazard in report.hazards]
    assert "timing is off" in Machine(timing=False).report()._repr_html_()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_browser_draws_the_timeline(page, parse, tmp_path):
    shown = timeline(NAME)
    page(shown)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    profile, address = f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "p.html").as_uri()
    command = ["chromium", *flags, profile, address]
    drawn = parse(
        subprocess.run(command, capture_output=True, check=True, timeout=60).stdout.decode()
    )
    # The script writes this last.
    assert f"cycles 0 to {shown.report.cycles:,}" in drawn.texts["span"]
    assert "img" not in drawn.tags


def test_the_manual_s_example_writes_both_files(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "reports.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["matmul.html", "matmul.json"]
