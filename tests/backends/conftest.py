import os
from types import SimpleNamespace

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_cli import main
from gemmini_compiler._codegen.toolchain import find_toolchain
from gemmini_compiler._ir.dtypes import storage
from gemmini_sim import GemminiError, Machine

ROLL_IN_C = """
#include <stdint.h>
typedef struct { void *data; const int64_t *shape; int64_t rank; const char *dtype; } tensor;

int roll(const tensor *arguments, int count) {
  if (count != 2 || arguments[0].rank != 2 || arguments[1].dtype[3] != '8') return 7;
  const int8_t *in = arguments[0].data;
  int8_t *out = arguments[1].data;
  int64_t size = arguments[0].shape[0] * arguments[0].shape[1];
  out[0] = in[size - 1];
  for (int64_t i = 1; i < size; i++) out[i] = in[i - 1];
  return 0;
}
"""


def product(m, n, k):
    a, b = gc.placeholder((m, k), "int8", "A"), gc.placeholder((k, n), "int8", "B")
    r = gc.reduce_axis(k, "k")
    c = gc.compute(
        (m, n), lambda y, x: gc.sum(a[y, r].astype("int32") * b[r, x].astype("int32"), r), "C"
    )
    s = gc.create_schedule(c)
    (yo, yi), (xo, xi), (ko, ki) = (s[c].split(axis, 16) for axis in s[c].axes)
    s[c].reorder(yo, xo, ko, yi, xi, ki)
    s[c].accumulate(xo)
    s[c].stage(a, ko)
    s[c].stage(b, ko)
    s[c].tensorize(yi)
    return s, [a, b, c], yo


def softsign(shape):
    x = gc.placeholder(shape, "int32", "X")

    def element(i, j):
        value = x[i, j].astype("float32") * 0.00003 + 0.1
        return (value / (gc.maximum(value, -value) + 1.0) * 127.0).astype("int8")

    y = gc.compute(shape, element, "Y")
    return gc.create_schedule(y), [x, y]


def chain():
    """matmul, a float function on the host, the external `roll`, and a matmul by a constant."""
    random = np.random.default_rng(3)
    x, w1, w2 = (random.integers(-128, 128, s, np.int8) for s in ((20, 40), (40, 33), (33, 18)))
    program = gc.ModuleBuilder()
    program.add("first", *product(20, 33, 40)[:2])
    program.add("softsign", *softsign((20, 33)))
    program.add("second", *product(20, 18, 33)[:2])
    given = program.input(x.shape, "int8", "x"), program.input(w1.shape, "int8", "w1")
    sums = program.workspace((20, 33), "int32", "sums")
    soft, rolled = (program.workspace((20, 33), "int8", name) for name in ("soft", "rolled"))
    program.call_kernel("first", *given, sums)
    program.call_kernel("softsign", sums, soft)
    program.call_dps_packed("roll", [soft], [rolled])
    out = program.output((20, 18), "int32", "out")
    program.call_kernel("second", rolled, program.constant(w2, "w2"), out)

    value = (x.astype(np.int32) @ w1).astype(np.float32) * np.float32(0.00003) + np.float32(0.1)
    hidden = np.roll((value / (abs(value) + 1) * 127).astype(np.int8), 1)
    expected = hidden.astype(np.int32) @ w2
    return SimpleNamespace(module=program.finish(), inputs=[x, w1], expected=expected)


def call(kernel, inputs, machine=None):
    """The last argument's buffer after a call."""
    machine = machine or Machine()
    last = kernel._executable.parameters[-1]
    output = machine.alloc(last.shape, storage(last.dtype))
    kernel(machine, *map(machine.array, inputs), output)
    return output


@pytest.fixture
def programs():
    """The helpers above, with `roll` registered in C."""
    gc.register_extern("roll", c=ROLL_IN_C)
    return SimpleNamespace(
        ROLL_IN_C=ROLL_IN_C, product=product, softsign=softsign, chain=chain, call=call
    )


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """A command line, run in a folder of its own, giving its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        with pytest.raises(SystemExit) as end:
            main([*map(str, arguments)])
        return end.value.code, *capfd.readouterr()

    return command


@pytest.fixture(params=["c", "llvm"])
def via(request):
    """Each kind of code that an ELF is built from."""
    try:
        find_toolchain(reads_llvm=request.param == "llvm")
    except GemminiError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    return request.param
