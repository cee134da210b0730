"""Random command streams, with bounds checked: each ends in a result or a `GemminiError`."""

import os
import subprocess
import sys

import numpy as np

from tests.limits.run_streams import ROOT, run_streams
from tests.limits.streams import FAMILIES, compiled_streams

PROBE = """
from typing import Annotated
import numpy as np
from gemmini_sim._native import *

class Inner(Record):
    number: int

class State(Record):
    before: int
    inline: Annotated[Items[int], 4]
    records: Annotated[Items[Inner], 4]
    span: Span[int]
    link: Link

@inlined
def _store(state: State, index: int) -> None:
    items(state.span)[index] = 1

@entry
def touch(state: State, way: int, index: int) -> int:
    if way == 0:
        return state.inline[index]
    if way == 1:
        return state.records[index].number
    if way == 2:
        return items(state.span)[index]
    if way == 3:
        _store(state, index)
    else:
        call(state.link, 3, index, 0)
    return 0

state, room = new(State), np.zeros(6, np.int64)
attach(state.span, room[1:5])
link(state.link, touch, state)
for way in range(5):
    for index in (-1, 0, 3, 4):
        try:
            touch(state, way, index)
        except IndexError:
            print(way, index)
"""


def test_the_bounds_check_fires_at_both_ends_of_every_kind_of_array(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)

    def refused(checks):
        settings = {"NUMBA_BOUNDSCHECK": checks, "GEMMINI_SIM_CACHE": str(tmp_path)}
        environment = os.environ | settings | {"PYTHONPATH": str(ROOT)}
        command = [sys.executable, tmp_path / "probe.py"]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    # In this order, the second run also shows that it does not take unchecked code from the cache.
    assert refused("0") == []
    assert refused("1") == [f"{way} {index}" for way in range(5) for index in (-1, 4)]


def test_random_streams(request, tmp_path):
    count = request.config.getoption("--random-streams")
    np.savez(tmp_path / "compiled.npz", **dict(compiled_streams()))
    endings, failures = run_streams(tmp_path / "compiled.npz", range(count))
    assert not failures, "\n".join(f"seed {seed}: {what}" for seed, what in failures.items())
    assert len(endings) == count

    for family in FAMILIES:
        offered, taken = np.array([each[1:] for each in endings if each.family == family]).T
        deep = np.mean(taken >= 10)
        print(
            f"{family}: {len(taken):,} streams, {deep:.1%} with ten commands taken; "
            f"{taken.sum():,} of {offered.sum():,} commands taken"
        )
        assert deep > 0.5
        assert taken.sum() < offered.sum()
