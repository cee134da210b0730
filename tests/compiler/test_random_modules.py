"""Random programs against numpy, with the simulator as the judge of their fences.

`pytest tests/compiler/test_random_modules.py --random-modules 600` runs more of them.
"""

from dataclasses import replace
from itertools import count

import pytest

import gemmini_compiler as gc
from gemmini_compiler import _driver
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.interpreter import interpret
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_compiler._passes.commands import encode_moves
from tests.compiler.random_modules import random_case


def pytest_generate_tests(metafunc):
    cases = metafunc.config.getoption("--random-modules")
    share = {"seed": cases, "small_seed": cases // 3}
    for name in share.keys() & metafunc.fixturenames:
        metafunc.parametrize(name, range(share[name]))


def is_inserted(statement):
    return isinstance(statement, s.Call) and statement.name == "gemmini_fence"


def without_fence(module, unwanted):
    numbers = count()

    def rule(statement):
        return () if is_inserted(statement) and next(numbers) == unwanted else None

    return s.Module(tuple(replace(f, body=rewrite(f.body, rule)) for f in module.functions))


def run(case, module, **options):
    """The results, and the findings once the host has read and written every argument."""
    machine, buffers = case.machine(hazards="warn")
    gc.build(module, config=case.config, **options)(machine, *buffers)
    results = [buffer.numpy() for buffer in buffers]
    for buffer in buffers:
        buffer[...] = 0
    return results, machine.report().hazards


def test_it_agrees_with_numpy_and_needs_each_fence(seed, record_property):
    case = random_case(seed)
    lowered = gc.lower(case.module, config=case.config)
    results, findings = run(case, gc.parse_module(str(lowered)), fences="manual")
    assert findings == []
    case.check(results)
    fences = sum(is_inserted(call) for f in lowered.functions for call in find(f.body, s.Call))
    record_property("fences", fences)
    for number in range(fences):
        unsafe = without_fence(lowered, number)
        _, findings = run(case, unsafe, fences="none")
        assert "error" in {each.severity for each in findings}, f"fence {number} of\n{lowered}"
        with pytest.raises(gc.CompileError, match="before the accelerator's"):
            gc.lower(unsafe, config=case.config, fences="manual")


def interpreted(case, module):
    if not any(True for f in module.functions for _ in find(f.body, s.Command)):
        arrays = case.arrays()
        interpret(module, arrays)
        return arrays
    # Between two passes the products are commands and the moves are not yet.
    module = s.Module(tuple(encode_moves(f, case.config) for f in module.functions))
    machine, buffers = case.machine()
    interpret(module, buffers, machine)
    return [buffer.numpy() for buffer in buffers]


def test_every_pass_keeps_the_meaning_and_its_text_reads_back(small_seed):
    case = random_case(small_seed, largest=9)
    module, seen = case.module, None
    start = _driver.Pass("the start", lambda module, _: module)
    for step in (start, *_driver.lowering_passes(), *_driver.command_passes()):
        module = step.run(module, case.config)
        if (text := str(module)) != seen:
            parsed, seen = gc.parse_module(text), text
            assert str(parsed) == text, step.name
            case.check(interpreted(case, parsed))
