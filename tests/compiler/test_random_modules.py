"""Random programs against numpy, with the simulator as the judge of their fences.

`pytest tests/compiler/test_random_modules.py --random-modules 600` runs more of them.
"""

from dataclasses import replace

import pytest

import gemmini_compiler as gc
from gemmini_compiler import _driver
from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.interpreter import interpret
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_compiler._passes.commands import encode_moves
from gemmini_compiler._passes.fences import place_fences
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._site import Site
from tests.compiler.random_modules import random_case


def pytest_generate_tests(metafunc):
    cases = metafunc.config.getoption("--random-modules")
    share = {"seed": cases, "small_seed": cases // 3}
    for name in share.keys() & metafunc.fixturenames:
        metafunc.parametrize(name, range(share[name]))


def with_fences(module, change):
    """The module with `change(call)` in place of each fence that the compiler inserted."""

    def rule(call):
        return change(call) if isinstance(call, s.Call) and call.name == "gemmini_fence" else None

    return s.Module(tuple(replace(f, body=rewrite(f.body, rule)) for f in module.functions))


def run(case, kernel, skipped=None):
    """The results, and the findings once the host has read and written every argument.

    The commands of the site `skipped` never reach the machine.
    """
    machine, buffers = case.machine(hazards="warn")
    if skipped:
        submit, site = simulator_of(machine).submit, simulator_of(machine).site_id(skipped)
        simulator_of(machine).submit = lambda rows: submit(rows[rows[:, -1] != site])
    kernel(machine, *buffers)
    results = [buffer.numpy() for buffer in buffers]
    for buffer in buffers:
        buffer[...] = 0
    return results, machine.report().hazards


def test_it_agrees_with_numpy_and_needs_each_fence(seed, record_property):
    case, sites = random_case(seed), []

    def numbered(call):
        sites.append(Site(f"fence {len(sites)}"))
        return (replace(call, site=sites[-1]),)

    lowered = with_fences(gc.lower(case.module, config=case.config), numbered)
    kernel = gc.build(lowered, config=case.config, fences="manual")
    results, findings = run(case, kernel)
    assert findings == []
    case.check(results)
    record_property("fences", len(sites))
    for site in sites:
        _, findings = run(case, kernel, skipped=site)
        assert "error" in {each.severity for each in findings}, f"{site} of\n{lowered}"
        unsafe = with_fences(lowered, lambda call, site=site: () if call.site == site else None)
        with pytest.raises(gc.CompileError, match="before the accelerator's"):
            place_fences(unsafe, "manual")


def interpreted(case, module):
    if all(each.funct == Funct.FENCE for f in module.functions for each in find(f.body, s.Command)):
        arrays = case.arrays()
        interpret(module, arrays, meaning)
        return arrays
    # Between two passes the products are commands and the moves are not yet.
    module = s.Module(tuple(encode_moves(f, case.config) for f in module.functions))
    # Until it is hoisted, every product has a config_ex of its own.
    machine, buffers = case.machine(ignore=["config-after-compute"])
    interpret(module, buffers, meaning, machine)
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
