"""Files as they are saved, bad ones, and the command line."""

import sys
import tracemalloc
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

import gemmini_kernels as gk
from gemmini_cli import main
from gemmini_kernels import load_network, run_network
from gemmini_sim import GemminiError

LAYER = (Path(__file__).parent / "models" / "layer.mlir").read_text()
ADD = """func.func @add(%a: T, %b: T) -> T {
  %e = tensor.empty() : T
  %r = linalg.add ins(%a, %b : T, T) outs(%e : T) -> T
  return %r : T
}""".replace("T", "tensor<32x32xf32>")


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def test_a_lone_add_compiles_to_llvm_and_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("add.mlir").write_text(ADD)
    assert status("compile", "add.mlir", "--emit", "llvm") == 0
    text = capsys.readouterr().out
    llvm.parse_assembly(text).verify()
    assert "fadd" in text
    a, b = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert status("net", "add.mlir", "--input", "a.npy", "--input", "b.npy", "-o", "c.npy") == 0
    np.testing.assert_array_equal(np.load("c.npy"), a + b)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_reads_alike(tmp_path, load, encoding):
    path = tmp_path / "saved.mlir"
    path.write_text(LAYER.replace("A padded", "Ä {padded"), encoding, newline="\r\n")
    saved, clean = gk.load_network(path), load(LAYER)
    assert [(x.name, x.macs) for x in saved.layers] == [(x.name, x.macs) for x in clean.layers]


def test_every_unsupported_operation_is_listed_with_its_line(load):
    text = LAYER.replace("math.roundeven", "math.atan").replace(
        "  return",
        """  %x:2 = scf.for %i = %none to %za step %za
          iter_args(%p = %za, %q = %za) -> (i32, i32) {
    scf.yield %p, %q : i32, i32
  }
  %y = "tosa.abs"(%x#1) : (i32) -> i32
  %z = tensor.empty() : tensor<4xf128>
  return""",
    )
    with pytest.raises(GemminiError) as refusal:
        load(text)
    assert str(refusal.value).splitlines()[1:] == [
        "  line 27: math.atan: not supported",
        "  line 46: scf.for: not supported",
        "  line 50: tosa.abs: not supported",
        "  line 51: tensor.empty: the type tensor<4xf128> is not supported",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ADD[:-30], r"model.mlir:\d+:\d+: "),
        ('#loc = loc("' + "a" * 80, "model.mlir:1: a string is not closed"),
        ("// nothing", "no func.func"),
        (ADD + ADD.replace("@add", "@other"), "several functions"),
        (ADD + "\n" + ADD, "@add is defined twice"),
        (ADD.replace("32x32", "?x32"), "--shape a=1x32"),
        (ADD.replace("32x32", "0x32"), "no elements"),
        (ADD.replace("%a, %b", "%a, %c"), "line 3: linalg.add: %c is not defined"),
        (ADD.replace("%b: tensor<32", "%b: tensor<16"), "%b is a tensor<16x32xf32>"),
        (LAYER.replace("dense<2>", "dense<3>"), "an index reaches 11"),
        (LAYER.replace("300, ", ""), "3 elements do not have the shape"),
        (LAYER.replace("300", "3000000000000"), "not an i32"),
        (LAYER.replace("[1, 0]", "[0, 1]"), "with 64 where an earlier one has 5"),
        ("#a = " + "[" * 1000, "limit of 64 deep"),
        ("!a = " + "tuple<" * 5000, "nests too deep"),
        ("func.func @f() {\ncall @f() : () -> ()\nreturn\n}", "limit of 16 deep"),
    ],
    ids=lambda each: each[:20],
)
def test_a_bad_file_gets_its_cause(load, text, words):
    with pytest.raises(GemminiError, match=words):
        load(text)


def test_a_small_file_allocates_little_whatever_it_claims(load):
    text = ADD.replace("tensor.empty()", "arith.constant dense<1.0>")
    load(text)
    tracemalloc.start()
    try:
        assert len(load(text.replace("32x32", "30000x30000")).layers) == 1
        with pytest.raises(GemminiError, match="limit of 4 GiB"):
            load(text.replace("32x32", "3000000x3000000"))
        assert tracemalloc.get_traced_memory()[1] < 1 << 30
    finally:
        tracemalloc.stop()


def test_bytecode_and_a_missing_extra_say_what_to_do(tmp_path, monkeypatch):
    path = tmp_path / "model.mlir"
    path.write_bytes(b"ML\xefR\x0d\0")
    with pytest.raises(GemminiError, match="bytecode"):
        gk.load_network(path)
    monkeypatch.setitem(sys.modules, "xdsl", None)
    with pytest.raises(GemminiError, match=r"pip install 'gemmini-sim\[mlir\]'"):
        gk.load_network(path)


def test_a_file_with_elided_constants_is_only_timed(tmp_path):
    (path := tmp_path / "f.mlir").write_text("""
        func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
          %w = arith.constant dense_resource<__elided__> : tensor<4xf32>
          %r = arith.addf %a, %w : tensor<4xf32>
          return %r : tensor<4xf32>
        }""")
    network = load_network(path)
    assert "random" in run_network(network).notes[0]
    with pytest.raises(GemminiError, match="leaves out the data"):
        run_network(network, inputs={"a": np.ones(4, np.float32)})
    with pytest.raises(GemminiError, match="leaves out the data"):
        network.check_compilable()
