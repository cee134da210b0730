"""Fixtures, and the recordings of the RTL."""

import csv
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from gemmini_compiler._codegen.toolchain import find_toolchain
from gemmini_sim import GemminiError
from gemmini_sim._files import cache_directory

SHARED = Path(__file__).resolve().parents[2] / "shared"
BUNDLED_RECORDINGS = Path(__file__).parent / "data" / "recordings"
TIMED_RECORDINGS = Path(__file__).parents[1] / "benchmarks" / "recordings"
"""The commands and cycles of the RTL's runs, without their data."""
SUPPORT = Path(__file__).parent / "binary" / "support"


def pytest_addoption(parser):
    parser.addoption("--random-modules", type=int, default=18, help="how many to compile and run")
    parser.addoption("--random-operators", type=int, help="how many of each, on each DIM")
    parser.addoption("--random-streams", type=int, default=1000, help="how many to run")
    parser.addoption("--mutations", type=int, default=1, help="times the usual number of files")
    parser.addoption("--update-golden", action="store_true", help="rewrite tests/compiler/golden")


@pytest.fixture(scope="session", autouse=True)
def _private_tuning_cache(tmp_path_factory):
    """Tuning entries go to a temporary cache, which shares the user's compiled simulator."""
    native, private = cache_directory() / "native", tmp_path_factory.mktemp("cache")
    with suppress(OSError):
        native.mkdir(parents=True, exist_ok=True)
        (private / "native").symlink_to(native.resolve(), target_is_directory=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEMMINI_SIM_CACHE", str(private))
        yield


@pytest.fixture(scope="session", autouse=True)
def _heed_interrupts():
    """A shell's background job ignores SIGINT, and so would the children that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def shared_folder():
    """The full reference data, beside the checkout. Without it a test skips."""
    if not SHARED.is_dir():
        pytest.skip("the reference data is not at ../shared")
    return SHARED


@pytest.fixture(scope="session")
def shared():
    return shared_folder()


@pytest.fixture(scope="session")
def build_elf(tmp_path_factory):
    """A function from a program's text to the path of its ELF, built with `-O2 -g`.

    The text is saved as `name`: give "program.S" for assembly. C can include "support.h". It
    defines `main`, or `_start` with `startup=False`. The program is for bare metal at 0x8000_0000,
    or with `user=True` a static Linux process.
    """
    try:
        toolchain = find_toolchain()
    except GemminiError as error:
        unavailable(str(error))

    def build(text, name="program.c", *, user=False, startup=True, flags=()):
        source = tmp_path_factory.mktemp("elf") / name
        source.write_text(text, encoding="utf-8")
        path = source.with_suffix(".elf")
        start = [SUPPORT / ("user.S" if user else "bare.S")] if startup else []
        # Nothing sets gp, so the linker must not address data through it.
        layout = ["-mno-relax"] if user else ["-T", SUPPORT / "link.ld"]
        toolchain.run("-O2", "-g", f"-I{SUPPORT}", *layout, *flags, *start, source, "-o", path)
        return path

    return build


def recordings_in(folder):
    """The rows of a folder's index.csv, each with its recording's `path` added."""
    with (folder / "index.csv").open(newline="", encoding="utf-8") as index:
        return [row | {"path": folder / f"{row['name']}.npz"} for row in csv.DictReader(index)]


def available_recordings():
    """Recordings with their data: all if ../shared is there, and otherwise the bundled sample."""
    return recordings_in(SHARED / "recordings" if SHARED.is_dir() else BUNDLED_RECORDINGS)
