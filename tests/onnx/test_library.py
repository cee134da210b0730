"""A model compiled for deployment: C with a header and weights, or an ELF with the user's input."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from gemmini_cli import main
from gemmini_compiler._codegen import elf
from gemmini_compiler._codegen.toolchain import find_toolchain
from gemmini_compiler._errors import CompileError
from gemmini_sim import run_elf
from tests.onnx.models import Graph, reference

MANUAL = Path(__file__).parents[2] / "docs" / "networks.md"
SUPPORT = Path(elf.__file__).with_name("bare_metal")


def status(*words):
    with pytest.raises(SystemExit) as end:
        main(["compile", *words, "--budget", "0"])
    return end.value.code


def renamed(model, names):
    for node in model.graph.node:
        for ends in node.input, node.output:
            ends[:] = [names.get(name, name) for name in ends]
    for each in (*model.graph.input, *model.graph.output):
        each.name = names.get(each.name, each.name)
    return model


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g = Graph()
    x = g.DequantizeLinear(g.Flatten(g.input(g.integers(np.int8, 1, 4, 8))), 0.125, np.int8(-3))
    y = g.MatMul(x, g.DequantizeLinear(g.integers(np.int8, 32, 40), 0.01))
    y = g.DequantizeLinear(g.QuantizeLinear(y, 0.1, np.int8(2)), 0.1, np.int8(2))
    onnx.save(renamed(onnx.load(g.save(y, tmp_path)), {"x0": "x", y: "y"}), "model.onnx")


def build_for_linux(*sources):
    zig = sys.executable, "-m", "ziglang", "cc", "--target=riscv64-linux-musl"
    subprocess.run([*zig, "-O2", *sources, "-o", "program"], check=True)


def build_for_bare_metal(*sources):
    start = "-Wl,--defsym=gs.main=main", "-T", SUPPORT / "link.ld", SUPPORT / "start.S"
    find_toolchain().run("-O2", *start, *sources, "-o", "program")


@pytest.mark.parametrize("build", [build_for_linux, build_for_bare_metal])
def test_the_manuals_main_finds_onnxruntimes_class(build):
    Path("out").mkdir()
    assert status("model.onnx", "-o", "out/model.c") == 0
    Path("main.c").write_text(re.search(r"```c\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    build("-Iout", "main.c", "out/model.c")
    best = reference("model.onnx", {"x": np.ones((1, 4, 8), np.int8)})["y"].argmax()
    assert run_elf("program", hazards="raise").exit_status == best > 0


def test_the_header_states_shapes_and_scales_and_names_stay_text():
    g = Graph()
    a, b = g.input(g.integers(np.uint8, 2, 8)), g.input(g.integers(np.int8, 8, 3))
    y = g.Transpose(g.QLinearMatMul(a, 0.5, np.uint8(7), b, 0.25, np.int8(0), 4.0, np.uint8(9)))
    names = {a: "a */\n#error", b: "A/error", y: "int"}
    onnx.save(renamed(onnx.load(g.save(y, Path())), names), "model.onnx")
    assert status("model.onnx", "-o", "2 é%.c") == 0
    macros = dict(re.findall(r"#define V2_(\w+) (.*)", Path("2 é%.h").read_text()))
    assert macros["IN_A_ERROR_SHAPE"] == "{2, 8}"
    assert macros["OUT_INT_SHAPE"] == "{3, 2}"
    for name, scale, zero in ("IN_A_ERROR", 0.5, 7), ("IN_A_ERROR_", 0.25, 0), ("OUT_INT", 4, 9):
        assert float(macros[f"{name}_SCALE"][:-1]) == scale
        assert macros[f"{name}_ZERO_POINT"] == f"({zero})"
    Path("main.c").write_text('#include "2 é%.h"\nint main(void) { return 0; }\n')
    build_for_bare_metal("main.c", "2 é%.c")


def test_weights_of_another_size_do_not_build():
    assert status("model.onnx", "-o", "model.c") == 0
    Path("model_weights.bin").write_bytes(Path("model_weights.bin").read_bytes()[:-1])
    Path("main.c").write_text("int main(void) { return 0; }\n")
    with pytest.raises(CompileError, match="the weights are not those of this file"):
        build_for_bare_metal("main.c", "model.c")


@pytest.mark.parametrize("name", ["model.h", "model_weights.bin"])
def test_only_our_own_files_are_replaced(name, capsys):
    assert status("model.onnx", "-o", "model.c") == status("model.onnx", "-o", "model.c") == 0
    Path(name).write_text("mine")
    assert status("model.onnx", "-o", "model.c") == 2
    assert name in capsys.readouterr().err
    assert Path(name).read_text() == "mine"


def test_an_elf_runs_on_the_given_input():
    x = np.arange(32, dtype=np.int8).reshape(1, 4, 8)
    np.save("x.npy", x)
    assert status("model.onnx", "--input", "x.npy", "-o", "model.elf") == 0
    image = Path("model.elf").read_bytes()
    assert x.tobytes() in image
    assert reference("model.onnx", {"x": x})["y"].tobytes() in image
    assert run_elf("model.elf", hazards="raise").exit_status == 0
    assert status("model.onnx", "--input", "x.npy", "-o", "model.c") == 2
