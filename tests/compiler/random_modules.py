"""Seeded random programs, each with its answer by numpy.

All values are int8 matrices. A step is a schedule or an external call. It reads earlier values and
writes a new buffer, or one that is already in use.
"""

import random
from dataclasses import dataclass, field

import numpy as np

import gemmini_compiler as gc
from gemmini_sim import Config, Machine

SCALE = 1 / 256
CONFIGS = Config(), Config(dim=8), Config(dim=4)


@dataclass(eq=False)
class Slot:
    value: np.ndarray
    first: np.ndarray | None = None
    """What an input or a constant starts as."""
    is_constant: bool = False
    is_read: bool = False


@dataclass
class Case:
    module: object
    config: Config
    arguments: list[Slot]
    features: set[str] = field(default_factory=set)
    latest: Machine | None = None

    def own_fence(self):
        if self.latest:
            self.latest.fence()

    def arrays(self):
        return [
            np.zeros_like(a.value) if a.first is None else a.first.copy() for a in self.arguments
        ]

    def machine(self, **options):
        """A machine, which the program's own fences wait for, and its buffers."""
        self.latest = machine = Machine(self.config, timing=False, **options)
        return machine, [machine.array(each) for each in self.arrays()]

    def check(self, results):
        for result, slot in zip(results, self.arguments, strict=True):
            np.testing.assert_array_equal(result, slot.value)


def requantized(total, scale=SCALE):
    return np.clip(np.rint(total.astype(np.float32) * np.float32(scale)), -128, 127).astype(np.int8)


def flip(source, result):
    result[...] = source[::-1]


class Generator:
    def __init__(self, seed, largest):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.config = self.random.choice(CONFIGS) if largest > 12 else CONFIGS[-1]
        self.sizes = [self.random.randint(1, largest) for _ in range(2)]
        self.sizes.append(self.config.dim * 2)
        self.builder, self.pools = gc.ModuleBuilder(), []
        self.slots, self.calls, self.functions, self.features = [], [], [], set()

    def chance(self, probability, feature):
        if happens := self.random.random() < probability:
            self.features.add(feature)
        return happens

    def data(self, shape):
        return self.numbers.integers(-128, 128, shape).astype(np.int8)

    # Stages. Each takes a tensor and returns another, its meaning, and its schedule's steps.

    def product(self, a, name, weights):
        rows, depth = a.shape
        columns = self.random.choice(self.sizes)
        k = gc.reduce_axis(depth, "k")
        if self.chance(0.3, "compiled-in constant"):
            fixed = self.data((depth, columns))
            b, index = gc.constant(fixed, f"{name}_w"), None
        else:
            b, index = gc.placeholder((depth, columns), "int8", f"{name}_w"), len(weights)
            weights.append(b)
        stride = 2 if self.chance(0.15, "strided read") else 1
        pad = int(stride == 1 and self.chance(0.15, "select padding"))
        bias = self.data(columns).astype(np.int32) * 50 * self.chance(0.3, "bias")
        addend = gc.constant(bias, f"{name}_bias") if bias.any() else None
        relu = self.chance(0.3, "relu")
        left = a
        if pad:
            left = gc.compute(
                (rows + 2, depth),
                lambda y, x: gc.select((y >= 1) & (y <= rows), a[y - 1, x], 0),
                f"{name}_padded",
            )

        def element(y, x):
            total = gc.sum(left[stride * y, k].astype("int32") * b[k, x].astype("int32"), k)
            total = total if addend is None else total + addend[x]
            return gc.requantize(gc.maximum(total, 0) if relu else total, SCALE)

        def meaning(value, others):
            value = np.pad(value, ((pad, pad), (0, 0)))[::stride].astype(np.int32)
            total = value @ (fixed if index is None else others[index]) + bias
            return requantized(np.maximum(total, 0) if relu else total)

        c = gc.compute((-(-left.shape[0] // stride), columns), element, name)

        def steps(s, is_attached, has_producer):
            if pad:
                s[left].inline()
            return self.tile(s[c], left, b, is_attached, has_producer)

        return c, meaning, steps

    def tile(self, stage, a, b, is_attached, has_producer):
        """Returns the outermost loop."""
        choice, dim = self.random.choice, self.config.dim
        (y, yi), (x, xi), (k, ki) = (stage.split(axis, dim) for axis in stage.axes)
        (yo, ym), (xo, xm), (ko, km) = (stage.split(axis, choice((1, 2, 3))) for axis in (y, x, k))
        outer = choice(([yo, xo], [xo, yo]))
        middle = self.random.sample([ym, xm, km], 3)
        stage.reorder(*outer, ko, *middle, yi, xi, ki)
        if not is_attached and self.chance(0.2, "fuse"):
            outer = [stage.fuse(*outer)]
        repeats = any(loop.extent > 1 for loop in (*outer, ko))
        pipelines = repeats and not (is_attached or has_producer) and self.chance(0.4, "pipeline")
        stage.accumulate(outer[-1], buffers=2 if pipelines else choice((1, 2)))
        for tensor in (a, b):
            at = ko if pipelines else choice([*outer, ko, ko, middle[-1]])
            may_keep = at is ko and len(outer) == 2 and not (has_producer and tensor is a)
            keep = outer[0] if may_keep and self.chance(0.2, "keep") else None
            stage.stage(tensor, at, buffers=2 if pipelines else choice((1, 2, 3)), keep=keep)
        stage.tensorize(yi)
        if pipelines:
            stage.pipeline(middle[-1])
        elif self.chance(0.1, "pragma"):
            stage.pragma(choice([*outer, ko]), choice(("prologue", "epilogue")), "own_fence")
        elif self.chance(0.1, "unroll"):
            stage.unroll(middle[-1])
        return outer[0]

    def pooling(self, a, name, weights):
        """The host folds the rows into an image two pixels wide, and unfolds the pooled one."""
        rows, channels = a.shape
        if rows < 4:
            return self.on_host(a, name, weights)
        self.features.add("pooling")
        height, stride = rows // 2, self.random.randint(1, 3)
        image = gc.compute((height, 2, channels), lambda y, x, c: a[2 * y + x, c], f"{name}_image")
        r, q, steps = gc.reduce_axis(2, "r"), gc.reduce_axis(2, "q"), (height - 2) // stride + 1
        pooled = gc.compute(
            (steps, 1, channels),
            lambda y, x, c: gc.max(image[stride * y + r, stride * x + q, c], [r, q]),
            f"{name}_pooled",
        )

        def meaning(value, _):
            return np.array([value[2 * stride * y :][:4].max(0) for y in range(steps)])

        def schedule(s):
            y, x, c, *_ = s[pooled].axes
            yo, xo, yi, xi = s[pooled].tile(y, x, self.random.randint(1, 4), 1)
            co, ci = s[pooled].split(c, self.config.dim)
            s[pooled].reorder(yo, xo, co, yi, xi, ci)
            s[pooled].stage(image, co, buffers=self.random.randint(1, 2))

        self.pools.append(schedule)
        return gc.compute((steps, channels), lambda y, c: pooled[y, 0, c], name), meaning, None

    def on_host(self, a, name, weights):
        rows, columns = a.shape
        kind = self.random.choice(("float", "transpose", "reduction"))
        self.features.add(f"host {kind}")
        if kind == "transpose":
            return gc.compute((columns, rows), lambda y, x: a[x, y], name), lambda v, _: v.T, None
        if kind == "float":
            c = gc.compute(
                a.shape, lambda y, x: (a[y, x].astype("float32") * 1.5 + 0.25).astype("int8"), name
            )
            return c, lambda v, _: np.clip(v * 1.5 + 0.25, -128, 127).astype(np.int8), None
        k = gc.reduce_axis(columns, "k")
        top = gc.compute((rows,), lambda y: gc.max(a[y, k], k), f"{name}_top")
        c = gc.compute(a.shape, lambda y, x: a[y, x] - top[y], name)
        return c, lambda v, _: v - v.max(1, keepdims=True), None

    def function(self, shape):
        """A schedule of one to three stages: its name, its arguments' shapes and its meaning."""
        inputs, stages = [gc.placeholder(shape, "int8", "A")], []
        last, kinds = inputs[0], [self.product] * 6 + [self.on_host] * 2 + [self.pooling]
        for name in "CDE"[: self.random.choice((1, 1, 2, 2, 3))]:
            stages.append(self.random.choice(kinds)(last, name, inputs))
            last = stages[-1][0]
        s = gc.create_schedule(last)
        self.schedule(s, stages)

        def meaning(*values):
            value = values[0]
            for _, stage, _ in stages:
                value = stage(value, values)
            return value

        name = f"f{len(self.functions)}"
        self.builder.add(name, s, [*inputs, last])
        self.functions.append((name, [each.shape for each in inputs], meaning))
        return self.functions[-1]

    def schedule(self, s, stages):
        while self.pools:
            self.pools.pop()(s)
        consumer = None
        for n, (tensor, _, steps) in reversed(list(enumerate(stages))):
            if steps is None:
                continue
            if consumer:
                s[tensor].compute_at(*consumer)
            follows = not consumer and n > 0 and stages[n - 1][2] is not None
            has_producer = follows and self.chance(0.4, "compute_at")
            loop = steps(s, consumer is not None, has_producer)
            consumer = (s[tensor], loop) if has_producer else None

    def operand(self, shape=None):
        known = [slot for slot in self.slots if shape in (None, slot.value.shape)]
        if known and self.random.random() < 0.7:
            slot = self.random.choice(known[-3:])
        else:
            data = self.data(shape or self.random.choices(self.sizes, k=2))
            slot = Slot(data, data, is_constant=self.chance(0.3, "constant"))
            self.slots.append(slot)
        slot.is_read = True
        return slot

    def step(self):
        first = self.operand()
        known = [each for each in self.functions if each[1][0] == first.value.shape]
        if self.chance(0.15, "external call"):
            name, shapes, meaning = "flip", [], lambda value: value[::-1]
        elif known and self.chance(0.4, "second call"):
            name, shapes, meaning = self.random.choice(known)
        else:
            name, shapes, meaning = self.function(first.value.shape)
        inputs = [first, *map(self.operand, shapes[1:])]
        value = np.ascontiguousarray(meaning(*(slot.value for slot in inputs)))
        spare = [slot for slot in self.slots if slot not in inputs and not slot.is_constant]
        spare = [slot for slot in spare if slot.value.shape == value.shape]
        if spare and self.chance(0.5, "overwrite"):
            result = self.random.choice(spare)
            result.value, result.is_read = value, False
        else:
            self.slots.append(result := Slot(value))
        self.calls.append((name, inputs, result))

    def case(self):
        for _ in range(self.random.randint(1, 6 if max(self.sizes) > 12 else 3)):
            self.step()
        builder, buffers, arguments = self.builder, {}, []
        for n, slot in enumerate(self.slots):
            if slot.is_constant:
                buffers[slot] = builder.constant(slot.first, f"w{n}")
            elif slot.first is None and slot.is_read:
                buffers[slot] = builder.workspace(slot.value.shape, "int8", f"t{n}")
            else:
                declare = builder.output if slot.first is None else builder.input
                buffers[slot] = declare(slot.value.shape, "int8", f"x{n}")
                arguments.append(slot)
        for name, inputs, result in self.calls:
            if name == "flip":
                builder.call_dps_packed(name, [buffers[inputs[0]]], [buffers[result]])
            else:
                builder.call_kernel(name, *(buffers[each] for each in (*inputs, result)))
        return Case(builder.finish(), self.config, arguments, self.features)


def random_case(seed, largest=40):
    """`largest` bounds the sides of the matrices."""
    gc.register_extern("flip", flip)
    case = Generator(seed, largest).case()
    gc.register_extern("own_fence", case.own_fence, fences=True)
    return case
