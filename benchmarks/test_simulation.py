"""How fast a stream runs by the clock: on two cores, on one, and with timing alone."""

import os
import time

import numpy as np
import pytest

from gemmini_cli._conv import conv_job
from gemmini_cli._matmul import matmul_job
from gemmini_sim import Config, Machine, Program
from gemmini_sim._host import local_cores, simulator_of
from gemmini_sim._program import commands_for

TIMING_ALONE = {"values": False, "hazards": "off"}
DIM = Config().dim


def _runner(job, kernel, *, generates=False, **models):
    """What runs a kernel's stream, which `sim_seconds` times; or the kernel, which makes it too."""
    machine, batches = Machine(**models), []
    *operands, result = job.arguments(kernel)
    buffers = [*map(machine.array, operands), machine.alloc(result.shape, result.dtype)]
    submit = simulator_of(machine).submit
    simulator_of(machine).submit = lambda batch: (batches.append(batch.copy()), submit(batch))
    kernel.run(machine, buffers)
    del simulator_of(machine).submit
    assert models or np.array_equal(buffers[-1].numpy(), result)
    commands = np.concatenate(batches)
    return (lambda: kernel.run(machine, buffers)) if generates else (lambda: submit(commands))


def _conv(size, channels, **options):
    shape = {"size": (size, size), "cin": channels, "cout": channels, "kernel": (3, 3)}
    return conv_job(Config(), **shape, pad=(1, 1), **options)


def _on_one_core(action):
    def pinned():
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        try:
            action()
        finally:
            os.sched_setaffinity(0, cores)

    return pinned


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no way to choose cores")
@pytest.mark.parametrize(
    ("name", "job", "on_two", "on_one"),
    [
        ("matmul 1024x1024x1024", lambda: matmul_job(Config(), ("1024",) * 3), 25, 13.6),
        ("convolution 3x3 on 56x56x64", lambda: _conv(56, 64), 28, 14),
        ("depthwise 3x3 on 56x56x144", lambda: _conv(56, 144, depthwise=True), 0.55, 0.27),
    ],
    ids=["matmul", "convolution", "depthwise"],
)
def test_tuned_kernel(fastest, figures, name, job, on_two, on_one):
    job = job()
    kernel, macs = job.compile().kernel, job.problem.macs
    whole, timing, call = (
        _runner(job, kernel, **way) for way in ({}, TIMING_ALONE, {"generates": True})
    )
    # On a shared computer, both cores are seldom undisturbed at once.
    two, one, timing, call = fastest(
        whole, _on_one_core(whole), timing, call, rounds=60, timer=time.perf_counter
    )
    ratios = figures.speed(name, macs, two), figures.speed("  on one core", macs, one)
    figures.speed("  timing alone", macs, timing)
    figures.speed("  with generating the commands", macs, call)
    assert ratios[1] >= on_one
    if local_cores() == 1:
        pytest.skip("the first figure needs two cores")
    assert ratios[0] >= on_two


def test_fine_grained_stream(fastest, figures):
    """Each product loads both of its tiles, so half the commands are moves."""
    size, machine, program = 256, Machine(), Program()
    operands = np.random.default_rng(0).integers(-1, 2, (2, size, size), np.int8)
    a, b, c = *map(machine.array, operands), machine.alloc((size, size), np.int8)
    program.config_ex()
    program.config_ld(a)
    program.config_st(c)
    for i, j, k in DIM * np.array(list(np.ndindex((size // DIM,) * 3))):
        program.mvin(a.address + i * size + k, k)
        program.mvin(b.address + k * size + j, size + k)
        program.preload(size + k, Program.acc(j, add=k > 0))
        program.compute_preloaded(k)
        if k == size - DIM:
            program.mvout(c.address + i * size + j, Program.acc(j))
    program.fence()
    commands = commands_for(program, simulator_of(machine))
    (seconds,) = fastest(lambda: simulator_of(machine).submit(commands), timer=time.perf_counter)
    assert np.array_equal(c.numpy(), operands[0].astype(np.int32) @ operands[1])
    figures.speed("fine-grained matmul 256x256x256", size**3, seconds)


def test_dma_bound_stream(fastest, figures):
    """A copy, eight times the size of L2, in the widest moves."""
    machine, program = Machine(), Program()
    data = np.random.default_rng(0).integers(-128, 128, (1 << 16, 4 * DIM), np.int8)
    source, target = machine.array(data), machine.alloc(data.shape, np.int8)
    program.config_ld(source)
    program.config_st(target)
    for row in range(0, len(data), DIM):
        program.mvin(source.address + row * 4 * DIM, 4 * row % 4096, 4 * DIM)
        program.mvout(target.address + row * 4 * DIM, 4 * row % 4096, 4 * DIM)
    program.fence()
    commands = commands_for(program, simulator_of(machine))
    (seconds,) = fastest(lambda: simulator_of(machine).submit(commands), timer=time.perf_counter)
    assert np.array_equal(target.numpy(), data)
    figures.speed("DMA-bound copy of 4 MiB, a byte for a MAC", 2 * data.size, seconds, "GB/s")
