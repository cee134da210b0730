"""Epilogues, look-ups and the normaliser's stages."""

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_sim import Config, GemminiError, Machine

RANDOM = np.random.default_rng(0)


def run(s, tensors, arrays, config=None):
    machine = Machine(config or Config())
    out = machine.alloc(tensors[-1].shape, tensors[-1].dtype)
    gc.build(s, tensors, machine.config)(machine, *map(machine.array, arrays), out)
    return out.numpy(), machine.report()


@pytest.mark.parametrize("intrinsic", ["matmul", "loop_ws"])
@pytest.mark.parametrize(
    ("has_bias", "low", "high", "uses_host"),
    [(False, 0, 127, False), (True, -128, 127, True), (True, 0, 60, True), (False, -9, 60, True)],
)
def test_bias_residual_and_clamp(intrinsic, has_bias, low, high, uses_host):
    a, b, r = (gc.placeholder((32, 32), "int8", name) for name in "abr")
    bias, k = gc.placeholder((32,), "int32", "bias"), gc.reduce_axis(32)
    r = gc.placeholder((32, 32), "int32", "r") if intrinsic == "loop_ws" else r

    def element(y, x):
        total = gc.sum(a[y, k].astype("int32") * b[k, x].astype("int32"), k)
        total = (total + bias[x] if has_bias else total) + r[y, x].astype("int32")
        return gc.minimum(gc.maximum(gc.requantize(total, 0.25), low), high)

    c = gc.compute((32, 32), element, "c")
    s = gc.create_schedule(c)
    (yo, yi), (xo, xi), (ko, ki) = (s[c].split(axis, 16) for axis in s[c].axes)
    s[c].reorder(yo, xo, ko, yi, xi, ki)
    s[c].accumulate(xo)
    for each in (a, b) if intrinsic == "matmul" else ():
        s[c].stage(each, ko)
    s[c].tensorize(yi, intrinsic)
    arrays = [RANDOM.integers(-9, 9, each.shape, each.dtype) for each in (a, b, r, bias)]
    sums = arrays[0].astype(int) @ arrays[1] + arrays[2] + has_bias * arrays[3]
    for _ in "ab":  # Lowering leaves the schedule as it was.
        found, report = run(s, [a, b, r, bias, c], arrays)
        np.testing.assert_array_equal(found, np.rint(sums / 4).clip(low, high))
    assert bool(report.host_function_cycles) == uses_host


@pytest.mark.parametrize("dtype", ["int8", "int32"])
@pytest.mark.parametrize("kind", ["softmax", "layernorm"])
def test_the_normaliser_gives_the_hosts_values(kind, dtype):
    x = gc.placeholder((20, 70), dtype, "x")
    y = getattr(gc, kind)(x, 0.03)
    array, s = RANDOM.normal(9, 30, x.shape).astype(dtype), gc.create_schedule(y)
    on_host, _ = run(s, [x, y], [array])
    s[y].tensorize(s[y].axes[0], kind)
    found, report = run(s, [x, y], [array], Config(has_normalizations=True))
    np.testing.assert_array_equal(found, on_host)
    assert not report.host_function_cycles
    real = (array - array.mean(1, keepdims=True)) / array.std(1, keepdims=True) / 0.03
    if kind == "softmax":
        real = 127 * np.exp(array * 0.03) / np.exp(array * 0.03).sum(1, keepdims=True)
    assert np.abs(found - real.clip(-128, 127)).max() < 6


def test_the_normaliser_takes_whole_tensors():
    y = gc.softmax(gc.placeholder((4, 8), "int8"), 0.1)
    s = gc.create_schedule(y)
    s[y].tensorize(s[y].axes[1], "softmax")
    with pytest.raises(gc.CompileError, match="outermost loop"):
        gc.lower(s)


def test_a_look_up_checks_its_index():
    table, x = gc.constant(np.float32([5, 6, 7])), gc.placeholder((4,), "int8")
    y = gc.compute((4,), lambda i: gc.lookup(table, x[i]))
    assert run(gc.create_schedule(y), [x, y], [np.int8([2, 0, 1, 2])])[0].tolist() == [7, 5, 6, 7]
    with pytest.raises(GemminiError, match="outside"):
        run(gc.create_schedule(y), [x, y], [np.int8([2, 0, -1, 2])])
