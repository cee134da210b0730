"""`tune`, on a user's own schedule."""

from unittest.mock import patch

import numpy as np
import pytest

import gemmini_compiler as gc
import gemmini_kernels as gk
from gemmini_compiler._intrinsics import INTRINSICS
from gemmini_compiler._passes import commands
from gemmini_compiler._runtime import cache
from gemmini_compiler._tuning import interface
from gemmini_sim import Config, Machine
from tests.trace.test_profile import matmul

SIZES = [16, 32, 64, 128, 256]


def definer(n, buffers=2):
    A, B, C = matmul(n)

    def define(rows, columns, depth=64):
        s = gc.create_schedule(C)
        y, x, k = s[C].axes
        yo, xo, y, x = s[C].tile(y, x, rows, columns)
        ko, k = s[C].split(k, depth)
        (ym, yi), (xm, xi), (km, ki) = (s[C].split(axis, 16) for axis in (y, x, k))
        s[C].reorder(ko, km, xm, ym, yi, xi, ki)
        s[C].stage(A, at=ko, keep=xo)
        s[C].stage(B, at=ko, keep=yo)
        s[C].accumulate(at=xo, buffers=buffers)
        s[C].tensorize(yi)
        s[C].pipeline(xm)
        return s, [A, B, C]

    return define


@pytest.fixture
def simulations(monkeypatch, tmp_path):
    made, cycles_of = [], interface.cycles_of
    monkeypatch.setattr(cache, "cache_directory", lambda: tmp_path)
    monkeypatch.setattr(interface, "cycles_of", lambda each: made.append(1) or cycles_of(each))
    return made


def test_the_tutorial_s_kernel_comes_within_3_percent_of_the_library():
    tuned = gc.tune(definer(256), dict.fromkeys(("rows", "columns", "depth"), SIZES), budget=24)
    assert tuned.cycles <= 1.03 * gk.matmul(*np.ones((2, 256, 256), np.int8))[1].cycles
    machine = Machine()
    tuned.kernel(machine, *(machine.alloc((256, 256), np.int8) for _ in range(3)))
    assert (machine.report().cycles, tuned.trials, tuned.candidates) == (tuned.cycles, 24, 125)


def test_choices_that_do_not_fit_are_skipped_and_only_an_edit_is_simulated_again(simulations):
    choices, config = {"rows": [16, 32, 64], "columns": [32]}, Config(accumulator_kib=8)
    first = gc.tune(definer(64), choices, config)
    assert (first.choice, first.trials, len(simulations)) == ({"rows": 32, "columns": 32}, 2, 2)
    assert gc.tune(definer(64), choices, config) == first
    assert len(simulations) == 2
    edited = gc.tune(definer(64, buffers=1), choices, config)
    assert len(simulations) == 2 + edited.trials > 2


def test_an_edit_to_a_declared_intrinsic_is_noticed(simulations):
    source = gc.placeholder((16, 16), "int8", "source")
    copied = gc.compute((16, 16), lambda i, j: source[i, j], "copied")

    def tuned(loads):
        def copy(p, result, source):
            p.config_ld(16)
            p.config_st(16)
            for _ in range(loads):
                p.mvin(source.address, 0)
            p.mvout(result.address, 0)

        def define(unused):
            s = gc.create_schedule(copied)
            s[copied].tensorize(s[copied].axes[0], "copy")
            return s, [source, copied]

        with patch.dict(INTRINSICS):
            gc.register_intrinsic("copy", {copied: "dram", source: "dram"}, copy)
            return gc.tune(define, {"unused": [0]}).cycles

    assert tuned(1) < tuned(9)


def test_a_wrong_winner_is_refused(monkeypatch):
    monkeypatch.setattr(commands, "_scale", lambda call: 1.0)
    with pytest.raises(gc.CompileError, match=r"'rows': 32.* is wrong in .* elements: .* C\[0, "):
        gc.tune(definer(64), {"rows": [32], "columns": [32]}, cache=False)


def test_a_module_can_be_tuned():
    define = definer(64)
    tuned = gc.tune(lambda rows: gc.lower(*define(rows, 32), fences="none"), {"rows": [16, 32]})
    assert tuned.cycles == gc.tune(define, {"rows": [16, 32], "columns": [32]}).cycles


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"rows": [256], "columns": [256]}, r"no choice compiles; for \{'rows': 256.*accumulator"),
        ({"rows": 16}, "must be a list of values"),
        ({"rows": []}, "from 1 to 100,000 combinations"),
        ({"rows": range(10**12)}, "from 1 to 100,000 combinations"),
        ([16, 32], "must list each argument's values"),
    ],
)
def test_bad_choices_are_refused(choices, words):
    with pytest.raises(gc.CompileError, match=words):
        gc.tune(definer(256), choices)
