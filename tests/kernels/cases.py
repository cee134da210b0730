"""Seeded random problems of every operator, each with its operands and numpy's result."""

import random
from dataclasses import replace
from math import isqrt
from typing import NamedTuple

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._driver import Pipeline
from gemmini_compiler._ir.dtypes import storage
from gemmini_compiler._tuning.trials import Varies
from gemmini_kernels._operators import reference
from gemmini_kernels._operators.add import Add
from gemmini_kernels._operators.average_pool import AveragePool, GlobalAveragePool
from gemmini_kernels._operators.conv import operator as _conv
from gemmini_kernels._operators.conv.by_channel import ConvByChannel
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul import operator as _matmul
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.max_pool import MaxPool
from gemmini_kernels._operators.normalize import Normalize
from gemmini_kernels._operators.problem import compile_problem
from gemmini_kernels._operators.tiling import ChannelScales
from gemmini_kernels._operators.transpose import Transpose
from gemmini_kernels._operators.weighted_sum import WeightedSum
from gemmini_kernels._operators.windows import Window
from gemmini_sim import Config, Machine

GUARD = 192
"""Bytes on each side of the result."""


class Case(NamedTuple):
    config: Config
    problem: object
    operands: list
    expected: np.ndarray


class Draw(random.Random):
    LARGEST, ELEMENTS = 256, 1 << 20
    """A large image's side, and its size."""

    def __init__(self, seed):
        super().__init__(seed)
        self.arrays = np.random.default_rng(self.getrandbits(32))

    def chance(self, share):
        return self.random() < share

    def int8(self, *shape):
        return self.arrays.integers(-128, 128, shape, np.int8)

    def int32(self, *shape, limit=9999):
        return self.arrays.integers(-limit, limit, shape, np.int32)

    def size(self, most):
        """Often a whole number of blocks, and sometimes tiny."""
        sizes = self.randint(1, most), self.randint(1, 4), min(16 * self.randint(1, 8), most)
        return self.choices(sizes, (3, 1, 1))[0]

    def pair(self, least, most):
        first = self.randint(least, most)
        return first, first if self.chance(0.7) else self.randint(least, most)

    def config(self, dim, **more):
        if self.chance(0.3):
            more |= {
                "scratchpad_bank_rows": dim * self.choice([1, 4, 16]),
                "accumulator_bank_rows": dim * self.choice([1, 2, 8]),
                "accumulator_banks": self.choice([1, 2]),
            }
        elif self.chance(0.4):
            more["scratchpad_bank_rows"] = self.choice([128, 256, 512, 1024])
        if self.chance(0.1):
            more |= {"has_max_pool": False, "has_first_layer_optimizations": False}
        return Config(dim=dim, dataflow=self.choices(["both", "ws", "os"], (8, 1, 1))[0], **more)

    def store(self, scale):
        wide = {"dtype": "int32"}
        return self.choice([wide, {"scale": scale}, {"scale": scale, "relu": True}])

    def pool(self, most=5):
        if self.chance(0.5):
            size, stride = (self.randint(1, 3),) * 2, (self.randint(1, 3),) * 2
        else:
            size, stride = self.pair(1, most), self.pair(1, most)
        padding = tuple(self.randrange(side) for side in size * 2)
        return Window(size, stride, padding if self.chance(0.6) else (0,) * 4)

    def image(self, least, channels, most=20):
        if self.chance(0.15):
            side = min(self.LARGEST, isqrt(self.ELEMENTS // channels))
            h, w = (max(each, self.randint(side // 2, side)) for each in least)
            return self.int8(1, h, w, channels)
        h, w = (side + self.randrange(self.choice([4, most])) for side in least)
        return self.int8(self.choice([1, 1, 2, 3]), h, w, channels)


def matmul(draw, dim):
    config = draw.config(dim)
    m, n, k = (draw.size(5 * dim) for _ in range(3))
    stacks = draw.choice([((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2, 2), (2, 2))])
    a, b = draw.int8(*stacks[0], m, k), draw.int8(*stacks[1], k, n)
    bias = draw.choice([None, draw.int32(n), draw.int32(m, n)])
    sums = (a.astype(np.int32) @ b) + (0 if bias is None else bias)
    store = draw.store(0.002)
    expected = sums if "dtype" in store else reference.requantize(sums, **store)
    return _product(draw, config, [a, b, bias], store, lambda _: expected)


def float_matmul(draw, dim):
    config = draw.config(dim, element=draw.choice(["fp32", "bf16", "fp16"]))
    m, n, k = (draw.size(4 * dim) for _ in range(3))
    a, b, row = (draw.arrays.standard_normal(s, np.float32) for s in ((m, k), (k, n), n))
    bias, narrow = draw.choice([None, row]), "float32"
    if config.element == "bf16":
        a, b = ((each.view(np.uint32) >> 16).astype(np.uint16) for each in (a, b))
        narrow = "bfloat16"
    elif config.element == "fp16":
        a, b, narrow = a.astype(np.float16), b.astype(np.float16), "float16"
    store = draw.choice(
        [{"dtype": "float32"}, {"dtype": narrow}, {"dtype": narrow, "scale": 0.3, "relu": True}]
    )

    def expected(problem):
        stationary = problem._intrinsic(config) == "matmul_os"
        return reference.float_matmul(a, b, dim, bias=bias, output_stationary=stationary, **store)

    return _product(draw, config, [a, b, bias], store, expected)


def _product(draw, config, operands, store, expected):
    *factors, bias = operands
    transposed = draw.choice(["", "", "a", "b", "ab"])
    a, b = (
        x.swapaxes(-1, -2) if n in transposed else x for n, x in zip("ab", factors, strict=True)
    )
    problem, _ = _matmul.describe_matmul(
        a.shape,
        b.shape,
        config,
        bias=None if bias is None else bias.shape,
        transposed=transposed,
        dataflow=draw.choice(["ws", "os", None, None]) if config.dataflow == "both" else None,
        **store,
    )
    return Case(config, problem, [a, b] if bias is None else [a, b, bias], expected(problem))


def conv2d(draw, dim):
    config = draw.config(dim)
    groups, channels, filters = draw.choice(
        [
            (1, draw.size(3 * dim), draw.size(5 * dim)),
            (1, draw.randint(1, 4), draw.size(2 * dim)),
            (draw.size(3 * dim), 1, draw.choice([1, 1, 2])),
            (draw.randint(2, 5), draw.size(dim + 4), draw.size(dim + 4)),
        ]
    )
    window = Window(
        draw.pair(1, draw.choice([3, 3, 5])),
        draw.pair(1, draw.choice([1, 2, 3])),
        draw.choice([(0,) * 4, (1,) * 4, (*draw.pair(0, 3), *draw.pair(0, 3))]),
        draw.pair(1, draw.choice([1, 1, 3])),
    )
    return _convolution(draw, config, window, groups, channels, filters)


def first_layer(draw, dim):
    size, stride = draw.choice([(3, 1), (3, 2), (5, 1), (7, 2), (11, 4), (4, 4), (2, 1)])
    window = Window.of(size, stride, draw.choice([0, size // 2, draw.randrange(size)]))
    return _convolution(draw, draw.config(dim), window, 1, draw.randint(1, 4), draw.size(2 * dim))


def _convolution(draw, config, window, groups, channels, filters):
    store = draw.store(0.002)
    pool = draw.pool() if "dtype" not in store and draw.chance(0.4) else None
    # At least a stride, so that some window reaches the image.
    least = [max(window.reach(n, pool.size[n] if pool else 1), window.stride[n]) for n in (0, 1)]
    image = draw.image(least, groups * channels)
    weights = draw.int8(*window.size, channels, groups * filters)
    bias = [draw.int32(groups * filters)] if draw.chance(0.5) else []
    more = {"pool": pool, "pad_value": draw.choice([0, 0, 0, -7])}
    conv = _conv.describe_conv(
        image.shape, weights.shape, window, config, groups=groups, bias=bool(bias), **store
    )
    expected = reference.conv2d(image, weights, window, bias=(*bias, None)[0], **store, **more)
    problem = _conv.as_problem(replace(conv, **more), config)
    return Case(config, problem, [image, weights, *bias], expected)


def depthwise(draw, dim):
    """Whole blocks of channels, so that a tile can hold several."""
    window = Window.of(3, draw.choice([1, 1, 2]), draw.choice([0, 1]))
    channels = dim * draw.randint(2, 6)
    return _convolution(draw, draw.config(dim), window, channels, 1, 1)


def _by_channel(draw, sums, relu):
    """Random offsets and scales for the second-last axis, and what they make of the sums."""
    offsets, scales = draw.int32(sums.shape[-2]), draw.arrays.uniform(2e-4, 4e-3, sums.shape[-2])
    channels = ChannelScales(tuple(offsets.tolist()), tuple(scales.astype(np.float32).tolist()))
    return channels, reference.requantize(sums + offsets[:, None], scales[:, None], relu)


def matmul_by_channel(draw, dim):
    batch, (m, n, k) = draw.choice([1, 1, 2]), (draw.size(6 * dim) for _ in range(3))
    a, b, relu = draw.int8(m, k), draw.int8(batch, k, n), draw.chance(0.5)
    channels, expected = _by_channel(draw, a.astype(np.int32) @ b, relu)
    transposed = draw.choice(["", "b"])
    sizes = {"m": m, "n": n, "k": k, "batch": batch, "batched": "b"}
    problem = Matmul(**sizes, transposed=transposed, relu=relu, channels=channels)
    return Case(draw.config(dim), problem, [a, b.swapaxes(1, 2) if transposed else b], expected)


def conv_by_channel(draw, dim):
    while True:
        case = draw.choice([conv2d, conv2d, first_layer, depthwise])(draw, dim)
        if type(case.problem) is Conv:
            break
    conv, (image, weights, *_) = case.problem, case.operands
    sums = reference.conv2d(image, weights, conv.window, dtype="int32", pad_value=conv.pad_value)
    flat = sums.reshape(conv.batch, -1, conv.cout).swapaxes(1, 2)
    channels, expected = _by_channel(draw, flat, conv.relu)
    plain = {"bias": False, "scale": 1.0, "dtype": "int8", "pool": None}
    problem = ConvByChannel(**vars(conv) | plain, channels=channels)
    return Case(case.config, problem, [image, weights], expected)


def transpose(draw, dim):
    x = draw.int8(draw.choice([1, 1, 3]), draw.size(10 * dim), draw.size(10 * dim))
    problem = Transpose(**dict(zip(("batch", "rows", "columns"), x.shape, strict=True)))
    return Case(draw.config(dim), problem, [x], x.swapaxes(1, 2))


def weighted_sum(draw, dim):
    size = draw.size(300) * draw.choice([1, 64])
    arrays = [draw.int8(size) for _ in range(draw.choice([1, 2, 2]))]
    weights = tuple(draw.randint(-127, 127) for _ in arrays)
    offset, relu = (
        draw.randint(-1, 1) * draw.randrange(draw.choice([40_000, 400_000])),
        draw.chance(0.5),
    )
    sums = offset + sum(w * x.astype(np.int32) for w, x in zip(weights, arrays, strict=True))
    scale = float(np.float32(100 / (abs(offset) + 10_000)))
    problem = WeightedSum(shape=(size,), weights=weights, offset=offset, scale=scale, relu=relu)
    return Case(draw.config(dim), problem, arrays, reference.requantize(sums, scale, relu))


def add(draw, dim):
    shape = tuple(draw.size(most) for most in draw.choice([[3000], [90, 200], [2, 9, 9, 70]]))
    a, b = draw.int8(*shape), draw.int8(*shape)
    scales = {key: draw.choice([1.0, 0.5, -0.37, 1.7]) for key in ("a_scale", "b_scale", "scale")}
    options = scales | {"relu": draw.chance(0.5)}
    problem = Add(shape=shape, **options)
    return Case(draw.config(dim), problem, [a, b], reference.add(a, b, **options))


def max_pool2d(draw, dim):
    window = draw.pool(7)
    image = draw.image(window.size, draw.size(5 * dim), most=draw.choice([20, 20, 20, 60]))
    image = image // 2 - 64 if draw.chance(0.5) else image
    expected = reference.max_pool2d(image, window)
    return Case(draw.config(dim), MaxPool(image.shape, window), [image], expected)


def average_pool2d(draw, dim):
    window = draw.pool()
    image = draw.image(window.size, draw.size(3 * dim))
    expected = reference.average_pool2d(image, window)
    return Case(draw.config(dim), AveragePool.of(image.shape, window), [image], expected)


def global_average_pool2d(draw, dim):
    image = draw.image((1, 1), draw.size(9 * dim))
    expected = reference.global_average_pool2d(image)
    return Case(draw.config(dim), GlobalAveragePool.of(image.shape), [image], expected)


def normalize(draw, dim):
    kind = draw.choice(["igelu", "layernorm", "softmax"])
    shape = draw.size(3), draw.size(20), draw.size(dim * dim)
    x = draw.int8(*shape) if draw.chance(0.5) else draw.int32(*shape, limit=700)
    scales = {} if kind == "layernorm" else {"input_scale": draw.choice([0.01, 0.05, 0.3])}
    scales |= {} if kind == "softmax" else {"output_scale": draw.choice([1 / 32, 0.07])}
    problem = getattr(Normalize, kind)(shape, x.dtype.name, **scales)
    config = draw.config(dim, has_normalizations=True)
    return Case(config, problem, [x], getattr(reference, kind)(x, **scales))


OPERATORS = {
    each.__name__: each
    for each in (
        matmul,
        float_matmul,
        conv2d,
        first_layer,
        depthwise,
        matmul_by_channel,
        conv_by_channel,
        transpose,
        weighted_sum,
        add,
        max_pool2d,
        average_pool2d,
        global_average_pool2d,
        normalize,
    )
}


def any_kernel(draw, case):
    """A random one of the candidates that compile, since the tuner may pick any of them."""
    *others, last = (each.choice for each in case.problem.candidates(case.config))
    for choice in draw.sample([*others, last], min(len(others), 8)):
        while draw.chance(0.3) and isinstance(choice, Varies):
            choice = draw.choice([choice, *choice.variations(case.config)])
        try:
            return choice, Pipeline(case.config).build(case.problem.define(choice, case.config))
        except gc.CompileError:
            continue
    return last, Pipeline(case.config).build(case.problem.define(last, case.config))


def check(operator, dim, seed, kind=Draw, **options):
    """Odd seeds run a random candidate, and even ones the tuner's first. Returns the machine."""
    draw = kind(f"{operator} {dim} {seed}")
    case = OPERATORS[operator](draw, dim)
    if seed % 2:
        choice, kernel = any_kernel(draw, case)
    else:
        compiled = compile_problem(case.problem, case.config, budget=0)
        choice, kernel = compiled.tuned.choice, compiled.kernel
    return check_kernel(case, kernel, choice, **options)


def check_kernel(case, kernel, choice, **options):
    machine = Machine(case.config, hazards="warn", **options)
    *inputs, output = kernel.parameters
    arranged = zip(case.problem.arrange(case.operands, case.config), inputs, strict=True)
    buffers = [machine.array(array.reshape(each.shape)) for array, each in arranged]
    before = Draw(0).int8(case.expected.nbytes + 2 * GUARD)
    around = machine.array(before)
    result = machine.buffer(around.address + GUARD, output.shape, storage(output.dtype))
    kernel.run(machine, [*buffers, result])

    context = f"{case.problem} {choice}"
    found = result.numpy().reshape(case.expected.shape)
    np.testing.assert_array_equal(found, case.expected, context, strict=True)
    before[GUARD:-GUARD] = found.reshape(-1).view(np.int8)
    np.testing.assert_array_equal(around.numpy(), before, context)
    assert machine.report().hazards == [], context
    return machine
