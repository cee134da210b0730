"""Reductions in blocks of registers give the bits of plain loops."""

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._driver import Example, Pipeline, emit_module, to_module
from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._ir import Reduce
from gemmini_compiler._ir.interpreter import interpret
from gemmini_sim import Config, Machine


def test_every_back_end_gives_the_interpreters_bits(via, cli, tmp_path):
    random = np.random.default_rng(0)
    a, b = gc.placeholder((7, 40), "float32"), gc.placeholder((9, 40), "float32")
    n, k = gc.placeholder((7, 40), "int8"), gc.reduce_axis(40)
    arrays = [random.standard_normal(each.shape, np.float32) for each in (a, b)]
    arrays[0][1, 5], arrays[0][2], arrays[0][3] = np.nan, -0.0, -np.inf
    arrays.append(random.integers(-128, 128, n.shape, np.int8))
    results = [
        gc.compute((7, 9), lambda y, x: Reduce(a[y, k] * b[x, k], (k,), "fma") + b[x, 0]),
        gc.compute((7, 9), lambda y, x: gc.sum(a[y, k] * b[x, k], k)),
        gc.compute((7,), lambda y: gc.sum(a[y, k], k)),
        gc.compute((7,), lambda y: gc.max(a[y, k], k)),
        gc.compute((7,), lambda y: gc.max(n[y, k], k)),
        gc.compute((7,), lambda y: -gc.max(gc.exp(a[y, k]), k)),
    ]
    module = to_module(gc.create_schedule(*results), [a, b, n, *results])
    given = dict(enumerate(arrays))
    found = Pipeline(Config()).build(module).run_on(Machine(), given)
    expected = [np.zeros(each.shape, each.dtype) for each in results]
    interpret(module, arrays + expected, meaning)
    for ours, theirs in zip(found.values(), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    elf = emit_module(module, Pipeline(Config()), "elf", via=via, example=Example(given, found))
    (tmp_path / "host.elf").write_bytes(elf)
    assert cli("run", "host.elf")[1].splitlines()[1:] == ["verified"]


@pytest.mark.parametrize(("op", "most"), [("fma", 2.5), ("+", 3.7)])
def test_a_product_takes_few_cycles_a_term(op, most, cli, tmp_path):
    a, k = gc.placeholder((32, 64), "float32"), gc.reduce_axis(64)
    c = gc.compute((32, 32), lambda y, x: Reduce(a[y, k] * a[x, k], (k,), op))
    gc.export(gc.lower(gc.create_schedule(c)), tmp_path / "host.elf", "elf")
    assert int(cli("run", "host.elf")[1].split()[2]) < most * 32 * 32 * 64
