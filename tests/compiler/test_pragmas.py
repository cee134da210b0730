"""Prologues and epilogues, and the fences that the compiler places or demands."""

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_sim import HazardError, Machine

LEVELS = "yo", "xo", "ko"


def trace(stage, loop, log):
    for position in ("prologue", "epilogue"):
        name = f"{loop.name}_{position}"
        gc.register_extern(name, lambda name=name: log.append(name))
        stage.pragma(loop, position, name)


@pytest.mark.parametrize(("level", "runs"), [("yo", 1), ("xo", 2), ("ko", 6)])
def test_a_pragma_runs_once_for_each_run_of_its_loop(kit, level, runs):
    case, log = kit.tiled_matmul(20, 40, 50), []
    trace(case.stage, getattr(case, level), log)
    a, b, result = kit.run(case.s, case.tensors)
    assert log == [f"{level}_prologue", f"{level}_epilogue"] * runs
    np.testing.assert_array_equal(result, a @ b)


@pytest.mark.parametrize(("shape", "rows", "columns"), [((20, 40, 50), 2, 3), ((1, 1, 1), 1, 1)])
def test_pragmas_at_every_level_nest(kit, shape, rows, columns):
    case, log = kit.tiled_matmul(*shape), []
    for level in LEVELS:
        trace(case.stage, getattr(case, level), log)
    kit.run(case.s, case.tensors)
    row = ["xo_prologue", *["ko_prologue", "ko_epilogue"] * columns, "xo_epilogue"]
    assert log == ["yo_prologue", *row * rows, "yo_epilogue"]


def test_pragmas_on_one_loop_run_in_the_order_given(kit):
    case, log = kit.tiled_matmul(), []
    for name in ("first", "second"):
        gc.register_extern(name, lambda name=name: log.append(name))
        case.stage.pragma(case.yo, "epilogue", name)
    kit.run(case.s, case.tensors)
    assert log == ["first", "second"]


def test_a_function_sees_all_the_commands_before_it(kit):
    case, machine, rows_done = kit.tiled_matmul(48, 16, 16), Machine(), []
    _, buffers = kit.operands(machine, case.tensors)
    gc.register_extern("look", lambda: rows_done.append(buffers[-1].numpy().any(axis=1).sum()))
    case.stage.pragma(case.xo, "epilogue", "gemmini_fence")
    case.stage.pragma(case.xo, "epilogue", "look")
    gc.build(case.s, case.tensors)(machine, *buffers)
    assert rows_done == [16, 32, 48]


@pytest.mark.parametrize(
    ("level", "position", "own", "is_enough"),
    [
        ("yo", "prologue", 1, False),
        ("yo", "epilogue", 1, True),
        ("xo", "prologue", 2, False),
        ("xo", "epilogue", 2, True),
        ("ko", "prologue", 6, False),
        ("ko", "epilogue", 6, False),
    ],
)
def test_the_compiler_and_the_simulator_agree_on_each_fence(kit, level, position, own, is_enough):
    case, machine = kit.tiled_matmul(), Machine()
    case.stage.pragma(getattr(case, level), position, "gemmini_fence")
    kit.run(case.s, case.tensors, machine)
    assert machine.report().fences == own + (not is_enough)
    if is_enough:
        kit.run(case.s, case.tensors, fences="manual")
        return
    with pytest.raises(gc.CompileError, match="host reads C"):
        gc.lower(case.s, case.tensors, fences="manual")
    with pytest.raises(HazardError, match="host reads C"):
        kit.run(case.s, case.tensors, fences="none")


def test_a_refusal_names_the_buffer_both_accesses_and_the_fix(kit):
    case = kit.tiled_matmul()
    with pytest.raises(gc.CompileError) as refusal:
        gc.build(case.s, case.tensors, fences="manual")
    headline, write, read, fix = str(refusal.value).splitlines()
    assert headline == "host reads C before the accelerator's write is visible"
    assert write.startswith("  write  mvout, C[0:32, 0:48], in loop xo (conftest.py:")
    assert read == "  read   host, C[0:32, 0:48], on return"
    assert fix == '  fix    s[C].pragma(yo, "epilogue", "gemmini_fence")'


@pytest.mark.parametrize(("declared", "fences"), [(True, 1), (False, 2)])
def test_a_users_function_counts_as_a_fence_only_if_declared(kit, declared, fences):
    case, machine = kit.tiled_matmul(), Machine()
    gc.register_extern("wait", machine.fence, fences=declared)
    case.stage.pragma(case.yo, "epilogue", "wait")
    kit.run(case.s, case.tensors, machine)
    assert machine.report().fences == fences


@pytest.fixture
def chain(kit):
    a, b = gc.placeholder((24, 24), "int8", "A"), gc.placeholder((24, 24), "int8", "B")
    t = kit.product(a, b, "T", lambda total, y, x: gc.requantize(total, 1 / 512))
    u = kit.product(b, a, "U", lambda total, y, x: gc.requantize(total, 1 / 512))
    c = kit.product(t, u)
    s = gc.create_schedule(c)
    for result, left, right in ((t, a, b), (u, b, a), (c, t, u)):
        kit.tile(s[result], left, right)
    return s, [a, b, c]


def test_independent_producers_share_one_fence(kit, chain):
    machine = Machine()
    a, b, result = kit.run(*chain, machine)
    t, u = (np.clip(np.rint(each / 512), -128, 127) for each in (a @ b, b @ a))
    np.testing.assert_array_equal(result, t @ u)
    assert machine.report().fences == 2


def test_a_consumer_without_a_fence_is_a_race(kit, chain):
    with pytest.raises(gc.CompileError, match=r"(?s)mvin reads T .* s\[T\]\.pragma\(yo"):
        gc.lower(*chain, fences="manual")
    with pytest.raises(HazardError) as race:
        kit.run(*chain, fences="none")
    assert race.value.hazard.kind == "load-after-store"
