"""What real files have around their linalg: slices, assertions, prints, timers and scaling."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gemmini_kernels as gk
from gemmini_sim import GemminiError
from tests.mlir.test_linalg import floats, integers, type_of
from tests.mlir.test_reading import status
from tests.onnx.models import Graph, cosine


def on_tensors(op, result, *arrays):
    kinds = [*map(type_of, arrays)]
    arguments = ", ".join(f"%a{n}: {kind}" for n, kind in enumerate(kinds))
    names = ", ".join(f"%a{n}" for n in range(len(arrays)))
    signature = f"({', '.join(kinds)}) -> {result}" if "tosa" in op else result
    name, _, attributes = op.partition(" ")
    return f"""func.func @f({arguments}) -> {result} {{
      %r = {name} {names} {attributes} : {signature}
      return %r : {result} }}"""


@pytest.mark.parametrize(
    "name", ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "tanh", "erf", "trunc"]
)
def test_math(run, name):
    x = floats(200) * np.float32(10.0 ** np.resize([-6, -1, 0, 1], 200))
    x = np.abs(x) if "log" in name else x
    expected = getattr(np, name, np.vectorize(math.erf))(x.astype(np.float64))
    assert_allclose(run(on_tensors(f"math.{name}", type_of(x), x), x)[0], expected, 1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_shifts_and_bits(run, dtype):
    a = integers(64, dtype=dtype) * dtype(77)
    b = np.resize(np.arange(1, 8 * a.itemsize, dtype=dtype), 64)
    u, v = (each.view(f"u{a.itemsize}") for each in (a, b))
    cases = {"shli": a << b, "shrsi": a >> b, "shrui": u >> v, "andi": a & b, "ori": a | b}
    cases |= {"xori": a ^ b, "divui": u // v, "remui": u % v, "maxui": np.maximum(u, v)}
    for name, expected in cases.items():
        found = run(on_tensors(f"arith.{name}", type_of(a), a, b), a, b)[0]
        assert_array_equal(found, expected.view(dtype), name)


@pytest.mark.parametrize(
    ("attribute", "is_double"),
    [
        ("{double_round = false}", False),
        ("{double_round = true}", True),
        ('{rounding_mode = "SINGLE_ROUND"}', False),
        ("{rounding_mode = DOUBLE_ROUND}", True),
        ("{rounding_mode = #tosa.rounding_mode<DOUBLE_ROUND>}", True),
    ],
)
def test_apply_scale_is_exact(run, attribute, is_double):
    values = np.arange(-40, 40, dtype=np.int32)
    multipliers, shifts = np.full(80, 1 << 30, np.int32), np.resize(np.int8([31, 32, 33]), 80)
    expected = [
        (v * 2**30 + 2 ** (s - 1) + (is_double and s > 31) * (2**30 if v >= 0 else -(2**30))) >> s
        for v, s in zip(values.tolist(), shifts.tolist(), strict=True)
    ]
    arrays = values, multipliers, shifts
    text = on_tensors(f"tosa.apply_scale {attribute}", type_of(values), *arrays)
    assert run(text, *arrays)[0].tolist() == expected


def test_rounded_quotients(run):
    a, b = np.int32([7, -7, 7, -7, 6, -6, 0]), np.int32([2, 2, -2, -2, 3, 3, -5])
    for op, expected in (("floordivsi", a // b), ("ceildivsi", -(-a // b))):
        text = f"""func.func @f(%a: tensor<7xi32>, %b: tensor<7xi32>) -> tensor<7xi32> {{
          %r = arith.{op} %a, %b : tensor<7xi32>
          return %r : tensor<7xi32> }}"""
        assert_array_equal(run(text, a, b)[0], expected)


SEVERAL_RESULTS = """
func.func @f(%x: tensor<2x3x5xf32>) -> (tensor<2x3xf32>, tensor<3xi64>, tensor<2x3xi64>) {
  %tops = arith.constant dense<-9.0> : tensor<2x3xf32>
  %rows = tensor.empty() : tensor<3xi64>
  %places = arith.constant dense<0> : tensor<2x3xi64>
  %r:3 = linalg.generic {
      indexing_maps = [affine_map<(n, y, k) -> (n, y, k)>, affine_map<(n, y, k) -> (n, y)>,
                       affine_map<(n, y, k) -> (y)>, affine_map<(n, y, k) -> (n, y)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x : tensor<2x3x5xf32>)
      outs(%tops, %rows, %places : tensor<2x3xf32>, tensor<3xi64>, tensor<2x3xi64>) {
  ^bb0(%in: f32, %top: f32, %row: i64, %place: i64):
    %y = linalg.index 1 : index
    %k = linalg.index 2 : index
    %y64 = arith.index_cast %y : index to i64
    %k64 = arith.index_cast %k : index to i64
    %greater = arith.cmpf ogt, %in, %top : f32
    %new = arith.maximumf %in, %top : f32
    %best = arith.select %greater, %k64, %place : i64
    linalg.yield %new, ROW, %best : f32, i64, i64
  } -> (tensor<2x3xf32>, tensor<3xi64>, tensor<2x3xi64>)
  return %r#0, %r#1, LAST : tensor<2x3xf32>, tensor<3xi64>, tensor<2x3xi64>
}"""


def test_a_reduction_s_other_results_are_refused_only_if_they_are_needed(run, load):
    def text(row, last):
        return SEVERAL_RESULTS.replace("ROW", row).replace("LAST", last)

    tops, rows, *_ = run(text("%y64", "%places"), x := floats(2, 3, 5))
    assert_array_equal(tops, x.max(2))
    assert_array_equal(rows, [0, 1, 2])
    for row, last in (("%y64", "%r#2"), ("%k64", "%places")):
        with pytest.raises(GemminiError, match=r"line 6: linalg\.generic: its reduction must be"):
            load(text(row, last))


def test_seeded_indices_stay_within_a_table_s_rows(load):
    text = """func.func @f(%table: tensor<5x40xf32>, %ids: tensor<9xi64>) -> tensor<9x40xf32> {
      %e = tensor.empty() : tensor<9x40xf32>
      %r = linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]}
          ins(%ids : tensor<9xi64>) outs(%e : tensor<9x40xf32>) {
      ^bb0(%id: i64, %old: f32):
        %row = arith.index_cast %id : i64 to index
        %column = linalg.index 1 : index
        %x = tensor.extract %table[%row, %column] : tensor<5x40xf32>
        linalg.yield %x : f32
      } -> tensor<9x40xf32>
      return %r : tensor<9x40xf32> }"""
    table = floats(5, 40)
    rows = gk.run_network(load(text), budget=0, inputs={"table": table}).outputs["result0"]
    assert all(row.tolist() in table.tolist() for row in rows)


def test_slices(run):
    text = """func.func @f(%x: tensor<4x6xf32>, %m: memref<4x6xf32>) -> tensor<8x6xf32> {
      %one = arith.constant 1 : index
      %row = tensor.extract_slice %x[%one, 0] [1, 3] [1, 2] : tensor<4x6xf32> to tensor<3xf32>
      %y = tensor.insert_slice %row into %x[1, 5] [3, 1] [1, 1] : tensor<3xf32> into tensor<4x6xf32>
      %part = memref.subview %m[1, 1] [2, 2] [2, 3]
        : memref<4x6xf32> to memref<2x2xf32, strided<[12, 3], offset: 7>>
      %e = tensor.extract %x[%one, %one] : tensor<4x6xf32>
      linalg.fill ins(%e : f32) outs(%part : memref<2x2xf32, strided<[12, 3], offset: 7>>)
      %r = tensor.concat dim(0) %y, %x : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<8x6xf32>
      return %r : tensor<8x6xf32> }"""
    x, m = floats(4, 6), floats(4, 6, seed=1)
    joined, written, _ = run(text, x, m)
    y = x.copy()
    y[1:, 5], m[1::2, 1::3] = x[1, ::2], x[1, 1]
    assert_array_equal(joined, np.concatenate([y, x]))
    assert_array_equal(written, m)
    with pytest.raises(GemminiError, match=r"line 3: .*reaches outside"):
        run(text.replace("[1, 2] :", "[1, 3] :"), x, m)


LOOK_UP = """func.func @f(%table: tensor<5x3xf32>, %ids: tensor<4xi32>) -> tensor<4x3xf32> {
  %true = arith.constant true
  cf.assert %true, "inference only"
  %four = arith.constant 4 : i32
  %e = tensor.empty() : tensor<4x3xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<4xi32>) outs(%e : tensor<4x3xf32>) {
  ^bb0(%id: i32, %out: f32):
    %small = arith.cmpi slt, %id, %four : i32
    cf.assert %small, "the id is too large"
    %i = arith.index_cast %id : i32 to index
    %j = linalg.index 1 : index
    %v = tensor.extract %table[%i, %j] : tensor<5x3xf32>
    linalg.yield %v : f32
  } -> tensor<4x3xf32>
  return %r : tensor<4x3xf32> }"""


def test_assertions_hold_or_stop_the_run(run):
    table, ids = floats(5, 3), np.int32([3, 0, 0, 2])
    assert_array_equal(run(LOOK_UP, table, ids)[0], table[ids])
    with pytest.raises(GemminiError, match="assertion failed: the id is too large, line 11"):
        run(LOOK_UP, table, ids + 1)
    with pytest.raises(GemminiError, match="always fails: inference only"):
        run(LOOK_UP.replace("constant true", "constant false"), table, ids)


PRINTING = """func.func private @rtclock() -> f64
func.func private @printMemrefI32(memref<*xi32>)
memref.global "private" @a : memref<2x3xi8> = dense<2>
memref.global "private" @b : memref<3x2xi8> = dense<[[1, 2], [3, 4], [5, 6]]>
func.func @main() {
  %a = memref.get_global @a : memref<2x3xi8>
  %b = memref.get_global @b : memref<3x2xi8>
  %c = memref.alloc() : memref<2x2xi32>
  %start = call @rtclock() : () -> f64
  linalg.matmul ins(%a, %b : memref<2x3xi8>, memref<3x2xi8>) outs(%c : memref<2x2xi32>)
  %end = call @rtclock() : () -> f64
  %time = arith.subf %end, %start : f64
  vector.print %time : f64
  %any = memref.cast %c : memref<2x2xi32> to memref<*xi32>
  call @printMemrefI32(%any) : (memref<*xi32>) -> ()
  gemmini.print %a : memref<2x3xi8>
  return
}
func.func @other(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""


def test_what_is_printed_is_an_output(load):
    result = gk.run_network(load(PRINTING), budget=0)
    assert [each.tolist() for each in result.outputs.values()] == [[[18, 24]] * 2, [[2] * 3] * 2]
    assert result.accelerator_macs == 12
    assert "printed0 is [[18 24] [18 24]]" in result.notes
    assert "timers" in result.notes[0]
    unprinted = PRINTING.replace("call @printMemrefI32", "// ")
    assert gk.run_network(load(unprinted), budget=0).accelerator_macs == 12


def test_an_entry_whose_input_gives_its_size(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.mlir").write_text(PRINTING)
    np.save("x.npy", floats(7))
    assert status("net", "f.mlir", "--entry", "other", "--input", "x.npy", "-o", "y.npy") == 0
    assert_array_equal(np.load("y.npy"), -floats(7))
    assert status("net", "f.mlir", "--entry", "absent") == 2
    assert "@main, @other" in capsys.readouterr().err


class Text:
    """Writes an MLIR function on tensors, a line at a time."""

    def __init__(self):
        self.lines, self.types = [], {}

    def add(self, kind, line):
        self.types[name := f"%v{len(self.types)}"] = kind
        self.lines.append(f"{name} = {line}")
        return name

    def constant(self, array):
        kind = type_of(array)
        return self.add(kind, f"arith.constant dense<{array.tolist()}> : {kind}")

    def op(self, name, ins, out, before="", after=""):
        kinds, kind = ", ".join(map(self.types.get, ins)), self.types[out]
        arrow = f"-> {kind}" * (name != "broadcast")
        operands = f"ins({', '.join(ins)} : {kinds}) outs({out} : {kind})"
        return self.add(kind, f"linalg.{name} {before} {operands} {after} {arrow}")

    def empty(self, shape, dtype):
        kind = type_of(np.empty(shape, dtype))
        return self.add(kind, f"tensor.empty() : {kind}")

    def requantized(self, sums, shape, scales, zero):
        loops = ", ".join("ijkl"[: len(shape)])
        maps = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in (loops, "j", loops))
        kinds = ", ".join(['"parallel"'] * len(shape))
        body = f"""{{ ^bb0(%sum: i32, %scale: f32, %out: i8):
          %zero = arith.constant {zero}.0 : f32
          %low = arith.constant -128.0 : f32
          %high = arith.constant 127.0 : f32
          %0 = arith.sitofp %sum : i32 to f32
          %1 = arith.mulf %0, %scale : f32
          %2 = math.roundeven %1 : f32
          %3 = arith.addf %2, %zero : f32
          %4 = arith.maximumf %3, %low : f32
          %5 = arith.minimumf %4, %high : f32
          %6 = arith.fptosi %5 : f32 to i8
          linalg.yield %6 : i8 }}"""
        ins = sums, self.constant(np.broadcast_to(scales, shape[1]))
        before = f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        return self.op("generic", ins, self.empty(shape, "i1"), before, body)

    def function(self, argument, result):
        head = f"func.func @f(%x: {argument}) -> {self.types[result]} {{"
        return "\n".join([head, *self.lines, f"return {result} : {self.types[result]} }}"])


@pytest.mark.parametrize("count", [1, 24], ids=["per tensor", "per channel"])
def test_one_network_from_onnx_and_from_mlir(load, tmp_path, count):
    g, t = Graph(), Text()
    x, w, fc = integers(1, 8, 10, 10), integers(24, 8, 3, 3), integers(600, 10)
    bias, scales = integers(24, dtype=np.int32) * 50, np.float32(np.linspace(0.001, 0.002, count))
    zeros, last = np.int8([7, 0, -20, 3]), np.float32(0.0003)

    y = g.QLinearConv(
        g.input(x), 1.0, zeros[0], w, scales, zeros[1], 1.0, zeros[2], bias, pads=[1] * 4
    )
    y = g.Flatten(g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2]))
    y = g.QLinearMatMul(y, 1.0, zeros[2], fc, last, zeros[1], 1.0, zeros[3])
    theirs = gk.run_network(gk.load_network(g.save(y, tmp_path)), budget=0, inputs=g.feeds)

    za, zb, zc = (t.add("i32", f"arith.constant {each} : i32") for each in zeros[:3])
    fill, least = (t.add("i8", f"arith.constant {each} : i8") for each in (7, -128))
    wide, shape = "tensor<1x8x12x12xi8>", (1, 24, 10, 10)
    body = f"{{ ^bb0(%a: index, %b: index, %c: index, %d: index): tensor.yield {fill} : i8 }}"
    y = t.add(
        wide, f"tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {body} : {type_of(x)} to {wide}"
    )
    start = t.op(
        "broadcast", [t.constant(bias)], t.empty(shape, "i4"), after="dimensions = [0, 2, 3]"
    )
    y = t.op("conv_2d_nchw_fchw_q", [y, t.constant(w), za, zb], start)
    y = t.requantized(y, shape, scales, -20)
    start, strides = t.op("fill", [least], t.empty((1, 24, 5, 5), "i1")), "{strides = [2, 2]}"
    y = t.op("pooling_nchw_max", [y, t.empty((2, 2), "i1")], start, strides)
    flat = "tensor<1x600xi8>"
    y = t.add(flat, f"tensor.collapse_shape {y} [[0], [1, 2, 3]] : {t.types[y]} into {flat}")
    y = t.op(
        "quantized_matmul", [y, t.constant(fc), zc, zb], t.op("fill", [zb], t.empty((1, 10), "i4"))
    )
    network = load(t.function(type_of(x), t.requantized(y, (1, 10), last, 3)))
    ours = gk.run_network(network, budget=0, inputs={"x": x})

    assert len(np.unique(ours.outputs["result0"])) > 5
    assert_array_equal(*ours.outputs.values(), *theirs.outputs.values())
    assert (ours.cycles, ours.accelerator_macs) == (theirs.cycles, ours.macs)


def test_a_float_function_is_quantised_only_when_asked(tmp_path):
    t, x, w = Text(), floats(30, 16), floats(16, 8, seed=1)
    t.types["%x"] = type_of(x)
    y = t.op("matmul", ["%x", t.constant(w)], t.empty((30, 8), "f4"))
    (path := tmp_path / "f.mlir").write_text(t.function(type_of(x), y))
    exact = gk.run_network(gk.load_network(path), budget=0, inputs={"x": x})
    assert_allclose(exact.outputs["result0"], x @ w, atol=1e-5)
    near = gk.run_network(gk.load_network(path, calibrate=x), budget=0, inputs={"x": x})
    assert (exact.accelerator_macs, near.accelerator_macs) == (0, near.macs)
    assert cosine(near.outputs["result0"], x @ w) > 0.999
