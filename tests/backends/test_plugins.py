"""Plugins, and the one in examples/."""

from pathlib import Path

import pytest

import gemmini_compiler as gc

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugins" / "command_table.py"
COMPILE = "compile", "matmul", 20, 20, 20, "--load-pass-plugin", "mine.py", "-o", "out.c"

TRACING = """
from dataclasses import replace
import gemmini_compiler as gc
from gemmini_compiler.plugin import Call, Module

API_VERSION = 1
gc.register_extern("on_entry", print)

def trace(module, config):
    return Module(tuple(replace(f, body=(Call("on_entry"), *f.body)) for f in module.functions))

PASSES = [trace]

def back_end(module, config, emit, output):
    output.write_text(f"{emit} {config.dim} {module.entry.body[0].name}")
    return emit == "llvm"
"""


def test_a_hook_sees_the_passes_work_and_may_decline(cli):
    Path("mine.py").write_text(TRACING)
    assert cli(*COMPILE, "--emit", "llvm")[0] == 0
    assert Path("out.c").read_text() == "llvm 16 on_entry"
    assert cli(*COMPILE)[0] == 0
    assert '__asm__("on_entry")' in Path("out.c").read_text()


def test_an_installed_plugin_is_found(cli, monkeypatch, tmp_path):
    Path("installed_plugin.py").write_text(TRACING)
    (metadata := Path("installed-1.0.dist-info")).mkdir()
    (metadata / "METADATA").write_text("Name: installed\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[gemmini_sim.plugins]\nmine = installed_plugin\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert cli("compile", "matmul", 8, 8, 8, "--emit", "llvm")[:2] == (0, "llvm 16 on_entry")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("API_VERSION = 2", "declares API_VERSION = 2; this release needs API_VERSION = 1"),
        ("del API_VERSION", "declares no API_VERSION"),
        ("def", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("PASSES = print", "must be a list"),
        ("PASSES = [lambda m, c: None]", "gave None"),
        ("PASSES = [lambda m, c: type(m)(m.functions * 2)]", "after the pass <lambda> of mine.py"),
        ("def back_end(m, c, e, out): out.write_text('half'); 1 / 0", "zero (mine.py, line 2)"),
        ("def back_end(m, c, e, out): return True", "write the output"),
        ("def back_end(m, c, e, out): out.write_text('all')", "return True"),
    ],
)
def test_a_faulty_plugin_leaves_the_old_output(cli, text, cause):
    Path("mine.py").write_text(f"API_VERSION = 1\n{text}\n")
    Path("out.c").write_text("old")
    status, _, errors = cli(*COMPILE)
    assert (status, Path("out.c").read_text()) == (2, "old")
    assert cause in errors
    assert sorted(path.name for path in Path().iterdir()) == ["mine.py", "out.c"]


def test_the_example_takes_a_small_kernel_and_its_code_runs(programs, cli, build_elf):
    gc.export(gc.lower(*programs.product(20, 33, 40)[:2]), "k.c", "c", plugins=[EXAMPLE])
    assert "table[]" in (code := Path("k.c").read_text())
    program = """
        int8_t a[20][40], b[40][33]; int32_t c[20][33];
        int main(void) {
          for (int k = 0; k < 40; k++) a[19][k] = k, b[k][32] = 2;
          gemmini_kernel(a, b, c);
          return c[19][32] != 1560;
        }
    """
    assert cli("run", build_elf(code + program), "--hazards", "raise")[0] == 0


def test_the_example_declines_the_rest(programs, tmp_path):
    for module in programs.chain().module, gc.lower(*programs.product(256, 256, 64)[:2]):
        gc.export(module, tmp_path / "k.c", "c", plugins=[EXAMPLE])
        assert "GS_COMMAND" in (tmp_path / "k.c").read_text()
