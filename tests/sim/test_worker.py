"""A stream gives the same results whether or not the untimed models have a thread of their own."""

import _thread
import multiprocessing
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from gemmini_sim import CommandError, Config, HazardError, Machine, Program
from gemmini_sim._host import simulator_of, worker_thread
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._region import Region
from tests.sim.test_timing_shortcuts import DRAM, add_random_commands, hardware_loops, with_gaps

BYTES = 1 << 19
has_spare_core = worker_thread.has_spare_core


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    """The threads that have been started. There is a core for each, on any computer."""
    started, start = [], _thread.start_new_thread
    monkeypatch.setattr(worker_thread, "has_spare_core", lambda: True)
    monkeypatch.setattr(_thread, "start_new_thread", lambda *job: started.append(start(*job)))
    return started


@cache
def long_stream():
    """Loops and single commands, with races, and commands that are refused."""
    config, rng = Config(), random.Random(0)
    program = Program()
    add_random_commands(program, config, rng, 3000)
    loops = [hardware_loops(config, rng)[0] for _ in range(20)]
    commands = np.concatenate([with_gaps(program, config, rng), *loops])
    for place in (300, 2500, len(commands) - 100):
        commands = np.insert(commands, place, [Funct.MVIN, DRAM, 0, 1, 0], axis=0)
    return commands


def results(commands, hazards="warn", **options):
    """All that a host can see of a stream, which goes on after each error."""
    simulator = simulator_of(machine := Machine(hazards=hazards, **options))
    if simulator.values is not None:
        data = np.random.default_rng(0).integers(0, 256, BYTES, np.uint8)
        simulator.place(Region.run(DRAM, BYTES), data)
    accepted, errors, done = np.zeros(len(commands), np.int64), [], 0
    while done < len(commands):
        try:
            simulator.submit(commands[done:], accepted[done:])
        except (CommandError, HazardError) as error:
            errors.append(str(error))
            done += isinstance(error, CommandError)
        done += simulator.dispatch.position.value
    report = machine.report().to_dict() | {"sim_seconds": 0}
    stored = simulator.values and simulator.data.read(Region.run(DRAM, BYTES)).tobytes()
    return accepted.tolist(), errors, report, stored


@cache
def on_one_core(hazards="warn"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker_thread, "has_spare_core", lambda: False)
        return results(long_stream(), hazards)


@pytest.mark.parametrize("hazards", ["warn", "raise", "stale", "off"])
def test_two_cores_give_the_results_of_one(threads, hazards):
    expected = on_one_core(hazards)
    assert len(expected[1]) >= 3
    assert not threads
    assert results(long_stream(), hazards) == expected
    assert threads


def test_a_short_stream_starts_no_thread(threads):
    results(long_stream()[:1000])
    assert not threads


def test_the_thread_ends_with_the_outermost_block(threads):
    simulator = simulator_of(Machine(hazards="off"))
    configs = np.array([[Funct.CONFIG, 2, 16, 1, 0]] * 3000)
    with simulator.worker:
        simulator.submit(configs)
        simulator.submit(configs)
        assert simulator.dispatch.worker.is_present
    assert len(threads) == 1
    assert not simulator.dispatch.worker.is_present


def test_a_system_that_refuses_threads(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(_thread, "start_new_thread", refuse)
    assert results(long_stream()) == on_one_core()


def test_a_machine_on_each_of_several_threads():
    expected = on_one_core()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(results, [long_stream()] * 8)) == [expected] * 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_goes_on_without_the_thread():
    simulator = simulator_of(machine := Machine(hazards="off"))
    configs = np.array([[Funct.CONFIG, 2, 16, 1, 0]] * 3000)
    child = -1
    try:
        with simulator.worker:
            simulator.submit(configs)
            if (child := os.fork()) == 0:
                signal.alarm(60)
            simulator.submit(configs)
    finally:
        if child == 0:
            os._exit(machine.report().commands != 6000 or simulator.dispatch.worker.is_present)
    assert os.waitpid(child, 0)[1] == 0


def report_spare_core(answers):
    answers.put(has_spare_core())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_worker_process_keeps_to_one_core():
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    process = context.Process(target=report_spare_core, args=(answers,))
    process.start()
    process.join()
    assert answers.get() is False


def test_ctrl_c_leaves_every_taken_command_timed(monkeypatch):
    from gemmini_sim._dispatch import batches

    def interrupted(follower, admit=batches.admit):
        admit(follower)
        raise KeyboardInterrupt

    # More than one slice, even with a worker.
    commands = np.array([[Funct.CONFIG, 2, 16, 3, 0]] * 200_000)
    simulator = simulator_of(machine := Machine())
    simulator.submit(commands[:1])
    with monkeypatch.context() as patch:
        patch.setattr(batches, "admit", interrupted)
        with pytest.raises(KeyboardInterrupt):
            simulator.submit(commands[1:])
    taken = simulator.dispatch.taken
    assert 1 < taken < len(commands)
    assert not simulator.dispatch.worker.is_present
    simulator.submit(commands[taken:])
    assert machine.report().cycles == results(commands)[2]["cycles"]


def test_loops_that_no_untimed_model_reads_take_the_same_cycles():
    accepted, errors, report, _ = results(long_stream(), "off", values=False)
    assert (accepted, errors, report) == on_one_core("off")[:3]


@pytest.mark.parametrize("values", [True, False])
def test_a_preload_is_checked_against_the_last_compute_of_a_loop(values):
    machine, program = Machine(values=values, hazards="off"), Program()
    program.config_ex("ws")
    program.loop_ws(i=3, j=2, k=2)
    program.preload(Program.GARBAGE, Program.acc(6 * 16 - 1, add=True))
    with pytest.raises(CommandError) as refusal:
        machine.run(program)
    assert refusal.value.index == len(program) - 1
