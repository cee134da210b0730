from types import SimpleNamespace

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_sim import Machine


def product(a, b, name="C", finish=lambda total, y, x: total):
    k = gc.reduce_axis(a.shape[1], "k")
    return gc.compute(
        (a.shape[0], b.shape[1]),
        lambda y, x: finish(gc.sum(a[y, k].astype("int32") * b[k, x].astype("int32"), k), y, x),
        name,
    )


def split_and_order(stage, size=16):
    (yo, yi), (xo, xi), (ko, ki) = (stage.split(axis, size) for axis in stage.axes)
    stage.reorder(yo, xo, ko, yi, xi, ki)
    return SimpleNamespace(yo=yo, xo=xo, ko=ko, yi=yi, xi=xi, ki=ki)


def tile(stage, a, b):
    loops = split_and_order(stage)
    stage.accumulate(loops.xo)
    stage.stage(a, loops.ko)
    stage.stage(b, loops.ko)
    stage.tensorize(loops.yi)
    return loops


def tiled_matmul(m=32, n=48, k=64, finish=lambda total, y, x: total):
    a, b = gc.placeholder((m, k), "int8", "A"), gc.placeholder((k, n), "int8", "B")
    c = product(a, b, finish=finish)
    s = gc.create_schedule(c)
    return SimpleNamespace(s=s, stage=s[c], tensors=[a, b, c], **vars(tile(s[c], a, b)))


def operands(machine, tensors):
    """Seeded inputs, and buffers for them and for the last tensor."""
    random = np.random.default_rng(1)
    *inputs, output = tensors
    arrays = [random.integers(-128, 128, each.shape).astype(each.dtype) for each in inputs]
    buffers = [machine.array(data, each.name) for data, each in zip(arrays, inputs, strict=True)]
    return [array.astype(np.int32) for array in arrays], [
        *buffers,
        machine.alloc(output.shape, output.dtype, output.name),
    ]


def run(schedule, tensors, machine=None, **options):
    """The inputs as int32, and the result. There must be no finding and no stray store."""
    machine = machine or Machine()
    arrays, buffers = operands(machine, tensors)
    guard = machine.buffer(buffers[-1].address + buffers[-1].nbytes, 4096, np.uint8)
    machine.alloc(guard.shape, np.uint8)
    guard[:] = 0xA5
    gc.build(schedule, tensors, machine.config, **options)(machine, *buffers)
    result = buffers[-1].numpy()
    assert machine.report().hazards == []
    assert (guard.numpy() == 0xA5).all()
    return *arrays, result


@pytest.fixture(scope="session")
def kit():
    """The helpers above; with importlib mode, tests cannot import this file."""
    helpers = product, split_and_order, tile, tiled_matmul, operands, run
    return SimpleNamespace(**{helper.__name__: helper for helper in helpers})
