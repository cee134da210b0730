"""Steps drawn with no thought for the rules give numpy's result, or a refusal."""

import contextlib
import random

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_sim import Config, Machine

DIM = 4


def reshape_loops(draw, stage):
    for _ in range(draw.randint(0, 3)):
        loops = stage.axes
        n = draw.randrange(len(loops) - 1)
        step, *arguments = draw.choice(
            [
                (stage.split, loops[n], draw.randint(1, 5)),
                (stage.fuse, *loops[n : n + 2]),
                (stage.reorder, *draw.sample(loops, 2)),
            ]
        )
        with contextlib.suppress(gc.CompileError):
            step(*arguments)


def accelerate(draw, stage, operands):
    outer, inner = zip(*(stage.split(axis, DIM) for axis in stage.axes), strict=True)
    stage.reorder(*outer, *inner)
    reshape_loops(draw, stage)
    loops = stage.axes[:-3] or stage.axes
    stage.accumulate(draw.choice(loops[:2]), buffers=draw.randint(1, 2))
    for tensor in operands:
        stage.stage(tensor, draw.choice(loops), buffers=2, keep=draw.choice([None, loops[0]]))
    stage.tensorize(stage.axes[-3])
    draw.choice([stage.unroll, stage.pipeline])(draw.choice(loops))


def attempt(kit, draw):
    """Whether the schedule compiled."""
    m, n, k = (draw.randint(1, 3 * DIM) for _ in range(3))
    a, b = gc.placeholder((m, k), "int8", "A"), gc.placeholder((k, n), "int8", "B")
    padded = gc.compute((m + 2, k), lambda y, z: gc.select(y < 2, 3, a[y - 2, z]), "padded")
    c = kit.product(padded, b)
    s = gc.create_schedule(c)
    if draw.random() < 0.7:
        s[padded].inline()
        accelerate(draw, s[c], [padded, b])
    else:
        reshape_loops(draw, s[c])
        s[padded].compute_at(s[c], draw.choice(s[c].axes))
    try:
        left, right, result = kit.run(s, [a, b, c], Machine(Config(dim=DIM)))
    except gc.CompileError as error:
        if "the pass" in str(error):
            pytest.fail(f"a pass broke, and did not refuse: {error}")
        return False
    expected = np.pad(left, [(2, 0), (0, 0)], constant_values=3) @ right
    np.testing.assert_array_equal(result, expected)
    return True


def test_random_steps(kit):
    assert 30 < sum(attempt(kit, random.Random(seed)) for seed in range(80)) < 80
