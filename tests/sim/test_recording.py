"""Writing recordings, and reading good and bad ones."""

import io
import random
import zipfile

import numpy as np
import pytest

from gemmini_sim import GemminiError, HazardError, Machine, Program, replay
from gemmini_sim._recording import read_recording


def record(path, hazards="raise", fenced=True):
    """Copy a tile twice, with the host changing it in between."""
    machine, program = Machine(hazards=hazards, record=True), Program()
    source = machine.array(np.arange(1, 17, dtype=np.int8).reshape(4, 4))
    target = machine.alloc((4, 8), np.int8)
    program.config_ld(source)
    program.config_st(target)
    program.mvin(source, 0)
    program.mvout(target, 0, cols=4)
    machine.run(program)
    machine.fence()
    source[1:, 2] = -1
    machine.run(program)
    if fenced:
        machine.fence()
    target[3]
    machine.fence()
    machine.save_recording(path)
    return machine


@pytest.fixture
def path(tmp_path):
    record(path := tmp_path / "copy.npz")
    return path


def rewrite(path, **changes):
    with np.load(path) as file:
        arrays = dict(file) | changes
    np.savez(path, **{key: value for key, value in arrays.items() if value is not None})


def test_a_replay_repeats_the_run(tmp_path):
    report = record(path := tmp_path / "copy.bin").report()
    assert list(tmp_path.iterdir()) == [path]
    result, recording = replay(path), read_recording(path)
    assert (result.name, result.mismatched_bytes) == ("copy", 0)
    assert result.report.to_dict() | {"sim_seconds": 0} == report.to_dict() | {"sim_seconds": 0}
    np.testing.assert_array_equal(result.accepted, recording.accepted)
    assert [run.at for run in recording.expected] == [4] * 4 + [9] * 4
    assert recording.expected[5].data.view(np.int8).tolist() == [5, 6, -1, 8]


def test_a_recorded_race_is_found_again(tmp_path):
    record(path := tmp_path / "race.npz", "stale", fenced=False)
    result = replay(path)
    assert result.mismatched_bytes == 0
    assert [hazard.kind for hazard in result.report.hazards] == ["host-read"]
    with pytest.raises(HazardError):
        replay(path, hazards="raise")


def test_a_machine_that_ran_nothing_records_nothing(tmp_path):
    Machine(record=True).save_recording(tmp_path / "empty.npz")
    assert replay(tmp_path / "empty.npz").report.commands == 0


def test_wrong_bytes_are_counted(path):
    with np.load(path) as file:
        data = file["expect_data"]
    data[[0, 7, 31]] += 1
    rewrite(path, expect_data=data)
    assert replay(path).mismatched_bytes == 3


def test_byte_order_and_layout_do_not_matter(path):
    with np.load(path) as file:
        commands, gap = np.asfortranarray(file["commands"].astype(">u8")), file["gap"].astype("i4")
    before = replay(path)
    rewrite(path, commands=commands, gap=gap, accepted=None, note=np.array("unknown keys pass"))
    np.testing.assert_array_equal(replay(path).accepted, before.accepted)


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("version 3", {"version": 3}),
        ("no array called config", {"config": None}),
        ("config: dim is 3", {"version": 2, "config": np.frombuffer(b"dim = 3", np.uint8)}),
        ("TOML as uint8", {"version": 2, "config": np.arange(3)}),
        ("no array called version", {"version": None}),
        ("no array called host_data", {"host_data": None}),
        ("pickled", {"gap": np.array([{}], object)}),
        ("must hold integers", {"gap": np.ones(11)}),
        ("must hold uint64", {"commands": np.zeros((11, 3), np.int32)}),
        (r"must be \(N, 3\)", {"commands": np.zeros(3, np.uint64)}),
        (r"must be \(11,\)", {"gap": np.zeros(3, int)}),
        ("gap holds -1", {"gap": np.full(11, -1)}),
        ("commands holds 129", {"commands": np.full((11, 3), 129)}),
        ("not a fence", {"expect_at": np.zeros(8, int)}),
        ("outside the commands", {"read_at": [12]}),
        ("read_len holds", {"read_len": [1 << 60]}),
        ("read_len holds -1", {"read_len": [-1]}),
        ("end of DRAM", {"read_addr": np.array([2**64 - 1], np.uint64)}),
        ("host_len calls for 19", {"host_data": np.zeros(3, np.uint8)}),
    ],
)
def test_a_malformed_recording_is_refused(path, words, changes):
    rewrite(path, **changes)
    with pytest.raises(GemminiError, match=words):
        replay(path)


@pytest.mark.parametrize(
    ("claimed", "words"), [(None, "claims the shape"), (1 << 29, "can hold"), (1 << 40, "limit")]
)
def test_a_small_file_that_claims_huge_arrays_is_refused(path, claimed, words):
    header = io.BytesIO()
    description = {"descr": "<i8", "fortran_order": False, "shape": (1 << 50,)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("version.npy", header.getvalue())
        archive.filelist[0].file_size = claimed or len(header.getvalue())
    with pytest.raises(GemminiError, match=words):
        replay(path)


def test_a_damaged_file_is_refused_or_reads_the_same(path):
    whole, pick, refused = path.read_bytes(), random.Random(0), 0
    commands = read_recording(path).commands
    for trial in range(600):
        damaged, at = bytearray(whole), pick.randrange(len(whole))
        damaged[at:] = b"" if trial % 6 == 0 else bytes([pick.randrange(256)]) + whole[at + 1 :]
        path.write_bytes(damaged)
        try:
            np.testing.assert_array_equal(read_recording(path).commands, commands)
        except GemminiError:
            refused += 1
    assert refused > 300


def test_paths_that_cannot_be_used(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "file.npz"):
        with pytest.raises(GemminiError, match="cannot read"):
            replay(path)
        with pytest.raises(GemminiError, match="cannot write"):
            record(path)
