"""A scale and an offset for each row of a product, on every back end."""

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._driver import Example, Pipeline, emit_module, to_module
from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._ir.interpreter import interpret
from gemmini_sim import Config, Machine

M, N, K = 37, 70, 20
RANDOM = np.random.default_rng(0)
A, B = RANDOM.integers(-128, 128, (M, K), np.int8), RANDOM.integers(-128, 128, (K, N), np.int8)
OFFSETS = RANDOM.integers(-9999, 9999, N, np.int32)
SCALES = RANDOM.uniform(0.001, 0.005, N).astype(np.float32)
SUMS = np.maximum(A.astype(np.int32) @ B + OFFSETS[:M, None], 0).astype(np.float32)
EXPECTED = np.rint(SUMS * SCALES[:M, None]).clip(-128, 127).astype(np.int8)


def product(scale=lambda scales, y, _: scales[y], intrinsic="matmul"):
    a, b = gc.placeholder((M, K), "int8", "A"), gc.placeholder((K, N), "int8", "B")
    offsets, scales, k = gc.constant(OFFSETS), gc.constant(SCALES, "scales"), gc.reduce_axis(K)

    def element(y, x):
        total = gc.sum(a[y, k].astype("int32") * b[k, x].astype("int32"), k) + offsets[y]
        return gc.requantize(gc.maximum(total, 0), scale(scales, y, x))

    c = gc.compute((M, N), element, "C")
    s = gc.create_schedule(c)
    if intrinsic:
        (yo, yi), (xo, xi), (ko, ki) = (s[c].split(axis, 16) for axis in s[c].axes)
        s[c].reorder(yo, xo, ko, yi, xi, ki)
        s[c].accumulate(yo if intrinsic == "matmul" else xo)
        for each in (a, b) if intrinsic == "matmul" else ():
            s[c].stage(each, ko)
        s[c].tensorize(yi, intrinsic)
    return to_module(s, [a, b, c])


@pytest.mark.parametrize("intrinsic", ["matmul", None], ids=["accelerator", "host"])
def test_in_the_jit_the_interpreter_and_text(intrinsic, tmp_path):
    config, result = Config.preset("lean"), np.zeros_like(EXPECTED)
    lowered = gc.lower(product(intrinsic=intrinsic), config=config)
    interpret(lowered, [A, B, result], meaning)
    np.testing.assert_array_equal(result, EXPECTED)
    gc.export(lowered, tmp_path / "rows.ir", "ir", config)
    gc.export(gc.load_module(tmp_path / "rows.ir"), tmp_path / "rows.bundle", "bundle", config)
    machine = Machine(config)
    c = machine.alloc((M, N), np.int8)
    gc.load_bundle(tmp_path / "rows.bundle")(machine, machine.array(A), machine.array(B), c)
    np.testing.assert_array_equal(c, EXPECTED)
    assert (machine.report().macs > 0, machine.report().hazards) == (bool(intrinsic), [])


def test_on_riscv(via, cli, tmp_path):
    example = Example({0: A, 1: B}, {2: EXPECTED})
    elf = emit_module(product(), Pipeline(Config()), "elf", via=via, example=example)
    (tmp_path / "rows.elf").write_bytes(elf)
    status, output, _ = cli("run", "rows.elf")
    assert (status, output.splitlines()[1:]) == (0, ["verified"]), output


@pytest.mark.parametrize(
    ("build", "settings", "words"),
    [
        (lambda: product(lambda scales, _, x: scales[x]), {}, "a store has one scale"),
        (lambda: product(lambda scales, y, _: scales[y] * 2), {}, "not in a constant"),
        (lambda: product(lambda _, y, x: gc.placeholder((M,), "float32")[y]), {}, "not in a const"),
        (lambda: product(intrinsic="loop_ws"), {}, "is not the intrinsic loop_ws"),
        (product, {"has_store_scale": False}, "needs has_store_scale"),
    ],
)
def test_a_scale_that_the_store_cannot_apply_is_refused(build, settings, words):
    with pytest.raises(gc.CompileError, match=words):
        gc.build(build(), config=Config(**settings))
