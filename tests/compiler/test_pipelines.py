"""Fusing, pipelining, padding and pooling keep numpy's result, with no finding."""

import random

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_sim import Config, Machine


def roomy(dim):
    return Machine(Config(dim=dim, scratchpad_bank_rows=1 << 14, accumulator_bank_rows=1 << 14))


def wide(element):
    return element.astype("int32")


def stage_at_random(draw, stage, tensor, outer, **options):
    depth = draw.randrange(len(outer))
    keep = draw.choice([None, *outer[: depth + 1]])
    stage.stage(tensor, outer[depth], buffers=draw.randint(1, 3), keep=keep, **options)


@pytest.mark.parametrize("seed", range(60))
def test_a_pipelined_matmul(kit, seed):
    draw = random.Random(seed)
    dim = draw.choice([4, 8, 16])
    m, n, k = (draw.randint(1, 7 * dim) for _ in range(3))
    a, b = gc.placeholder((m, k), "int8", "A"), gc.placeholder((k, n), "int8", "B")
    bias = gc.placeholder((n,), "int32", "bias")
    biased = draw.random() < 0.5
    c = kit.product(a, b, finish=lambda total, y, x: total + bias[x] if biased else total)
    s = gc.create_schedule(c)
    (y, yi), (x, xi), (z, zi) = (s[c].split(axis, dim) for axis in s[c].axes)
    (yo, ym), (xo, xm), (zo, zm) = (s[c].split(axis, draw.randint(1, 3)) for axis in (y, x, z))
    tiles, middle = draw.sample([yo, xo], 2), draw.sample([ym, xm, zm], 3)
    s[c].reorder(*tiles, zo, *middle, yi, xi, zi)
    if draw.random() < 0.3:
        tiles = [s[c].fuse(*tiles)]
    s[c].accumulate(tiles[-1], buffers=draw.randint(2, 3))
    for tensor in (a, b):
        stage_at_random(draw, s[c], tensor, [*tiles, zo, *middle])
    if tiles[0].extent > 1:
        s[c].pipeline(draw.choice([zo, *middle]))
    if draw.random() < 0.3:
        s[c].unroll(draw.choice(middle))
    s[c].tensorize(yi)
    left, right, addend, result = kit.run(s, [a, b, bias, c], roomy(dim))
    np.testing.assert_array_equal(result, left @ right + addend * biased)


class Convolution:
    def __init__(self, draw, channels, finish=lambda total: total):
        self.size, self.stride = draw.randint(1, 4), draw.randint(1, 3)
        self.pad = pad = draw.randint(0, self.size - 1)
        h, w = draw.randint(4, 11), draw.randint(4, 24)
        self.image = gc.placeholder((h, w, channels), "int8", "image")
        shape = self.size, self.size, channels, draw.randint(1, 20)
        self.weights = gc.placeholder(shape, "int8", "weights")
        r, q, c = map(gc.reduce_axis, shape, "rqc")

        def element(y, x, f):
            row, column = self.stride * y + r - pad, self.stride * x + q - pad
            inside = (row >= 0) & (row < h) & (column >= 0) & (column < w)
            pixel = gc.select(inside, self.image[row, column, c], 0)
            return finish(gc.sum(wide(pixel) * wide(self.weights[r, q, c, f]), [r, q, c]))

        sizes = ((n + 2 * pad - self.size) // self.stride + 1 for n in (h, w))
        self.out = gc.compute((*sizes, shape[3]), element, "out")

    def expected(self, pixels, filters):
        return np.einsum(
            "yxcrq,rqcf->yxf", windows(pixels, self.size, self.stride, self.pad), filters
        )


def windows(pixels, size, stride, pad):
    padded = np.pad(pixels, [(pad, pad), (pad, pad), (0, 0)])
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1))[
        ::stride, ::stride
    ]


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("form", ["rows", "fused rows", "pixel repeats"])
def test_a_padded_convolution(kit, form, seed):
    draw = random.Random(seed)
    repeats = form == "pixel repeats"
    conv = Convolution(draw, draw.randint(1, 4 if repeats else 20))
    s = gc.create_schedule(conv.out)
    stage = s[conv.out]
    y, x, f, r, q, c = stage.axes
    yo, yi = stage.split(y, draw.randint(1, 4))
    fo, fi = stage.split(f, 8)
    if repeats:
        q, taps = stage.split(q, 8 // c.extent)
        stage.reorder(yo, fo, r, q, yi, x, fi, taps, c)
        depth, reductions = stage.fuse(taps, c), [r, q]
    else:
        co, depth = stage.split(c, 8)
        reductions = draw.sample([r, q, co], 3)
        stage.reorder(yo, fo, *reductions, yi, x, fi, depth)
    _, rows = stage.split(stage.fuse(yi, x) if form == "fused rows" else x, draw.randint(5, 8))
    stage.accumulate(fo, buffers=2)
    outer = [yo, fo, *reductions]
    stage_at_random(draw, stage, conv.image, outer, pixel_repeats=repeats)
    stage_at_random(draw, stage, conv.weights, outer)
    if yo.extent > 1:
        stage.pipeline(reductions[-1])
    stage.tensorize(rows)
    pixels, filters, result = kit.run(s, [conv.image, conv.weights, conv.out], roomy(8))
    np.testing.assert_array_equal(result, conv.expected(pixels, filters))


def pooled(draw, image):
    size, stride = draw.randint(1, min(3, *image.shape[:2])), draw.randint(1, 3)
    pad = draw.randint(0, size - 1)
    h, w, channels = image.shape
    r, q = gc.reduce_axis(size, "r"), gc.reduce_axis(size, "q")

    def element(y, x, c):
        row, column = stride * y + r - pad, stride * x + q - pad
        inside = (row >= 0) & (row < h) & (column >= 0) & (column < w)
        return gc.max(gc.select(inside, image[row, column, c], 0), [r, q])

    sizes = ((n + 2 * pad - size) // stride + 1 for n in (h, w))
    out = gc.compute((*sizes, channels), element, "pooled")
    return out, lambda pixels: windows(pixels, size, stride, pad).max((-2, -1))


def tile_pooling(draw, stage):
    y, x, c, r, q = stage.axes
    yo, xo, yi, xi = stage.tile(y, x, draw.randint(1, 4), draw.randint(1, 9))
    co, ci = stage.split(c, draw.choice([8, 16]))
    stage.reorder(yo, xo, co, yi, xi, ci, r, q)
    return yo, co


@pytest.mark.parametrize("seed", range(30))
def test_pooling_from_the_accumulator(kit, seed):
    draw = random.Random(seed)
    conv = Convolution(draw, draw.randint(1, 12), lambda total: gc.requantize(total, 1 / 512))
    out, pool = pooled(draw, conv.out)
    s = gc.create_schedule(out)
    top, at = tile_pooling(draw, s[out])
    stage = s[conv.out]
    stage.compute_at(s[out], at)
    y, x, f, r, q, c = stage.axes
    (xo, xi), (fo, fi), (co, ci) = (stage.split(axis, 8) for axis in (x, f, c))
    stage.reorder(co, r, q, fo, y, xo, xi, fi, ci)
    stage.accumulate(at, buffers=2)
    stage.stage(conv.image, co, buffers=2)
    stage.stage(conv.weights, co, keep=top)
    if top.extent > 1:
        stage.pipeline(y)
    stage.tensorize(xi)
    pixels, filters, result = kit.run(s, [conv.image, conv.weights, out], roomy(8))
    narrow = np.clip(np.rint(conv.expected(pixels, filters) / 512), -128, 127)
    np.testing.assert_array_equal(result, pool(narrow))


@pytest.mark.parametrize("seed", range(20))
def test_pooling_from_the_scratchpad(kit, seed):
    draw = random.Random(seed)
    image = gc.placeholder([draw.randint(1, 20) for _ in range(3)], "int8", "image")
    out, pool = pooled(draw, image)
    s = gc.create_schedule(out)
    s[out].stage(image, tile_pooling(draw, s[out])[1], buffers=2)
    pixels, result = kit.run(s, [image, out], roomy(8))
    np.testing.assert_array_equal(result, pool(pixels))


def pipelined_matmul(kit, b, **staging):
    a = gc.placeholder((256, 256), "int8", "A")
    c = kit.product(a, b, finish=lambda total, y, x: gc.requantize(total, 1 / 1024))
    s = gc.create_schedule(c)
    y, x, k = s[c].axes
    yo, xo, y, x = s[c].tile(y, x, 128, 64)
    ko, k = s[c].split(k, 64)
    (ym, yi), (xm, xi), (km, ki) = (s[c].split(axis, 16) for axis in (y, x, k))
    s[c].reorder(ko, km, xm, ym, yi, xi, ki)
    s[c].accumulate(xo, buffers=2)
    s[c].stage(a, ko, keep=xo, **staging)
    s[c].stage(b, ko, keep=yo)
    s[c].tensorize(yi)
    return s, a, c, xm


def test_pipelining_hides_the_moves_and_keep_loads_once(kit):
    b = gc.placeholder((256, 256), "int8", "B")
    s, a, c, slot = pipelined_matmul(kit, b)
    batches, spread = Machine(), Machine()
    kit.run(s, [a, b, c], batches)
    s[c].pipeline(slot)
    kit.run(s, [a, b, c], spread)
    assert spread.report().utilization > 0.93 > 0.85 > batches.report().utilization
    assert spread.report().commands == batches.report().commands
    assert spread.report().traffic["loaded_bytes"] == 2 * 256 * 256


def test_banks_and_layouts_place_the_elements(kit):
    weights = np.random.default_rng(0).integers(-128, 128, (256, 256), np.int8)
    b = gc.constant(weights, "B")
    s, a, c, _ = pipelined_matmul(kit, b, banks=[1, 3])
    s.transform_layout(b, lambda k, x: (x // 64, k, x % 64))
    s[c].transform_layout(a, lambda y, k: (y // 16, y % 16, k))
    (packed,) = gc.lower(s, [a, c]).entry.constants
    np.testing.assert_array_equal(packed.data[2], weights[:, 128:192])
    machine = Machine()
    left, result = kit.run(s, [a, c], machine)
    np.testing.assert_array_equal(result, np.clip(np.rint(left @ weights / 1024), -128, 127))
    np.testing.assert_array_equal(machine.scratchpad[4096 + 16 :][:16], left[128:144, 16:32])
    np.testing.assert_array_equal(machine.scratchpad[3 * 4096 :][:16], left[128:144, 64:80])


def test_the_dma_computes_an_inlined_tensor(kit):
    a, b = gc.placeholder((20, 16), "int8", "A"), gc.placeholder((16, 16), "int8", "B")
    edge = gc.constant(np.full(16, -7, np.int8), "edge")
    padded = gc.compute(
        (40, 16),
        lambda y, k: gc.select((y >= 3) & (y < 23), gc.requantize(a[y - 3, k], 0.5), edge[k]),
        "padded",
    )
    c = kit.product(padded, b)
    s = gc.create_schedule(c)
    s[padded].inline()
    kit.tile(s[c], padded, b)
    assert len(gc.lower(s, [a, b, c]).functions) == 1
    left, right, result = kit.run(s, [a, b, c])
    expected = np.pad(np.rint(left / 2), [(3, 17), (0, 0)], constant_values=-7) @ right
    np.testing.assert_array_equal(result, expected)


def test_a_host_stencil_is_computed_in_tiles(kit):
    a = gc.placeholder((30,), "int32", "A")
    doubled = gc.compute((30,), lambda i: a[i] * 2, "doubled")
    out = gc.compute((28,), lambda i: doubled[i] - doubled[i + 2], "out")
    s = gc.create_schedule(out)
    s[doubled].compute_at(s[out], s[out].split(s[out].axes[0], 8)[0])
    assert "  for io in range(4):\n    for i in range(" in str(s)
    values, result = kit.run(s, [a, out])
    np.testing.assert_array_equal(result, 2 * (values[:-2] - values[2:]))
