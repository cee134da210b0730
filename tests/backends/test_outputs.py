"""RISC-V code, ELFs, libraries and bundles."""

import ctypes
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler import _externs
from gemmini_compiler._codegen import toolchain
from gemmini_compiler._driver import Example, Pipeline, emit_module
from gemmini_compiler._runtime import native
from gemmini_sim import Config, GemminiError


def run_elf(cli, module, example, **options):
    Path("program.elf").write_bytes(
        emit_module(module, Pipeline(Config()), "elf", example=example, **options)
    )
    return cli("run", "program.elf", "--hazards", "raise")[:2]


def test_one_program_gives_the_same_bytes_by_jit_and_as_an_elf(programs, cli, via):
    case = programs.chain()
    by_jit = programs.call(gc.build(case.module), case.inputs).numpy()
    assert by_jit.tobytes() == case.expected.tobytes()
    given = dict(enumerate(case.inputs))
    status, output = run_elf(cli, case.module, Example(given, {2: by_jit}), via=via)
    assert status == 0
    assert re.fullmatch(r"kernel cycles: \d+\nverified\n", output)
    by_jit[-1, -1] ^= 1 << 24
    status, output = run_elf(cli, case.module, Example(given, {2: by_jit}), via=via)
    assert status == 1
    assert f"WRONG: out differs, first at byte {by_jit.nbytes - 1}\n" in output


def test_a_new_process_gives_those_bytes_from_a_bundle(programs, tmp_path):
    case = programs.chain()
    gc.export(case.module, tmp_path / "chain.bundle", "bundle", Config(dram_latency=77))
    assert gc.load_bundle(tmp_path / "chain.bundle").config.dram_latency == 77
    np.save(tmp_path / "x.npy", case.inputs[0])
    np.save(tmp_path / "w1.npy", case.inputs[1])
    words = "-m gemmini_cli call chain.bundle -i x=x.npy -i w1=w1.npy -o out=out.npy --json"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    printed = subprocess.check_output(
        [sys.executable, *words.split()], cwd=tmp_path, env=environment
    )
    assert json.loads(printed)["host_function_cycles"] > 0
    assert np.load(tmp_path / "out.npy").tobytes() == case.expected.tobytes()


# The first kernel keeps the host so busy that the C compiler's choice of registers shows.
@pytest.mark.parametrize(("sizes", "error"), [("49 512 256 --bias", 0.1), ("512 512 512", 0.05)])
def test_an_elf_takes_as_long_as_the_jit_says(cli, via, sizes, error):
    assert cli("compile", "matmul", *sizes.split(), "--via", via, "-o", "m.elf")[0] == 0
    status, output, _ = cli("run", "m.elf", "--hazards", "raise")
    by_jit = json.loads(cli("matmul", *sizes.split(), "--json")[1])["cycles"]
    assert status == 0
    assert int(output.split()[2]) == pytest.approx(by_jit, rel=error)


def test_an_elf_with_no_fence_races(cli, via):
    cli("compile", "--no-fence", "matmul", 32, 32, 32, "--via", via, "-o", "m.elf")
    status, _, errors = cli("run", "m.elf", "--hazards", "raise")
    assert status == 3
    assert "host reads" in errors


def test_pragmas_link_against_users_c_whatever_the_names(programs, cli, via):
    schedule, tensors, rows = programs.product(48, 16, 16)
    source = """
        int calls;
        void first(void) __asm__("while");
        void first(void) { calls++; }
        void gemmini_main(void) { if (calls != 1) __builtin_trap(); }
    """
    for position, name in ("prologue", "while"), ("epilogue", "gemmini_main"):
        gc.register_extern(name, c=source)
        schedule[tensors[-1]].pragma(rows, position, name)
    text = str(gc.lower(schedule, tensors, name="main"))
    for old, new in ("A", "int"), ("B", "__asm__"), ("yo", "INT8_MAX"):
        text = re.sub(rf"\b{old}\b", new, text)
    del _externs._registered["while"], _externs._registered["gemmini_main"]
    Path("m.ir").write_text(text)
    Path("mine.c").write_text(source)
    assert cli("compile", "m.ir", "--emit", via)[0] == 0
    status, _, errors = cli("compile", "m.ir", "-o", "m.elf")
    assert (status, Path("m.elf").exists()) == (2, False)
    assert "--link" in errors
    assert cli("compile", "m.ir", "--link", "mine.c", "--via", via, "-o", "m.elf")[0] == 0
    assert cli("run", "m.elf")[0] == 0


def test_an_elf_reports_a_failed_external_call(programs, cli, via):
    case = programs.chain()
    gc.register_extern("roll", lambda *_: None, c="int roll(void *a, int n) { return -9; }")
    gc.export(case.module, "m.elf", "elf", via=via)
    assert cli("run", "m.elf")[:2] == (4, "the kernel failed with status -9\n")


def test_with_no_toolchain_the_message_says_what_to_install(cli, monkeypatch):
    monkeypatch.setattr(toolchain, "toolchains", tuple)
    status, _, errors = cli("compile", "matmul", 8, 8, 8, "-o", "m.elf")
    assert (status, list(Path().iterdir())) == (2, [])
    assert "pip install 'gemmini-sim[riscv]'" in errors


def test_a_library_holds_the_host_functions(programs, tmp_path):
    module = gc.lower(*programs.softsign((3, 5)), name="soft")
    gc.export(module, tmp_path / "host.so", "so")
    function = ctypes.CDLL(str(tmp_path / "host.so"))[f"gemmini_{module.functions[0].name}"]
    arrays = np.arange(-7, 8, dtype=np.int32).reshape(3, 5) * 9999, np.zeros((3, 5), np.int8)
    native.call_packed("soft", ctypes.cast(function, ctypes.c_void_p).value, arrays, ["", ""])
    np.testing.assert_array_equal(arrays[1], programs.call(gc.build(module), arrays[:1]))
    assert function(None, 0) == -1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compile matmul 8 8 8 --emit elf", "needs -o"),
        ("compile matmul 8 8 8 -o m.so", "no host function"),
        ("compile matmul 8 8 -5", "positive integers"),
        ("compile absent.ir", "cannot read absent.ir"),
        ("compile m.ir -o m.ir", "the input are the same file"),
        ("compile m.ir -o no/m.c", "no directory"),
        ("call m.ir", "not a bundle"),
        ("call m.bundle -i A=a.npy", "--input B="),
        ("call m.bundle -i A=a.npy -i B=a.npy", "B must be int8 of shape"),
        ("call m.bundle -o A=c.npy", "once each for C"),
    ],
)
def test_bad_command_lines(cli, arguments, cause):
    cli("compile", "matmul", 8, 9, 8, "-o", "m.ir")
    cli("compile", "m.ir", "-o", "m.bundle")
    np.save("a.npy", np.ones((8, 8), np.int8))
    status, output, errors = cli(*arguments.split())
    assert (status, output) == (2, "")
    assert cause in errors


def test_a_bundle_needs_its_python_functions_again(programs, tmp_path):
    gc.register_extern("roll", print)
    gc.export(programs.chain().module, tmp_path / "m", "bundle")
    del _externs._registered["roll"]
    with pytest.raises(GemminiError, match=r"'roll'.*register_extern"):
        gc.load_bundle(tmp_path / "m")


@pytest.mark.parametrize(
    ("member", "text", "cause"),
    [
        ("bundle.json", '{"version": 2}', "version is 2"),
        ("bundle.json", '{"version": 1}', "damaged"),
        ("bundle.json", "[" * 100_000, "damaged"),
        ("config.toml", " " * (2 << 20), "limit is 1,048,576"),
        ("module.txt", "import os", "module"),
        ("host.ll", "nonsense", "LLVM refuses"),
    ],
    ids=range(6),
)
def test_a_damaged_bundle(programs, tmp_path, member, text, cause):
    case = programs.chain()
    gc.export(case.module, tmp_path / "good", "bundle")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, text if name == member else good.read(name))
    with pytest.raises(GemminiError, match=cause):
        programs.call(gc.load_bundle(tmp_path / "bad"), case.inputs)
