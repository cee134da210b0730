"""`gemmini-sim disasm`."""

import subprocess
import sys

import numpy as np
import pytest

from gemmini_cli import main
from gemmini_sim import Machine, Program
from gemmini_sim._isa.disassembler import disassemble


def disasm(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["disasm", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


def record(path, *, timing=True, flushes=0):
    machine, program = Machine(record=True, timing=timing), Program()
    data = machine.array(np.ones(16, np.int8))
    program.mvin(data, 0)
    program.mvout(data.address + 64, 0, rows=1)
    program.fence()
    for _ in range(flushes):
        program.flush()
    machine.run(program)
    data.numpy()
    machine.save_recording(path)
    return path


def test_host_accesses_stand_between_the_commands(tmp_path, capsys):
    status, out, err = disasm(capsys, record(tmp_path / "copy.npz"))
    assert (status, err) == (0, "")
    assert out.splitlines() == [
        "# host writes 16 bytes at 0x81000000",
        "0  mvin 0x81000000 -> spad[0] 1x16",
        "1  mvout 0x81000040 <- spad[0] 1x16",
        "2  fence",
        "# expect 16 bytes at 0x81000040",
        "# host reads 16 bytes at 0x81000000",
    ]


def test_cycles_are_those_of_the_recording(tmp_path, capsys):
    path = record(tmp_path / "copy.npz")
    lines = disasm(capsys, "--cycles", path)[1].splitlines()[1:4]
    assert [line.split()[1] for line in lines] == [f"@{at}" for at in np.load(path)["accepted"]]


def test_bad_input_is_one_line(tmp_path, capsys):
    (damaged := tmp_path / "damaged.npz").write_text("text")
    untimed = record(tmp_path / "untimed.npz", timing=False)
    for arguments in ([damaged], [tmp_path / "absent.npz"], ["--cycles", untimed]):
        status, out, err = disasm(capsys, *arguments)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert arguments[-1].name in err


def test_a_closed_pipe_is_quiet(tmp_path):
    path = record(tmp_path / "long.npz", flushes=20_000)
    command = [sys.executable, "-m", "gemmini_cli", "disasm", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_config_norm_shows_signed_constants():
    rs1, rs2 = 3 | 1 << 8 | 1 << 16 | 1 << 18 | 77 << 32, 5 << 32 | 0xFFFF_FFFE
    assert disassemble(0, rs1, rs2) == "config_norm id=1 softmax qln2_inv=77 qb=-2 qc=5"
    assert disassemble(0, rs1 | 1 << 17, rs2) == "config_norm id=1 id_only"


def test_loops_and_counters_show_their_fields():
    assert disassemble(10, 0x1000, 0x2000) == "loop_ws_addresses_ab a=0x1000 b=0x2000"
    assert disassemble(126, 1, 0) == "counter reset"
