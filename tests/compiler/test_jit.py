"""Calling native kernels."""

import signal
import sys

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._runtime.jit import BUFFER_ROWS, NativeCode
from gemmini_sim import Config, GemminiError, Machine
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.encoding import Funct


def test_commands_arrive_in_full_batches_with_gaps(kit, monkeypatch):
    case, machine, batches = kit.tiled_matmul(512, 512, 512), Machine(), []
    _, buffers = kit.operands(machine, case.tensors)
    monkeypatch.setattr(simulator_of(machine), "submit", lambda rows: batches.append(rows.copy()))
    gc.build(case.s, case.tensors)(machine, *buffers)
    configs, per_product, stores, flush_and_fence = 3, 4, 32**2, 2
    assert sum(map(len, batches)) == configs + per_product * 32**3 + stores + flush_and_fence
    # While the code is cold, a batch ends at each cache miss.
    assert [len(batch) for batch in batches[-4:-1]] == [BUFFER_ROWS] * 3
    gaps = np.concatenate(batches)[:, 3]
    assert gaps.min() == 1
    assert 2 < gaps.mean() < 6


@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt(), StopIteration()])
def test_an_exception_stops_the_kernel_and_comes_out(kit, error):
    case, machine, failures, calls = kit.tiled_matmul(), Machine(), [error], []

    def fail_once():
        calls.append(1)
        if failures:
            raise failures.pop()

    gc.register_extern("fail_once", fail_once)
    case.stage.pragma(case.ko, "prologue", "fail_once")
    (a, b), buffers = kit.operands(machine, case.tensors)
    kernel = gc.build(case.s, case.tensors)
    with pytest.raises(type(error)) as caught:
        kernel(machine, *buffers)
    assert caught.value is error
    assert calls == [1]
    kernel(machine, *buffers)
    np.testing.assert_array_equal(buffers[-1].numpy(), a @ b)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_signal_during_native_code_is_not_lost(kit, monkeypatch):
    # With `len` for a simulator, nearly all the time is native, and the run would take minutes.
    case, machine = kit.tiled_matmul(1 << 15, 1 << 15, 1 << 15), Machine(values=False)
    buffers = [machine.alloc(each.shape, each.dtype) for each in case.tensors]
    monkeypatch.setattr(simulator_of(machine), "submit", len)
    kernel = gc.build(case.s, case.tensors)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            kernel(machine, *buffers)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_wrong_arguments_are_refused_before_any_command(kit):
    case, machine = (
        kit.tiled_matmul(16, 16, 16, lambda total, y, x: gc.requantize(total)),
        Machine(),
    )
    _, (a, b, c) = kit.operands(machine, case.tensors)
    kernel = gc.build(case.s, case.tensors)
    for arguments, cause in (
        ((a, b, c), "must be a Machine"),
        ((machine, a, b), "takes the buffers A, B, C"),
        ((machine, a.numpy(), b, c), "buffer of this machine"),
        ((Machine(), a, b, c), "buffer of this machine"),
        ((machine, a, b, machine.alloc((16, 16), np.int32)), "C must be int8"),
        ((machine, a, machine.alloc((16, 8), np.int8), c), r"shape \(16, 16\)"),
        ((machine, a, b, a), "cannot overlap A"),
        ((Machine(Config(dim=8)), a, b, c), "built for dim 16"),
    ):
        with pytest.raises(GemminiError, match=cause):
            kernel(*arguments)
    assert machine.report().commands == 0


def test_registers_loops_and_choices():
    n, total, i = x.Register("n", 100), x.Register("total", 1000), x.Var("i", 3)
    show = s.Command(Funct.MVIN, n * 10 + i, x.select(n > 0, total // n, 77))
    step = s.Assign(n, n + 1), s.Assign(total, total + n * n)
    body = show, s.While(n < i * 2, (show, *step)), s.If(i < 2, (), step), show
    batches = []
    code = NativeCode(s.Function("f", (), (), (s.For(i, x.Const(3), body),)))
    code.run(
        [], lambda rows: batches.extend(rows[:, 1:3].tolist()), print, abs, np.zeros(1, np.int64)
    )
    expected = [[0, 77], [0, 77], [1, 77], [1, 77], [11, 1], [21, 2]]
    assert batches == [*expected, [22, 2], [22, 2], [32, 4], [52, 11]]
