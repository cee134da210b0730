"""LOOP_WS and LOOP_CONV_WS as intrinsics, against numpy."""

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._ir.interpreter import interpret
from gemmini_sim import Config, Machine

SCALE = 1 / 512


def wide(element):
    return element.astype("int32")


def finished(total, form):
    if form == "raw":
        return total
    return gc.requantize(gc.maximum(total, 0) if form == "relu" else total, SCALE)


def expected(total, form):
    if form == "raw":
        return total
    total = np.maximum(total, 0) if form == "relu" else total
    return np.clip(np.rint(total.astype(np.float32) * np.float32(SCALE)), -128, 127)


def tiled(stage, sizes, intrinsic):
    """Cut each axis, and give the inner halves to a hardware loop."""
    outer, inner = zip(*map(stage.split, stage.axes, sizes), strict=True)
    stage.reorder(*outer, *inner)
    stage.accumulate([axis for axis in outer if not axis.reduces][-1])
    stage.tensorize(inner[0], intrinsic)
    return outer


def run(kit, s, tensors, dim):
    """As `kit.run`. The interpreter must agree, on the lowered module read back from its text."""
    config = Config(dim=dim)
    *inputs, result = kit.run(s, tensors, Machine(config))
    arrays = [array.astype(tensor.dtype) for array, tensor in zip(inputs, tensors, strict=False)]
    defined = np.zeros_like(result)
    interpret(gc.parse_module(str(gc.lower(s, tensors, config))), [*arrays, defined], meaning)
    np.testing.assert_array_equal(defined, result)
    return *inputs, result


def matmul(m, n, k, transposed="", bias=None, form="raw"):
    a = gc.placeholder((k, m) if "a" in transposed else (m, k), "int8", "A")
    b = gc.placeholder((n, k) if "b" in transposed else (k, n), "int8", "B")
    d = gc.placeholder((n,) if bias == "row" else (m, n), "int8" if bias == "low" else "int32", "D")
    r = gc.reduce_axis(k)

    def element(y, x):
        left = a[r, y] if "a" in transposed else a[y, r]
        right = b[x, r] if "b" in transposed else b[r, x]
        total = gc.sum(wide(left) * wide(right), r)
        return finished(total + wide(d[x] if bias == "row" else d[y, x]) if bias else total, form)

    return [a, b, *([d] if bias else []), gc.compute((m, n), element, "C")]


@pytest.mark.parametrize("seed", range(40))
def test_matmul_loop_equals_numpy(kit, seed):
    random = np.random.default_rng(seed)
    dim = int(random.choice([4, 8, 16, 32]))
    shape = [
        int(random.choice([1, dim, random.integers(1, 5 * dim)], p=[0.1, 0.1, 0.8])) for _ in "mnk"
    ]
    transposed = random.choice(["", "a", "b"])
    bias, form = (
        random.choice([None, "row", "matrix", "low"]),
        random.choice(["raw", "scale", "relu"]),
    )
    tensors = matmul(*shape, transposed, bias, form)
    s = gc.create_schedule(tensors[-1])
    tiled(s[tensors[-1]], random.integers(dim // 2, 4 * dim, 3), "loop_ws")
    a, b, *d, c = run(kit, s, tensors, dim)
    total = (a.T if transposed == "a" else a) @ (b.T if transposed == "b" else b) + sum(d)
    np.testing.assert_array_equal(c, expected(total, form))


def test_a_column_with_one_bias(kit):
    tensors = matmul(40, 1, 20, bias="row")
    s = gc.create_schedule(tensors[-1])
    tiled(s[tensors[-1]], (32, 32, 32), "loop_ws")
    a, b, d, c = run(kit, s, tensors, 16)
    np.testing.assert_array_equal(c, a @ b + d)


def test_an_operand_that_fits_is_loaded_once(kit):
    tensors = matmul(512, 64, 128, form="scale")
    s = gc.create_schedule(tensors[-1])
    tiled(s[tensors[-1]], (64, 64, 64), "loop_ws")
    machine = Machine()
    a, b, c = kit.run(s, tensors, machine)
    np.testing.assert_array_equal(c, expected(a @ b, "scale"))
    assert machine.report().traffic["loaded_bytes"] == a.size + b.size


def test_both_loops_mix_with_fine_grained_nests(kit):
    a, b, first = matmul(70, 40, 40, form="scale")
    second = kit.product(first, b, "second", lambda total, y, x: finished(total, "scale"))
    third = kit.product(second, b, "third", lambda total, y, x: finished(total, "scale"))
    last = kit.product(third, b, "last")
    s = gc.create_schedule(last)
    tiled(s[first], (32, 48, 24), "loop_ws")
    kit.tile(s[second], first, b)
    tiled(s[third], (48, 16, 48), "loop_ws")
    kit.tile(s[last], third, b)
    left, right, result = kit.run(s, [a, b, last])
    for _ in range(3):
        left = expected(left @ right, "scale").astype(np.int32)
    np.testing.assert_array_equal(result, left @ right)


def convolution(image, kernel, filters, stride, dilation, pad, bias, form="relu", edge=0):
    x = gc.placeholder(image, "int8", "X")
    w = gc.placeholder((*kernel, image[3], filters), "int8", "W")
    d = gc.placeholder((filters,), "int32", "D")
    r, s, c = map(gc.reduce_axis, w.shape[:3], "rsc")
    size = [(image[1 + n] + 2 * pad - (kernel[n] - 1) * dilation - 1) // stride + 1 for n in (0, 1)]

    def element(n, y, z, f):
        row, column = y * stride + r * dilation - pad, z * stride + s * dilation - pad
        inside = (row >= edge) & (row < image[1]) & (column >= 0) & (column < image[2])
        total = gc.sum(
            wide(gc.select(inside, x[n, row, column, c], 0)) * wide(w[r, s, c, f]), (r, s, c)
        )
        return finished(total + d[f] if bias else total, form)

    return [x, w, *([d] if bias else []), gc.compute((image[0], *size, filters), element, "Y")]


def convolved(x, w, stride, dilation, pad):
    padded = np.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    reach = [(size - 1) * dilation + 1 for size in w.shape[:2]]
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (1, 2))
    return np.einsum(
        "nyxcrs,rscf->nyxf", windows[:, ::stride, ::stride, :, ::dilation, ::dilation], w
    )


@pytest.mark.parametrize("seed", range(60))
def test_conv_loop_equals_numpy(kit, seed):
    random = np.random.default_rng(seed)

    def draw(*limits):
        return [int(random.integers(1, limit + 1)) for limit in limits]

    dim = int(random.choice([4, 8, 16, 32]))
    stride, dilation, pad, *kernel = draw(3, 2, 3, 3, 4)
    pad -= 1
    if seed % 10 == 0:
        stride, pad, kernel = 2, 0, [1, 1]
    images, height, width, channels, filters = draw(2, 8, 20, 2 * dim if seed % 3 else 3, 3 * dim)
    image = (
        images,
        height + stride + (kernel[0] - 1) * dilation,
        width + (kernel[1] - 1) * dilation,
        channels,
    )
    tensors = convolution(image, kernel, filters, stride, dilation, pad, bias=seed % 2)
    s = gc.create_schedule(tensors[-1])
    tiled(s[tensors[-1]], draw(2, 6, 20, 2 * dim, 4, 5, 2 * dim), "loop_conv_ws")
    x, w, *d, y = run(kit, s, tensors, dim)
    np.testing.assert_array_equal(
        y, expected(convolved(x, w, stride, dilation, pad) + sum(d), "relu")
    )


def test_no_later_load_races_with_the_rows_that_a_strided_loop_never_reads(kit):
    *inputs, y = convolution((1, 14, 14, 16), (3, 3), 16, 2, 1, 1, bias=False)
    a, b, c = matmul(256, 16, 16)
    s = gc.create_schedule(y, c)
    tiled(s[y], y.shape + inputs[1].shape[:3], "loop_conv_ws")
    tiled(s[c], (256, 16, 16), "loop_ws")
    *_, left, right, _, result = kit.run(s, [*inputs, a, b, y, c])
    np.testing.assert_array_equal(result, left @ right)


def small_convolution(**options):
    return convolution((1, 40, 40, 16), (3, 3), 16, 1, 1, 1, bias=True, **options)


SMALL = 1, 4, 4, 16, 3, 3, 16


@pytest.mark.parametrize(
    ("define", "sizes", "intrinsic", "cause"),
    [
        (
            lambda: matmul(128, 128, 16),
            (128, 128, 16),
            "loop_ws",
            "loop yi .* 1024 accumulator rows, .* has 512",
        ),
        (
            lambda: matmul(64, 64, 2048),
            (64, 64, 2048),
            "loop_ws",
            "loop yi .* 16384 scratchpad rows, .* has 8192",
        ),
        (lambda: matmul(32, 32, 32, "ab"), (32, 32, 32), "loop_ws", "A and B are both transposed"),
        (
            lambda: matmul(32, 32, 32, form="relu"),
            (32, 32, 32),
            "loop_conv_ws",
            r"but the intrinsic does output\[",
        ),
        (small_convolution, SMALL, "loop_ws", "nest of 3 loops"),
        (small_convolution, (1, 40, 40, 16, 3, 3, 16), "loop_conv_ws", "1600 accumulator rows"),
        (lambda: small_convolution(form="raw"), SMALL, "loop_conv_ws", "stores only int8"),
        (lambda: small_convolution(edge=1), SMALL, "loop_conv_ws", "not one of their edges"),
    ],
)
def test_what_a_loop_cannot_do_is_refused(define, sizes, intrinsic, cause):
    tensors = define()
    s = gc.create_schedule(tensors[-1])
    tiled(s[tensors[-1]], sizes, intrinsic)
    with pytest.raises(gc.CompileError, match=cause):
        gc.lower(s, tensors)


@pytest.mark.parametrize(
    ("step", "config", "cause"),
    [
        (lambda stage, a, ko: stage.stage(a, ko), Config(), "do not stage A"),
        (
            lambda stage, a, ko: stage.pragma(ko, "epilogue", "gemmini_fence"),
            Config(),
            "consumes loop ko",
        ),
        (lambda stage, a, ko: None, Config.preset("lean"), "has_full_width_reads is off"),
    ],
)
def test_steps_and_configs_that_a_loop_cannot_follow(step, config, cause):
    tensors = matmul(64, 64, 64)
    s = gc.create_schedule(tensors[-1])
    step(s[tensors[-1]], tensors[0], tiled(s[tensors[-1]], (32, 32, 32), "loop_ws")[2])
    with pytest.raises(gc.CompileError, match=cause):
        gc.lower(s, tensors, config)
