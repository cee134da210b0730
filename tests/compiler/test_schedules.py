"""Any legal schedule gives numpy's result, with no finding."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmini_compiler as gc
from gemmini_sim import Config, Machine


def scatter(data, stage, dim, operands):
    """Split each loop again at random, order them at random, and stage at random levels."""
    outer, inner = [], []
    for loop in stage.axes:
        size = data.draw(st.just(dim) | st.integers(1, dim))
        if data.draw(st.booleans()):
            # A tile that is no multiple of the intrinsic has a ragged edge of its own.
            top, loop = stage.split(loop, data.draw(st.integers(1, 3 * dim)))
            outer.append(top)
        middle, last = stage.split(loop, size)
        outer += stage.split(middle, data.draw(st.integers(1, 5)))
        inner.append(last)
    outer = data.draw(st.permutations(outer))
    first = next(loop for loop in outer if not loop.reduces)
    outer = [first, *(loop for loop in outer if loop is not first)]
    inner = data.draw(st.permutations(inner))
    stage.reorder(*outer, *inner)
    spatial = outer[: next(n for n, loop in enumerate(outer) if loop.reduces)]
    stage.accumulate(data.draw(st.sampled_from(spatial)), buffers=data.draw(st.integers(1, 3)))
    for tensor in operands:
        stage.stage(tensor, data.draw(st.sampled_from(outer)), buffers=data.draw(st.integers(1, 3)))
    stage.tensorize(inner[0])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_ragged_shapes_tilings_and_loop_orders(kit, data):
    dim = data.draw(st.sampled_from([4, 8, 16, 32]))
    m, n, k = (data.draw(st.integers(1, 4 * dim + 3)) for _ in range(3))
    a, b = gc.placeholder((m, k), "int8", "A"), gc.placeholder((k, n), "int8", "B")
    bias = gc.placeholder((n,), "int32", "bias")
    biased, narrow = data.draw(st.booleans()), data.draw(st.booleans())

    def finish(total, y, x):
        total = bias[x] + total if biased else total
        return gc.requantize(gc.maximum(total, 0), 1 / 256) if narrow else total

    c = kit.product(a, b, finish=finish)
    s = gc.create_schedule(c)
    scatter(data, s[c], dim, [a, b])
    roomy = Config(dim=dim, scratchpad_bank_rows=1 << 18, accumulator_bank_rows=1 << 18)
    left, right, addend, result = kit.run(s, [a, b, bias, c], Machine(roomy))
    expected = left @ right + addend * biased
    if narrow:
        expected = np.clip(np.rint(np.maximum(expected, 0) / 256), -128, 127)
    np.testing.assert_array_equal(result, expected)


def test_a_ragged_result_leaves_the_bytes_after_it(kit):
    case = kit.tiled_matmul(20, 16, 16)
    a, b, result = kit.run(case.s, case.tensors)
    np.testing.assert_array_equal(result, a @ b)


def test_two_live_accumulator_tiles_have_disjoint_rows(kit):
    a, b = gc.placeholder((16, 16), "int8", "A"), gc.placeholder((16, 32), "int8", "B")
    c = kit.product(a, b)
    s = gc.create_schedule(c)
    loops = kit.split_and_order(s[c])
    s[c].reorder(loops.ko, loops.xo)
    s[c].accumulate(loops.yo)
    s[c].stage(a, loops.yo)
    s[c].stage(b, loops.yo)
    s[c].tensorize(loops.yi)
    machine = Machine()
    left, right, result = kit.run(s, [a, b, c], machine)
    np.testing.assert_array_equal(result, left @ right)
    np.testing.assert_array_equal(machine.accumulator[:32], np.vstack(np.hsplit(result, 2)))


@pytest.mark.parametrize("level", range(6))
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (1, 2), (3, 2)])
def test_a_convolution_uses_the_same_steps(kit, level, size, stride):
    image = gc.placeholder((9, 41, 20), "int8", "image")
    weights = gc.placeholder((size, size, 20, 24), "int8", "weights")
    r, q, c = gc.reduce_axis(size, "r"), gc.reduce_axis(size, "q"), gc.reduce_axis(20, "c")
    shape = (9 - size) // stride + 1, (41 - size) // stride + 1, 24

    def element(y, x, f):
        pixel = image[stride * y + r, stride * x + q, c].astype("int32")
        return gc.sum(weights[r, q, c, f].astype("int32") * pixel, [r, q, c])

    out = gc.compute(shape, element, "out")
    s = gc.create_schedule(out)
    y, x, f, r, q, c = s[out].axes
    (xo, xi), (fo, fi), (co, ci) = (s[out].split(axis, 16) for axis in (x, f, c))
    outer = y, xo, fo, r, q, co
    s[out].reorder(*outer, xi, fi, ci)
    s[out].accumulate(xo)
    s[out].stage(image, outer[level])
    s[out].stage(weights, y)
    s[out].tensorize(xi)
    pixels, filters, result = kit.run(s, [image, weights, out])
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (size, size), (0, 1))
    expected = np.einsum("yxcrq,rqcf->yxf", windows[::stride, ::stride], filters)
    np.testing.assert_array_equal(result, expected)


def test_a_matrix_times_itself(kit):
    a = gc.placeholder((40, 40), "int8", "A")
    c = kit.product(a, a)
    s = gc.create_schedule(c)
    loops = kit.split_and_order(s[c])
    s[c].accumulate(loops.xo)
    s[c].stage(a, loops.xo)
    s[c].tensorize(loops.yi)
    left, result = kit.run(s, [a, c])
    np.testing.assert_array_equal(result, left @ left)


def test_a_schedule_prints_as_scalar_loops(kit):
    a, b = gc.placeholder((20, 4), "int8", "A"), gc.placeholder((4, 8), "int8", "B")
    c = gc.compute((20, 8), lambda y, x: gc.maximum(a[y, 0], b[1, x]), "C")
    s = gc.create_schedule(c)
    s[c].split(s[c].axes[0], 16)
    assert str(s).splitlines() == [
        "def kernel(A: int8[20, 4], B: int8[4, 8], C: int8[20, 8]):",
        "  for yo in range(2):",
        "    for yi in range(min(16, 20 - 16*yo)):",
        "      for x in range(8):",
        "        C[16*yo + yi, x] = max(A[16*yo + yi, 0], B[1, x])",
    ]


PADDINGS = {
    "and": lambda i, element, fill: gc.select((i >= 0) & (i < 20), element, fill),
    "or": lambda i, element, fill: gc.select((i < 0) | (i >= 20), fill, element),
    "not or": lambda i, element, fill: gc.select(~((i < 0) | (i >= 20)), element, fill),
    "not and": lambda i, element, fill: gc.select(~((i >= 0) & ~(i > 19)), fill, element),
    "nested": lambda i, element, fill: gc.select(i < 0, fill, gc.select(i < 20, element, fill)),
}


@pytest.mark.parametrize("inlined", [False, True])
@pytest.mark.parametrize("fill", [0, -5])
@pytest.mark.parametrize("form", PADDINGS)
def test_padding_in_any_form_and_by_any_number(kit, form, fill, inlined):
    a, b = gc.placeholder((20, 24), "int8", "A"), gc.placeholder((24, 8), "int8", "B")
    k = gc.reduce_axis(24, "k")

    def element(y, k):
        return PADDINGS[form](y - 3, a[y - 3, k], fill)

    padded = gc.compute((40, 24), element, "padded")
    left = (lambda y, k: padded[y, k]) if inlined else element
    c = gc.compute(
        (40, 8), lambda y, x: gc.sum(left(y, k).astype("int32") * b[k, x].astype("int32"), k), "C"
    )
    s = gc.create_schedule(c)
    if inlined:
        s[padded].inline()
    kit.tile(s[c], padded if inlined else a, b)
    rows, right, result = kit.run(s, [a, b, c])
    expected = np.pad(rows, [(3, 17), (0, 0)], constant_values=fill) @ right
    np.testing.assert_array_equal(result, expected)


def test_a_pool_in_several_stores_with_a_pragma_between(kit):
    image = gc.placeholder((9, 8, 20), "int8", "image")
    r, q = gc.reduce_axis(3, "r"), gc.reduce_axis(3, "q")

    def element(y, x, c):
        return gc.max(gc.select(y + r < 1, -128, image[y + r - 1, x + q, c]), [r, q])

    out = gc.compute((8, 6, 20), element, "out")
    s = gc.create_schedule(out)
    y, x, c, _, _ = s[out].axes
    (yo, yi), (co, ci) = s[out].split(y, 3), s[out].split(c, 16)
    s[out].reorder(co, yo, yi, x, ci)
    s[out].stage(image, co)
    calls = []
    gc.register_extern("after_a_block", lambda: calls.append(1))
    s[out].pragma(yo, "epilogue", "after_a_block")
    pixels, result = kit.run(s, [image, out])
    padded = np.pad(pixels, [(1, 0), (0, 0), (0, 0)], constant_values=-128)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
    np.testing.assert_array_equal(result, windows.max((-2, -1)))
    assert len(calls) == 2


@pytest.mark.parametrize("accelerated", [False, True])
def test_three_products_computed_inside_each_other(kit, accelerated):
    a, b = gc.placeholder((70, 20), "int8", "A"), gc.placeholder((20, 20), "int8", "B")
    layers = [a]
    for name in "CDE":
        layers.append(
            kit.product(layers[-1], b, name, lambda total, y, x: gc.requantize(total, 1 / 256))
        )
    s = gc.create_schedule(layers[-1])
    for n, rows in ((3, 48), (2, 32), (1, 16)):
        stage = s[layers[n]]
        top, y = stage.split(stage.axes[0], rows)
        if n > 1:
            s[layers[n - 1]].compute_at(stage, top)
        (yo, yi), (xo, xi), (ko, ki) = (stage.split(axis, 16) for axis in (y, *stage.axes[2:]))
        stage.reorder(yo, xo, ko, yi, xi, ki)
        if accelerated:
            stage.accumulate(xo)
            stage.stage(layers[n - 1], yo)
            stage.stage(b, xo)
            stage.tensorize(yi)
    expected, right, result = kit.run(s, [a, b, layers[-1]])
    for _ in range(3):
        expected = np.clip(np.rint(expected @ right / 256), -128, 127)
    np.testing.assert_array_equal(result, expected)


def test_the_host_unrolls_a_ragged_loop(kit):
    a = gc.placeholder((10,), "int32", "A")
    out = gc.compute((10,), lambda i: a[(i - 1) % 10] * 3, "out")
    s = gc.create_schedule(out)
    for loop in s[out].split(s[out].axes[0], 4):
        s[out].unroll(loop)
    host, _ = gc.lower(s, [a, out]).functions
    assert [f"out[{n}] = " in str(host) for n in range(12)] == [True] * 10 + [False] * 2
    values, result = kit.run(s, [a, out])
    np.testing.assert_array_equal(result, 3 * np.roll(values, 1))
