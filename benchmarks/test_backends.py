"""The JIT's cycles against those of the same kernel as an ELF."""

import json

import pytest

import gemmini_compiler as gc
from gemmini_cli import main
from gemmini_cli._matmul import matmul_job
from gemmini_sim import Config

FLOATS = gc.placeholder((128, 128), "float32", "X")
SUMS = gc.placeholder((128, 128), "int32", "X")


def matmul(*sizes, bias=False):
    job = matmul_job(Config(), tuple(map(str, sizes)), bias=bias)
    return job.compile().kernel.lowered


def elementwise(source, function):
    result = gc.compute(source.shape, lambda i, j: function(source[i, j]), "Y")
    return gc.lower(gc.create_schedule(result), [source, result])


CASES = {
    "matmul 512 512 512": (lambda: matmul(512, 512, 512), 0.05),
    "matmul 196 256 256, bias": (lambda: matmul(196, 256, 256, bias=True), 0.2),
    "matmul 49 512 256, bias": (lambda: matmul(49, 512, 256, bias=True), 0.2),
    "matmul 7 512 512": (lambda: matmul(7, 512, 512), 0.05),
    "host: requantize 128x128": (lambda: elementwise(SUMS, lambda v: gc.requantize(v, 0.1)), 0.4),
    "host: 2x + 1 on 128x128 floats": (lambda: elementwise(FLOATS, lambda v: v * 2.0 + 1.0), 0.4),
}


@pytest.mark.parametrize("name", CASES)
def test_an_elf_takes_as_long_as_the_jit_says(figures, name, tmp_path, capfd):
    def report(*arguments):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*arguments, str(tmp_path / "program"), "--json"])
        return json.loads(capfd.readouterr().out)

    make, tolerance = CASES[name]
    module, errors = make(), []
    gc.export(module, tmp_path / "program", "bundle")
    cycles = report("call")["cycles"]
    row = f"JIT {cycles:,} cycles"
    for via in "c", "llvm":
        gc.export(module, tmp_path / "program", "elf", via=via)
        real = int(report("run")["stdout"].split()[2])
        errors.append(real / cycles - 1)
        row += f"; ELF via {via} {errors[-1]:+.1%}"
    figures.other(name, row)
    assert max(map(abs, errors)) <= tolerance
