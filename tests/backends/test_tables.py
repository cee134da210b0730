"""An index that is data reads its entry, or stops the run: it never reads another."""

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._driver import Example, Pipeline, emit_module
from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.interpreter import interpret
from gemmini_sim import Config, GemminiError

TABLE = np.arange(10, 25, dtype=np.float32).reshape(5, 3)
OUTSIDE = [("int64", 5), ("int64", -1), ("int64", 1 << 32), ("int32", -(1 << 31)), ("uint8", 255)]


def gather(dtype):
    table, rows = gc.constant(TABLE, "table"), gc.placeholder((4,), dtype, "rows")
    out = gc.compute((4, 3), lambda i, j: x.Load(table, (x.Pick(rows[i], 5), j)), "out")
    return gc.parse_module(str(gc.lower(gc.create_schedule(out), [rows, out])))


def interpreted(module, rows):
    out = np.zeros((4, 3), np.float32)
    interpret(module, [rows, out], meaning)
    return out


@pytest.mark.parametrize(("dtype", "outside"), OUTSIDE)
def test_in_the_jit_and_the_interpreter(dtype, outside, programs):
    module, rows = gather(dtype), np.array([4, 0, 2, 4], dtype)
    kernel = gc.build(module)
    assert (programs.call(kernel, [rows]).numpy() == TABLE[rows]).all()
    assert (interpreted(module, rows) == TABLE[rows]).all()
    rows[2] = outside
    with pytest.raises(GemminiError, match="an index is outside table, which has 5 entries"):
        programs.call(kernel, [rows])
    with pytest.raises(GemminiError, match=f"{outside} is outside a table of 5"):
        interpreted(module, rows)


@pytest.mark.parametrize(("dtype", "outside"), OUTSIDE[1:3])
def test_an_elf_stops(dtype, outside, via, cli, tmp_path):
    example = Example({0: np.array([4, 0, outside, 4], dtype)}, {1: TABLE[:4]})
    elf = emit_module(gather(dtype), Pipeline(Config()), "elf", via=via, example=example)
    (tmp_path / "gather.elf").write_bytes(elf)
    status, output, _ = cli("run", "gather.elf")
    assert status != 0
    assert output == "the kernel failed with status -2: an index is outside its table\n"


def test_seeded_indices_lie_in_their_table(via, cli):
    gc.export(gather("int64"), "gather.elf", "elf", via=via)
    status, output, _ = cli("run", "gather.elf")
    assert (status, output.splitlines()[1:]) == (0, ["verified"])


def test_a_maximum_keeps_a_nan_from_any_place(programs):
    values, k = gc.placeholder((4, 3), "float32", "values"), gc.reduce_axis(3)
    most = gc.compute((4,), lambda i: gc.max(values[i, k], k), "most")
    data = np.where(np.eye(4, 3), np.nan, TABLE[:4]).astype(np.float32)
    result = programs.call(gc.build(gc.create_schedule(most)), [data]).numpy()
    np.testing.assert_array_equal(result, [np.nan, np.nan, np.nan, 21])
