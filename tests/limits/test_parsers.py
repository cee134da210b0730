"""Mutated files are read or refused with a `GemminiError`.

Module text, topologies, ONNX and ELF have such tests beside their others.
"""

import io
import re
import warnings
import zipfile
from pathlib import Path
from random import Random

import numpy as np
import pytest

import gemmini_compiler as gc
import gemmini_kernels as gk
from gemmini_cli import main
from gemmini_cli._arrays import read_array
from gemmini_kernels._sweep import Limits, read_sweep, write_plot
from gemmini_kernels._sweep.grid import points
from gemmini_kernels._sweep.table import Table
from gemmini_kernels._sweep.workload import COUNTS, Outcome, Workload
from gemmini_sim import Config, GemminiError, replay
from gemmini_sim._report import checked_costs

TESTS = Path(__file__).parents[1]
ODD_WORDS = (
    *(b"0", b"1", b"-1", b"3", b"1e999", b"nan", b"4294967296", b"9" * 20, b"9" * 5000, b"0x"),
    *(b"", b"\n", b"\\", b'"', b"'", b"(", b")", b"[", b"]", b"{", b"}", b"<", b">", b",", b"?"),
    *(b"(" * 3000, b"[" * 3000, b"-" * 3000, b"\0", b"\xff", "²".encode(), b"true", b"None"),
)
HEADER = b"""#ifndef P_H
#define P_H
#include <stdint.h>
#define TIMES(a, b) ((a) * (b)) /* a comment */
#define DIM (1 << 3)
#define BANK_NUM (DIM > 4 ? 2 : 1)
#if defined(DIM) && DIM % 2 == 0
#define BANK_ROWS TIMES(0x100, \\
    4u)
#else
#error "no"
#endif
#define ACC_ROWS ((int) 1024 / sizeof(acc_t))
#define MAX_BYTES 64
typedef int8_t elem_t;
typedef int32_t acc_t;
#endif // P_H
"""


def mutated(random, data):
    """One or two words are replaced: mostly by their like, so that the reader gets further."""
    words = re.findall(rb"\d+|[A-Za-z_]+|\s+|.", data, re.DOTALL)
    for _ in range(random.randint(1, 2)):
        at, change = random.randrange(len(words)), random.randrange(10)
        alike = [w for w in random.choices(words, k=40) if w[:1].isalpha() == words[at].isalpha()]
        if change < 3:
            words[at] = random.choice(ODD_WORDS)
        elif change < 6 and alike:
            words[at] = alike[0]
        elif change < 8 and (numbers := [n for n, word in enumerate(words) if word.isdigit()]):
            words[random.choice(numbers)] = random.choice(ODD_WORDS[:10])
        else:
            words[at : at + 4] = [b"".join(words[at : at + 4]) * random.choice((0, 2))]
    return b"".join(words)


def mutated_member(random, data):
    """Damage inside a zip archive, whose checksums stay right."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
        chosen = random.choice(old.namelist())
        for name in old.namelist():
            member = old.read(name)
            new.writestr(name, mutated(random, member) if name == chosen else member)
    return result.getvalue()


@pytest.fixture
def survives(request):
    def survives(path, read, count, mutate=mutated):
        whole, refused = path.read_bytes(), 0
        count *= request.config.getoption("--mutations")
        with warnings.catch_warnings(action="ignore"):
            read(path)
            for seed in range(count):
                path.write_bytes(mutate(Random(seed), whole))
                try:
                    read(path)
                except GemminiError:
                    refused += 1
                except Exception as error:
                    error.add_note(f"seed {seed}, in {path}")
                    raise
        assert 0 < refused < count

    return survives


def test_toml(survives, tmp_path):
    Config().save(path := tmp_path / "config.toml")
    survives(path, Config.load, 500)


def test_a_header(survives, tmp_path):
    (path := tmp_path / "params.h").write_bytes(HEADER)
    survives(path, Config.load, 1000)


def test_npy(survives, tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones((2, 3), np.int8))
    survives(path, lambda path: read_array(path, "int8"), 1000)


def test_a_recording(survives, tmp_path):
    whole = (TESTS / "data" / "recordings" / "dep_waw.npz").read_bytes()
    (path := tmp_path / "r.npz").write_bytes(whole)
    survives(path, replay, 300, mutated_member)


def test_a_bundle(survives, tmp_path):
    path = tmp_path / "m.bundle"
    with pytest.raises(SystemExit, match="0"):
        main(["compile", "matmul", "8", "9", "8", "--budget", "0", "-o", str(path)])
    survives(path, gc.load_bundle, 200, mutated_member)


@pytest.mark.parametrize("name", ["layer", "generalized", "generic_form"])
def test_mlir(survives, tmp_path, name):
    (path := tmp_path / "m.mlir").write_bytes((TESTS / f"mlir/models/{name}.mlir").read_bytes())
    survives(path, gk.load_network, 60)


def test_a_sweep(survives, tmp_path):
    grid, work = points(Config(), {"dim": [8, 12, 16]}), [Workload("work", {}, "")]
    table = Table(tmp_path / "sweep.csv", grid, work, 0, checked_costs(None), Limits())
    timed = Outcome(dict.fromkeys(COUNTS, 90))
    table.outcomes = {(0, 0): timed, (1, 0): Outcome(reason="no"), (2, 0): timed}
    table.save()

    def resume(path):
        again = Table(path, grid, work, 0, table.costs, Limits())
        again.resume()
        assert all(table.outcomes[job] == each for job, each in again.outcomes.items())

    def show(path):
        write_plot(tmp_path / "page.html", read_sweep(path), Limits())

    survives(table.path, show, 300)
    table.save()
    survives(table.path, resume, 500)
