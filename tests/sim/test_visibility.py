"""The visibility model: each rule, the wording of findings, and its limits."""

import gc
import pickle
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from gemmini_sim import Config, Hazard, HazardError
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._native import Link, new
from gemmini_sim._site import Site
from gemmini_sim._visibility import Visibility, _growing_spans
from gemmini_sim._visibility.dram import QUEUE_LENGTH
from gemmini_sim._visibility.findings import KEPT
from gemmini_sim._visibility.model import is_near
from tests.conftest import TIMED_RECORDINGS, recordings_in
from tests.sim.visibility_driver import (
    ACCUMULATOR,
    ADD,
    FENCE,
    Driver,
    config_execute,
    config_load,
    config_store,
    matmul,
    mvin,
    mvout,
)

A, B, C = 0x8100_0000, 0x8200_0000, 0x8300_0000


@pytest.fixture
def driver():
    driver = Driver()
    driver.run([config_execute(), config_load(64, shrunk=True), config_store(64)])
    return driver


def array(name, address, *shape, dtype=np.int8):
    nbytes = np.empty(shape, dtype).nbytes
    return SimpleNamespace(name=name, address=address, shape=shape, dtype=dtype, nbytes=nbytes)


STREAMS = {
    "a store and a load": ([mvout(A, 0), mvin(A, 16)], "load-after-store"),
    "the same with a fence": ([mvout(A, 0), FENCE, mvin(A, 16)], None),
    "the same through one row": ([mvout(A, 0), mvin(A, 0)], "load-after-store"),
    "a load and a store": ([mvin(A, 0), mvout(A, 16)], "store-after-load"),
    "two stores": ([mvout(A, 0), mvout(A, 16)], None),
    "interleaved tiles": ([mvout(A, 0), mvin(A + 16, 16, 48)], None),
    "one shared byte": ([mvout(A, 0), mvin(A + 16, 16, 49)], "load-after-store"),
    "an update in place": ([mvin(A, 0), *matmul(0, 16, ACCUMULATOR), mvout(A, ACCUMULATOR)], None),
    "a chain along the store queue": ([mvin(A, 0), mvout(B, 0), mvout(A, 16)], None),
    "no chain from load to load": ([mvin(A, 0), mvin(B, 16), mvout(A, 16)], "store-after-load"),
    "a zero fill reads nothing": ([mvout(0, 0), mvin(0, 16)], None),
    "two loads that nothing reads": ([mvin(A, 0), mvin(B, 0)], None),
    "two loads read later": ([mvin(A, 0), mvin(0, 0), FENCE, mvout(C, 0)], "load-after-load"),
    "two zero fills": ([mvin(0, 0), mvin(0, 4), mvout(C, 0)], None),
    "two loads replaced": ([mvin(A, 0), mvin(B, 0), FENCE, mvin(A, 0), mvout(C, 0)], None),
    "two loads with a reader between": ([mvin(A, 0), mvout(C, 0), mvin(B, 0), mvout(C, 0)], None),
    "two loads that add": ([*[mvin(A, ACCUMULATOR | ADD)] * 2, mvout(C, ACCUMULATOR)], None),
    "a residual add": (
        [mvin(A, ACCUMULATOR), mvin(B, ACCUMULATOR | ADD), mvout(C, ACCUMULATOR)],
        "load-after-load",
    ),
    "a store of GARBAGE reads no last row": (
        [mvin(A, ACCUMULATOR | 1023, rows=1), mvout(A, e.GARBAGE)],
        "store-after-load",
    ),
    "a store of GARBAGE reads row 0": (
        [mvin(B, ACCUMULATOR), mvout(A, e.GARBAGE)],
        "unclaimed-rows",
    ),
}


@pytest.mark.parametrize(("commands", "kind"), STREAMS.values(), ids=STREAMS)
def test_rule(driver, commands, kind):
    driver.run(commands)
    assert driver.counts() == ({kind: 1} if kind else {})


def test_rows_past_accessed_rows_are_not_accesses(driver):
    driver.dispatch.ignored_rows = 6
    driver.run([mvin(A, 0)])
    assert not driver.host(A + 10 * 64, 6 * 64, True)
    assert driver.host(A + 9 * 64, 1, True)


def test_a_finding_names_both_accesses_and_the_fix(driver):
    fix = 's[C].pragma(yo, "epilogue", "gemmini_fence")'
    driver.arrays = [array("C", C, 64, 64)]
    driver.sites, driver.windows = {1: Site("in loop yo (matmul.py:23)", fix)}, {3: (350, 388)}
    driver.run([(*mvout(C, 0), 1)])
    assert driver.host(C + 3, 1, False, cycle=212)
    assert driver.host(C + 4, 1, False)
    assert str(driver.hazards()[0]).splitlines() == [
        "error: host reads C before the accelerator's write is visible (2 times)",
        "  write  mvout, command 3, C[0:16, 0:16], in loop yo (matmul.py:23)",
        "  read   host, C[0, 3], at cycle 212; the write lands at cycle 388",
        f"  fix    {fix}",
    ]
    latest = driver.visibility.latest_error(driver)
    assert (latest.count, "host, C[0, 4];" in latest.message) == (1, True)


def test_a_warning_names_both_loads_and_the_reader(driver):
    driver.run([mvin(A, ACCUMULATOR), mvin(0, ACCUMULATOR | 4), mvout(C, ACCUMULATOR)])
    assert str(driver.hazards()[0]).splitlines() == [
        "warning: two mvins write accumulator row 4 in no fixed order, and the result is read",
        "  write  mvin, command 3, 16 rows of 16 bytes from 0x81000000 with stride 64",
        "  write  mvin, command 4, zero fill",
        "  read   mvout, command 5",
        "  fix    put a fence between commands 3 and 4",
    ]


@pytest.mark.parametrize(
    ("holder", "access", "text"),
    [
        (array("X", A, 4, 8, 16, dtype=np.int32), (A, 1024, 1, 0), "X[0:2, 0:8, 0:16]"),
        (array("X", A, 64, 64), (A + 128, 4, 3, -64), "X[0:3, 0:4]"),
        (array("X", A, 64, 64), (A + 60, 8, 1, 0), "8 bytes at byte 60 of X"),
        (array("X", A, 64, 64), (A, 4, 2, 128), "2 rows of 4 bytes from byte 0 of X"),
        (array("X", A + 2), (A, 4, 1, 0), "4 bytes at 0x81000000"),
        (array(None, A, 4096), (A, 4, 1, 0), "buffer@0x81000000[0:4]"),
    ],
)
def test_bytes_are_slices_only_if_they_are_a_box(driver, holder, access, text):
    address, size, rows, stride = access
    driver.arrays = [holder]
    driver.run([mvout(A, 0)])
    assert driver.host(address, size, False, rows, stride)
    assert f"host, {text}" in driver.hazards()[0].message


def test_an_error_survives_pickling():
    hazard = Hazard("host-read", "error", "one\n  two", 3)
    error = pickle.loads(pickle.dumps(HazardError(hazard)))
    assert (error.hazard, str(error)) == (hazard, "one\n  two")
    assert Hazard(**hazard.to_dict()) == hazard


def test_a_million_races_give_a_short_list_with_every_kind(driver):
    races = [(*move(A, row), site) for site in range(500) for move, row in [(mvout, 0), (mvin, 16)]]
    assert driver.run(races, repeats=1000) == 999_999
    driver.run([mvout(C, 16)])
    driver.host(A, 1, False)
    driver.host(A, 1, True)
    assert len(driver.hazards()) == 2 * KEPT + 3
    assert (len(driver.counts()), driver.counts().total()) == (5, 999_999 + 3)


def scattered(count, seed, is_tidy):
    """Moves between anywhere in 4 KiB and 256 rows: whole tiles, or of every shape and place."""
    random = np.random.default_rng(seed)
    columns, rows = random.integers(1, 17, (2, count))
    first = random.integers(256, size=count)
    local = e.operand(first & -16, 16, 16) if is_tidy else e.operand(first, columns, rows)
    return np.stack([np.full(count, Funct.MVIN), A + random.integers(4096, size=count), local], 1)


@pytest.mark.parametrize("store_every", [7, 10**9])
def test_memory_is_flat_without_a_fence(driver, store_every):
    def room_after(seeds):
        for seed in seeds:
            commands = scattered(20_000, seed, is_tidy=store_every > 7)
            commands[1::store_every, 0] = Funct.MVOUT
            driver.run(commands)
        return sum(span.length for span in _growing_spans(driver.visibility.state))

    early = room_after(range(2))
    assert room_after(range(2, 10)) <= 1.5 * early


def test_nothing_is_forgotten_when_the_queue_fills(driver):
    count = 3 * QUEUE_LENGTH
    driver.run([mvout(A + 64 * n, 0, 8, 1) for n in range(count) for _ in range(2)])
    assert all(driver.host(A + 64 * n + 7, 1, False) for n in range(0, count, 97))
    assert not driver.host(A + 8, 56, False, rows=count, stride=64)


def test_a_repeated_load_is_not_hidden_by_one_between(driver):
    driver.run([mvin(A, 0), *matmul(0, 16, e.GARBAGE), mvin(A - 64, 0)])
    driver.run([*matmul(0, 16, ACCUMULATOR), mvin(A, 0)])
    assert driver.run([mvout(A, ACCUMULATOR, rows=1)]) == 1


def test_is_near_rejects_what_no_move_reaches(driver):
    driver.run([mvin(A, 0), mvout(C, 16)])
    state = driver.visibility.state
    loads = [is_near(state, address, 8, False) for address in (A, B, C - 8, C, C + 976)]
    assert loads == [False, False, False, True, False]
    assert is_near(state, A, 1, True)
    driver.run([FENCE])
    assert not is_near(state, A, 1, True)


def test_state_lives_as_long_as_a_link_to_it():
    visibility, target = Visibility(Config()), new(Link)
    visibility.connect(target)
    state = weakref.ref(visibility.state)
    del visibility
    gc.collect()
    assert state() is not None
    del target
    assert state() is None


def findings_of(path):
    with np.load(path) as archive:
        recording = {key: archive[key] for key in archive if not key.endswith("_data")}
    accesses = sorted(
        (int(at), kind == "host", int(address), int(length))
        for kind in ("read", "host")
        for at, address, length in zip(
            *(recording.get(f"{kind}_{key}", ()) for key in ("at", "addr", "len")), strict=True
        )
    )
    driver = Driver()
    for at, is_store, address, length in accesses:
        driver.run(recording["commands"][driver.dispatch.taken : at])
        driver.host(address, length, is_store)
    driver.run(recording["commands"][driver.dispatch.taken :])
    return set(driver.counts())


def test_recordings_have_the_listed_findings():
    rows = [row for row in recordings_in(TIMED_RECORDINGS) if row["loops"] == "no"]
    assert rows
    for row in rows:
        kinds = findings_of(row["path"])
        warned = "yes" if "load-after-load" in kinds else "no"
        assert kinds - {"load-after-load"} == {row["error"]} - {""}, row["name"]
        assert row["load_after_load"] in ("", warned), row["name"]


def test_an_unfinished_load_is_never_forgotten(driver):
    others = [mvin(A, 16 + n, rows=1 + n % 16) for n in range(600)]
    reads = [mvout(C, row) for row in range(16, 640, 16)]
    driver.run([mvin(A, 0), *others, *reads])
    assert driver.run([mvout(A, 16)]) == 1


def test_memory_grows_slowly_with_the_bytes_stored(driver):
    """A timed run stores gigabytes between two fences. Here it is 256 MiB, in 64-byte rows."""
    commands = np.tile(np.array(mvout(0, 0, 64), np.uint64), (1 << 18, 1))
    commands[:, 1] = C + 1024 * np.arange(len(commands))
    driver.run(commands)
    assert driver.host(C + 5000, 1, False)
    assert not driver.host(C + (256 << 20), 1, False)
    assert (
        sum(span.length for span in _growing_spans(driver.visibility.state))
        < (256 << 20) // 64 // 2
    )
