"""The wheel's compiled simulator. benchmarks/test_processes.py builds and runs a whole wheel."""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import pytest

import gemmini_sim
from gemmini_sim._native import cpuid, image, prebuild
from gemmini_sim._native.functions import Entry

ROOT = Path(__file__).parents[1]
PROBE = """
import sys
from gemmini_sim._native import on_compile
from gemmini_sim._visibility.pool import discard_array

with on_compile(lambda name: sys.exit("compiles")):
    discard_array(0, 0)
sys.exit("loads")
"""
FAKE_PREBUILD = """
import os, pathlib, sys

(folder := pathlib.Path(sys.argv[1], "level")).mkdir(parents=True)
(folder / "entry").write_text(os.environ.get("NUMBA_BOUNDSCHECK", "unchecked"))
"""

pytestmark = pytest.mark.skipif(not image.IS_SUPPORTED, reason="only x86-64 Linux has such wheels")


def test_every_entry_point_is_found():
    modules = (each.name for each in walk_packages(gemmini_sim.__path__, "gemmini_sim."))
    values = [value for name in modules for value in vars(import_module(name)).values()]
    entries = {(each.function.__module__, each.name) for each in values if isinstance(each, Entry)}
    assert {
        (module, name) for module, names in prebuild.entry_points() for name in names
    } == entries
    assert len(entries) > 20


def test_avx2_code_needs_every_feature_and_the_system_s_support():
    haswell = {"1.ecx": 0x7FFA_FBFF, "7.ebx": 0x27AB, "extended.ecx": 0x21, "xcr0": 7}
    assert cpuid.level_of(haswell) == cpuid.AVX2
    no_avx2, no_fma = {"7.ebx": 0x27AB & ~(1 << 5)}, {"1.ecx": 0x7FFA_FBFF & ~(1 << 12)}
    for change in (no_avx2, no_fma, {"xcr0": 3}, {"extended.ecx": 1}):
        assert cpuid.level_of(haswell | change) == cpuid.BASELINE
    assert cpuid.level_of({"1.ecx": 0x209}) == cpuid.BASELINE


def test_the_processor_s_level_is_what_llvm_finds():
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    is_v3 = all(features[each] for each in ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"))
    assert (cpuid.level_of(cpuid._registers()) == cpuid.AVX2) == is_v3


def test_an_image_is_used_only_for_its_own_sources_checks_and_processor(tmp_path):
    package = tmp_path / "gemmini_sim"
    shutil.copytree(gemmini_sim.__path__[0], package, ignore=shutil.ignore_patterns("prebuilt"))
    folder = package / "_native" / "prebuilt"
    prebuild.write_images(folder, "gemmini_sim._visibility.pool", ["discard_array"])

    def outcome(**more):
        environment = os.environ | {"GEMMINI_SIM_CACHE": str(tmp_path / "cache")} | more
        command = [sys.executable, "-c", PROBE]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return done.stderr.decode().strip()

    assert outcome() == outcome(NUMBA_CPU_NAME=cpuid.BASELINE) == "loads"
    assert outcome(NUMBA_BOUNDSCHECK="1") == outcome(NUMBA_CPU_NAME="generic") == "compiles"
    (damaged,) = (folder / cpuid.BASELINE).iterdir()
    damaged.write_bytes(damaged.read_bytes()[:-1])
    assert outcome(NUMBA_CPU_NAME=cpuid.BASELINE) == "compiles"
    with (package / "_native" / "primitives.py").open("a") as source:
        source.write("# An edit.\n")
    assert outcome() == "compiles"


def test_only_a_wheel_that_is_not_editable_is_compiled_and_tagged(tmp_path):
    pytest.importorskip("hatchling")
    pytest.importorskip("editables")
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "gemmini_sim" / "_native").mkdir(parents=True)
    (tmp_path / "gemmini_sim" / "__init__.py").touch()
    (tmp_path / "gemmini_sim" / "_native" / "prebuild.py").write_text(FAKE_PREBUILD)

    def backend(call):
        command = [sys.executable, "-c", f"import hatch_build; print(hatch_build.{call})"]
        environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert "numba" in backend("get_requires_for_build_wheel()")
    assert "numba" not in backend("get_requires_for_build_editable()")
    assert backend("build_editable('dist')").endswith("-py3-none-any.whl\n")
    name = backend("build_wheel('dist')").split()[-1]
    assert name.endswith("-py3-none-manylinux_2_17_x86_64.whl")
    with zipfile.ZipFile(tmp_path / "dist" / name) as wheel:
        assert wheel.read("gemmini_sim/_native/prebuilt/level/entry") == b"unchecked"
