"""Faults that users of Gemmini have reported, each reduced to a small program."""

from itertools import product

import numpy as np
import pytest

from gemmini_sim import CommandError, Config, HazardError, Machine, Program

acc, TILE = Program.acc, (16, 16)


def kinds(machine):
    return [(hazard.kind, hazard.severity) for hazard in machine.report().hazards]


def tiled_product_of_ones(machine, *, fence):
    ones, c = machine.array(np.ones((32, 32), np.int8)), machine.alloc((32, 32), np.int8, "C")
    program = Program()
    program.config_ex()
    program.config_ld(ones)
    program.config_st(c)
    for i, j in product(range(2), repeat=2):
        for k in range(2):
            program.mvin(ones.address + 512 * i + 16 * k, 0)
            program.mvin(ones.address + 512 * k + 16 * j, 16)
            program.preload(16, acc(0, add=k > 0))
            program.compute_preloaded(0)
        program.mvout(c.address + 512 * i + 16 * j, acc(0))
    if fence:
        program.fence()
    machine.run(program)
    return c


def test_tvm_5050_the_host_reads_a_result_only_after_a_fence():
    machine = Machine()
    assert (tiled_product_of_ones(machine, fence=True).numpy() == 32).all()
    assert kinds(machine) == []
    c = tiled_product_of_ones(Machine(), fence=False)
    with pytest.raises(HazardError) as caught:
        c.numpy()
    assert caught.value.hazard.kind == "host-read"


def test_gemmini_375_the_host_overwrites_an_input_only_after_a_fence():
    machine, load, store = Machine(), Program(), Program()
    a, copy = machine.array(np.full(TILE, 7, np.int8)), machine.alloc(TILE, np.int8)
    load.config_ld(a)
    load.mvin(a, 0)
    machine.run(load)
    with pytest.raises(HazardError) as caught:
        a[:] = 9
    assert caught.value.hazard.kind == "host-write"
    machine.fence()
    a[:] = 9
    store.config_st(copy)
    store.mvout(copy, 0)
    store.fence()
    machine.run(store)
    assert (copy.numpy() == 7).all()


def through_the_accumulator(*addends, scale=1.0):
    machine, program = Machine(), Program()
    result = machine.alloc(TILE, np.int32)
    program.config_ld(result, scale=scale)
    program.config_st(result)
    for index, value in enumerate(addends):
        program.mvin(machine.array(np.full(TILE, value, np.int32)), acc(0, add=index > 0))
    program.mvout(result, acc(0, full=True))
    program.fence()
    machine.run(program)
    return np.unique(result.numpy()).tolist(), kinds(machine)


def test_gemmini_67_an_adding_mvin_races_the_one_before():
    assert through_the_accumulator(1, 2) == ([3], [("load-after-load", "warning")])


def test_gemmini_137_an_int32_mvin_ignores_its_scale():
    assert through_the_accumulator(1, scale=4.0) == ([1], [("ignored-load-scale", "warning")])


def test_gemmini_179_a_store_scale_of_zero_stores_zeros():
    machine, program = Machine(), Program()
    ones, c = (machine.array(np.ones((3, 3), np.int8)) for _ in range(2))
    program.config_ex()
    program.config_ld(ones)
    program.config_st(c, scale=0)
    program.mvin(ones, 0)
    program.preload(0, acc(0), 3, 3, 3, 3)
    program.compute_preloaded(0, a_cols=3, a_rows=3)
    program.mvout(c, acc(0))
    program.fence()
    machine.run(program)
    assert (machine.accumulator[:3, :3] == 3).all()
    assert not c.numpy().any()
    assert kinds(machine) == [("zero-store-scale", "warning")]


def test_gemmini_314_compute_accumulated_keeps_the_weights():
    machine, program = Machine(), Program()
    a, identity = np.arange(-128, 128, dtype=np.int8).reshape(TILE), np.eye(16, dtype=np.int8)
    first, second = (machine.alloc(TILE, np.int8) for _ in range(2))
    program.config_ex()
    program.config_ld(16)
    program.config_st(16)
    for index, matrix in enumerate([a, identity, 2 * identity]):
        program.mvin(machine.array(matrix), 16 * index)
    program.preload(16, acc(0))
    program.compute_preloaded(0)
    program.preload(32, acc(16))
    program.compute_accumulated(0)
    program.mvout(first, acc(0))
    program.mvout(second, acc(16))
    program.fence()
    machine.run(program)
    assert (first.numpy() == a).all()
    assert (second.numpy() == a).all()


def test_gemmini_300_softmax_names_the_missing_feature():
    program = Program()
    program.config_st(16)
    program.command(0, 3 | 1 << 16)
    with pytest.raises(CommandError, match="has_normalizations"):
        Machine().run(program)
    assert Machine(Config(has_normalizations=True)).run(program).commands == 2


def test_rocc_tests_36_a_program_for_another_dim_is_recognised():
    program = Program()
    program.mvin(1 << 32, 0, 16, 16)
    with pytest.raises(CommandError) as caught:
        Machine(Config(dim=8)).run(program)
    assert caught.value.cause == "16 rows on a DIM 8 machine: was this built for DIM 16?"
