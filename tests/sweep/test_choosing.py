"""Sweeps that choose: limits, several workloads, the page, and opening a file."""

import json
import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

import gemmini_kernels as gk
from gemmini_kernels._sweep import driver
from gemmini_sim import Config, GemminiError
from tests.cli.test_commands import cli
from tests.conftest import unavailable
from tests.sweep.test_sweep import as_a_spreadsheet_saves

__all__ = ["cli"]
GRID = "--set dim=8,16,32 --set scratchpad_kib=64,256 --set accumulator_kib=32"
SWEEP = f"sweep matmul 64 64 64 --budget 0 {GRID}"


def test_a_wide_bus_and_a_large_l2_are_not_free():
    result = gk.sweep((64, 64, 64), {"dma_bus_bytes": [16, 64], "l2_kib": [128, 512]}, budget=0)
    assert [row["pareto"] for row in result.points] == [True, False, True, False]


def test_limits_choose_a_point_and_skip_the_large_ones(cli):
    found = json.loads(cli(f"{SWEEP} --max-area 1.9 --save best.h --json")[1])
    assert [row["status"] for row in found["points"]] == ["ok", "skipped"] * 2 + ["skipped"] * 2
    assert Config.load("best.h") == Config(scratchpad_kib=64, accumulator_kib=32)
    status, out, err = cli(f"{SWEEP} --json")
    whole = json.loads(out)
    assert "already has 2 of the 6" in err
    assert whole["best"]["cycles"] == min(row["cycles"] for row in whole["points"])
    thrifty = min(whole["points"], key=lambda row: row["energy_joules"])
    found = json.loads(cli(f"{SWEEP} --max-energy {thrifty['energy_joules']} --json")[1])
    assert found["best"]["point"] == thrifty["point"]
    status, _, err = cli(f"{SWEEP} --max-area 0.5 --save none.toml")
    assert (status, Path("none.toml").exists()) == (2, False)
    assert "no point runs the workload within the limits" in err


def test_a_large_grid_tunes_only_its_fastest_points(monkeypatch, tmp_path):
    monkeypatch.setattr(driver, "_MOST_TUNED", 2)
    monkeypatch.setattr(driver, "_FINALISTS", 1)
    arguments = (48, 32, 64), {"dram_latency": [90, 10, 50]}
    result = gk.sweep(*arguments, max_area=9, output=tmp_path / "s.csv")
    assert [row["budget"] for row in result.points] == [0, 16, 0]
    assert result.best_config == Config(dram_latency=10)
    resumed = gk.sweep(*arguments, output=tmp_path / "s.csv")
    assert resumed.points == gk.sweep(*arguments).points


def test_several_workloads_add_up_and_the_file_opens_as_it_was(cli):
    for name, sizes in (("a", "40,32,64"), ("b", "16,16,300")):
        Path(f"{name}.csv").write_text(f"name,M,N,K\nlayer,{sizes}\n")
    command = "sweep a.csv b.csv --budget 0 --set dim=8,12,16 --json"
    shared = json.loads(cli(command)[1])
    alone = [gk.sweep(name, {"dim": [16]}, budget=0).best for name in ("a.csv", "b.csv")]
    for key in ("cycles", "energy_joules"):
        assert shared["points"][2][key] == sum(row[key] for row in alone)
    assert shared["points"][2]["area_mm2"] == alone[0]["area_mm2"]
    saved = Path("sweep.csv")
    assert json.loads(cli("sweep show sweep.csv --json")[1])["best"] == shared["best"]
    saved.write_bytes(as_a_spreadsheet_saves(saved.read_bytes()))
    assert gk.read_sweep(saved).best == shared["best"]
    assert "already has 6 of the 6 rows" in cli(command)[2]
    saved.write_text(saved.read_text().replace(",81920,", ",81921,"))
    with pytest.raises(GemminiError, match="the row of point 1 was changed"):
        gk.read_sweep(saved)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"workloads": (1, 2)}, "a workload is"),
        ({"settings": {"dims": [8]}}, "did you mean dim"),
        ({"settings": {"dim": []}}, "no values"),
        ({"max_area": float("nan")}, "positive number"),
        ({"workers": 0}, "positive integer"),
        ({"plot": "a.png"}, "HTML or SVG"),
    ],
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises(GemminiError, match=words):
        gk.sweep(**{"workloads": (16, 16, 16), "settings": {"dim": [8]}} | options)


@pytest.fixture
def browser(tmp_path):
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(programs):
        unavailable("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
    for flag in (*flags.split(), f"user-data-dir={tmp_path / 'browser'}", "window-size=1100,900"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as opened:
        yield opened


def test_a_point_shows_its_settings_in_a_browser(cli, browser):
    name = "<img src=x onerror=alert(1)>.csv"
    Path(name).write_text("name,M,N,K\nlayer,40,32,64\n")
    gk.sweep(name, {"dim": [8, 12, 16], "l2_kib": [128]}, budget=0, plot="page.html")
    browser.get(Path("page.html").resolve().as_uri())
    assert "<img src=x" in browser.title
    assert not browser.find_elements(By.TAG_NAME, "img")
    detail = browser.find_element(By.ID, "detail")
    for point, settings in ((1, "dim=8 l2_kib=128"), (3, "dim=16 l2_kib=128")):
        dot = browser.find_element(By.CSS_SELECTOR, f'circle[data-point="{point}"]')
        ActionChains(browser).move_to_element(dot).perform()
        assert settings in detail.text
        assert len(browser.find_elements(By.CLASS_NAME, "chosen")) == 3
    browser.find_element(By.CSS_SELECTOR, 'tr[data-point="2"]').click()
    assert "power of two" in detail.text
