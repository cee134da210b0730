"""One attention head as one kernel: with the normaliser, or with a table on the stock build."""

import numpy as np

import gemmini_compiler as gc
from gemmini_sim import Config, Machine

TOKENS, DEPTH = 64, 32
STEP = 1 / 32
"""The real value of a step of Q, K, V and the result."""
SCORE_STEP = STEP * STEP / DEPTH**0.5


def product(name, shape, depth, factors, finish):
    k = gc.reduce_axis(depth)

    def element(y, x):
        a, b = (each.astype("int32") for each in factors(y, x, k))
        return finish(gc.sum(a * b, k), y, x)

    return gc.compute(shape, element, name)


def on_the_array(stage):
    (yo, yi), (xo, xi), (ko, ki) = (stage.split(axis, 64) for axis in stage.axes)
    stage.reorder(yo, xo, ko, yi, xi, ki)
    stage.accumulate(xo)
    stage.tensorize(yi, "loop_ws")


def by_table(scores, step):
    """A softmax of int8 scores. exp fills a table with an entry for each distance from the top."""
    distances = gc.constant(np.arange(256, dtype=np.float32) * np.float32(-step))
    table = gc.compute((256,), lambda n: gc.exp(distances[n]), "table")
    k = gc.reduce_axis(TOKENS)
    top = gc.compute((TOKENS,), lambda y: gc.max(scores[y, k], k), "top")

    def power(y, x):
        return gc.lookup(table, (top[y] - scores[y, x]).astype("uint8"))

    factor = gc.compute((TOKENS,), lambda y: 127 / gc.sum(power(y, k), k), "factor")
    return gc.compute(scores.shape, lambda y, x: (power(y, x) * factor[y] + 0.5).astype("int8"))


def head(config):
    """softmax(Q K' / sqrt(depth)) V + residual, with a ReLU."""
    q, k, v, residual = (gc.placeholder((TOKENS, DEPTH), "int8", name) for name in "QKVR")
    # Scores are rounded to int8, in steps that span what a softmax can tell apart.
    step = 1 / 16
    scores = product(
        "scores",
        (TOKENS, TOKENS),
        DEPTH,
        lambda y, x, d: (q[y, d], k[x, d]),
        lambda total, y, x: gc.requantize(total, SCORE_STEP / step),
    )
    weights = gc.softmax(scores, step) if config.has_normalizations else by_table(scores, step)
    start = gc.compute(residual.shape, lambda y, x: residual[y, x].astype("int32") * 127, "start")
    out = product(
        "out",
        (TOKENS, DEPTH),
        TOKENS,
        lambda y, x, t: (weights[y, t], v[t, x]),
        lambda total, y, x: gc.maximum(gc.requantize(total + start[y, x], 1 / 127), 0),
    )
    s = gc.create_schedule(out)
    on_the_array(s[scores])
    on_the_array(s[out])
    if config.has_normalizations:
        s[weights].tensorize(s[weights].axes[0], "softmax")
    return gc.build(s, [q, k, v, residual, out], config)


def main():
    arrays = (
        np.random.default_rng(0).normal(0, 40, (4, TOKENS, DEPTH)).clip(-127, 127).astype(np.int8)
    )
    q, k, v, residual = arrays * STEP
    powers = np.exp(q @ k.T / DEPTH**0.5)
    expected = np.maximum(powers / powers.sum(1, keepdims=True) @ v + residual, 0)
    for config in Config(), Config(has_normalizations=True):
        machine = Machine(config)
        out = machine.alloc((TOKENS, DEPTH), np.int8)
        head(config)(machine, *map(machine.array, arrays), out)
        error = np.linalg.norm(out.numpy() * STEP - expected) / np.linalg.norm(expected)
        place = "normaliser" if config.has_normalizations else "host"
        print(f"softmax on the {place}: {machine.report().cycles:,} cycles, error {error:.1%}")


if __name__ == "__main__":
    main()
