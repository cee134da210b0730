"""The cache of machine code, seen from fresh processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pkgutil import resolve_name

import pytest

from gemmini_sim._host import local_cores
from gemmini_sim._host.second_core import BINARY_HALVES, HALVES

ENTRY = """
from gemmini_sim._native import entry
from sample.callee import adjust

@entry
def answer(number: int) -> int:
    return adjust(number)
"""
CALLEE = """
from gemmini_sim._native import compiled

@compiled
def adjust(number):
    return number + {}
"""
SCRIPT = "import sys, sample.main; print(sample.main.answer(40), 'numba' in sys.modules)"


@pytest.fixture
def run(tmp_path):
    """Gives the entry point's answer, and whether it had to be compiled."""
    package = tmp_path / "sample"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "main.py").write_text(ENTRY)

    def run(addend=None, first=""):
        if addend is not None:
            (package / "callee.py").write_text(CALLEE.format(addend))
        environment = os.environ | {
            "GEMMINI_SIM_CACHE": str(tmp_path / "cache"),
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        command = [sys.executable, "-B", "-c", first + SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    return run


def test_an_edit_to_a_callee_in_another_file_is_noticed(run):
    assert [run(1), run(1), run(2)] == ["41 True", "41 False", "42 True"]


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(run, tmp_path):
    trusts_young_files = "from gemmini_sim._native import sources; sources._SETTLED_NS = 0; "
    assert run(1, trusts_young_files) == "41 True"
    assert run(None, "import sys; sys.modules['hashlib'] = None; ") == "41 False"
    callee = tmp_path / "sample" / "callee.py"
    before = callee.stat()
    callee.write_text(CALLEE.format(2))
    os.utime(callee, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() == "42 True"


def test_a_system_without_images_loads_through_llvm(run, tmp_path):
    other_system = "from gemmini_sim._native import image; image.IS_SUPPORTED = False; "
    assert [run(1, other_system), run(None, other_system)] == ["41 True", "41 False"]
    (file,) = (tmp_path / "cache" / "native").iterdir()
    assert b"image" not in file.read_bytes()[:16]


def test_a_corrupt_cache_is_rebuilt(run, tmp_path):
    run(1)
    (file,) = (tmp_path / "cache" / "native").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert [run(1), run(1)] == ["41 True", "41 False"]


def test_a_cache_that_cannot_be_written_only_costs_time(run, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert run(1) == "41 True"


def test_a_full_disk_leaves_no_half_entry_and_two_first_runs_leave_a_whole_one(run, tmp_path):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)); "
    assert run(1, full_disk) == "41 True"
    assert not list((tmp_path / "cache" / "native").iterdir())
    with ThreadPoolExecutor() as pool:
        assert {answer[:2] for answer in pool.map(run, [None, None])} == {"41"}
    assert len(list((tmp_path / "cache" / "native").iterdir())) == 1
    assert run() == "41 False"


SHARING = """
from gemmini_sim._host.second_core import shared_compilation
from gemmini_sim._native import generate
from gemmini_sim._visibility.pool import discard_array
from sample.main import answer

compile_here, here = generate.machine_code, []
generate.machine_code = lambda function: here.append(function.__name__) or compile_here(function)
with shared_compilation([{{"discard_array": "gemmini_sim._visibility.pool"}}, {{"answer": "{}"}}]):
    discard_array(0, 0)
    answer(40)
print(*here, end=", ")
"""


@pytest.mark.skipif(local_cores() < 2, reason="it needs a second core")
@pytest.mark.parametrize(
    ("module", "expected"),
    [("sample.main", "discard_array"), ("absent", "discard_array answer")],
)
def test_a_second_process_compiles_half_unless_it_fails(run, module, expected):
    assert run(1, SHARING.format(module)) == f"{expected}, 41 True"


def test_the_halves_name_entry_points():
    for name, module in (each for half in HALVES + BINARY_HALVES for each in half.items()):
        assert resolve_name(f"{module}:{name}").function.__name__ == name
