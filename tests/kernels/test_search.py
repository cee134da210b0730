"""What the tuner tries after its first candidates, and that all of it is right."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._driver import Pipeline
from gemmini_compiler._tuning import trials as _tuner
from gemmini_compiler._tuning.trials import Candidate
from gemmini_kernels._operators import reference
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.conv.schedule import ConvChoice
from gemmini_kernels._operators.matmul.schedule import Matmul, MatmulChoice
from gemmini_kernels._operators.problem import run
from gemmini_kernels._operators.windows import Window
from gemmini_sim import Config, Machine
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.encoding import Funct, Selector
from tests.kernels import cases

CONFIG = Config()


@dataclass(frozen=True)
class Toy:
    kind: str
    size: int
    varied: bool = False

    def variations(self, config):
        yield replace(self, varied=True)


def toy_search(candidates, cycles, budget):
    modest = Candidate(Toy("modest", 0), 9000, float("inf"))
    return _tuner.search([*candidates, modest], lambda toy: lambda: cycles(toy), CONFIG, budget, id)


def test_a_kind_that_its_estimates_flatter_is_given_up():
    flattered = [Candidate(Toy("flattered", n), 100 + n) for n in range(30)]
    sound = [Candidate(Toy("sound", n), 160 - n) for n in range(30)]

    def cycles(toy):
        return (300 + toy.size if toy.kind == "flattered" else 160 - toy.size) + toy.varied

    tuned = toy_search([sound[0], *flattered, *sound[1:]], cycles, 8)
    assert (tuned.choice, tuned.trials) == (Toy("sound", 29), 8)


def test_the_best_is_varied_and_nothing_is_tried_twice_or_below_its_floor():
    tried = []

    def cycles(toy):
        tried.append(toy)
        return 100 + toy.size - toy.varied

    candidates = [Candidate(Toy("a", n), 100, floor=98 + n) for n in range(9)]
    tuned = toy_search(candidates, cycles, 16)
    assert tried == [Toy("a", 0), Toy("a", 1), Toy("a", 0, varied=True)]
    assert (tuned.choice, tuned.cycles) == (tried[-1], 99)


@pytest.mark.parametrize("dim", [8, 16, 32])
@pytest.mark.parametrize("operator", ["matmul", "conv2d"])
def test_variations_equal_numpy(operator, dim, monkeypatch, request):
    any_kernel, varied = cases.any_kernel, []

    def vary(draw, case):
        choice, kernel = any_kernel(draw, case)
        others = list(choice.variations(case.config))
        for other in draw.sample(others, len(others)):
            try:
                kernel = Pipeline(case.config).build(case.problem.define(other, case.config))
            except gc.CompileError:
                continue
            varied.append(other)
            return other, kernel
        return choice, kernel

    monkeypatch.setattr(cases, "any_kernel", vary)
    for seed in range(request.config.getoption("--random-operators") or 5):
        cases.check(operator, dim, 2 * seed + 1)
    assert varied


@pytest.mark.parametrize(("size", "stride", "channels"), [(3, 2, 3), (11, 4, 3), (5, 1, 1)])
def test_windows_read_whole_from_dram_equal_numpy(size, stride, channels):
    draw, window = cases.Draw(size), Window.of(size, stride, (1, 0, 2, 0))
    image, weights = draw.int8(1, 23, 83, channels), draw.int8(size, size, channels, 20)
    problem = Conv(size=(23, 83), cin=channels, cout=20, window=window, scale=0.002)
    choice = next(c.choice for c in problem.candidates(CONFIG) if c.choice.form == "windows")
    machine = Machine()
    result = run(
        problem, Pipeline(CONFIG).build(problem.define(choice, CONFIG)), machine, [image, weights]
    )
    np.testing.assert_array_equal(result, reference.conv2d(image, weights, window, scale=0.002))
    assert machine.report().hazards == []


def test_a_ragged_compute_costs_only_its_rows():
    def cycles(rows):
        choice = MatmulChoice(compute_rows=16, computes=6, width=4, depth=4, a="panel")
        module = Matmul(m=rows, n=128, k=1024).define(choice, CONFIG)
        return _tuner.cycles_of(Pipeline(CONFIG).build(module))

    assert cycles(86) < 0.93 * cycles(96)


def commands_of(problem, choice):
    kernel, batches = Pipeline(CONFIG).build(problem.define(choice, CONFIG)), []
    machine = Machine(hazards="off", values=False)
    simulator_of(machine).submit = lambda rows: batches.append(rows.copy())
    kernel.run(machine)
    return np.concatenate(batches)


def test_the_next_panel_loads_during_every_tile_of_this_one():
    choice = MatmulChoice(compute_rows=16, computes=8, width=4, depth=4, a="two panels", b="all")
    commands = commands_of(Matmul(m=256, n=256, k=64), choice)
    is_load = np.isin(commands[:, 0], (Funct.MVIN, Funct.MVIN2, Funct.MVIN3))
    passes_before = np.cumsum(commands[:, 0] == Funct.PRELOAD)
    first = commands[is_load][0, 1]
    second_panel = (
        is_load & (commands[:, 1] - first >= 128 * 64) & (commands[:, 1] - first < 256 * 64)
    )
    assert set(passes_before[second_panel] // (8 * 4 * 4)) >= {0, 1, 2}


def test_pooled_tiles_of_two_widths_configure_the_array_once():
    problem = Conv(size=(16, 56), cin=16, cout=32, window=Window.of(3, 1, 1), pool=Window.of(2, 2))
    choice = ConvChoice(form="lines", height=4, width=15, compute_rows=16, filters=2, depth=1)
    commands = commands_of(problem, choice)
    settings = commands[commands[:, 0] == Funct.CONFIG, 1]
    assert np.count_nonzero(settings % 4 == Selector.EXECUTE) == 1
