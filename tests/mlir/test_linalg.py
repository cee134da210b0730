"""Operations against numpy."""

import operator
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

MODELS = Path(__file__).parent / "models"
NAMES = {"int8": "i8", "int16": "i16", "int32": "i32", "float32": "f32"}


def integers(*shape, dtype=np.int8):
    return np.random.default_rng(shape).integers(-128, 128, shape).astype(dtype)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def type_of(array, kind="tensor"):
    element = NAMES[array.dtype.name]
    return f"{kind}<{'x'.join([*map(str, array.shape), element])}>" if array.ndim else element


def function(op, *arrays, before="", after="", kind="tensor"):
    """One operation on the arguments. The last is its `outs`."""
    types = [type_of(each, kind) for each in arrays]
    names = [f"%a{n}" for n in range(len(arrays))]
    arguments = ", ".join(map(": ".join, zip(names, types, strict=True)))
    line = f"linalg.{op} {before} ins({', '.join(names[:-1])} : {', '.join(types[:-1])})"
    line += f" outs({names[-1]} : {types[-1]}) {after}"
    if kind == "memref":
        return f"func.func @f({arguments}) {{\n{line}\nreturn\n}}"
    arrow = "" if op in ("map", "reduce") else f"-> {types[-1]}"
    body = f"%r = {line} {arrow}\nreturn %r : {types[-1]}"
    return f"func.func @f({arguments}) -> {types[-1]} {{\n{body}\n}}"


def convolve(image, weights, stride=(1, 1), dilation=(1, 1)):
    span = [(size - 1) * step + 1 for size, step in zip(weights.shape, dilation, strict=False)]
    windows = sliding_window_view(image.astype(np.int32), span, (1, 2))
    taps = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    return np.einsum("nhwcyx,yxcf->nhwf", taps, weights.astype(np.int32))


@pytest.mark.parametrize("name", sorted(path.name for path in MODELS.iterdir()))
def test_a_layer_in_each_form_that_mlir_opt_prints(run, name):
    image, filters, weights = integers(1, 8, 8, 3), integers(3, 3, 3, 4), integers(5, 64)
    result, macs = run((MODELS / name).read_text(), image, filters, weights)
    sums = convolve(np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)]), filters, (2, 2))
    hidden = np.round((sums + np.array([100, -200, 300, -400])) / 256).clip(0, 127).reshape(1, 64)
    assert_array_equal(result, (hidden - 3) @ (weights.T.astype(int) + 2))
    assert macs == 64 * 27 + 64 * 5


@pytest.mark.parametrize(
    ("op", "letters", "kind", "dtype"),
    [
        ("matmul", "mk,kn->mn", "tensor", np.int32),
        ("matmul", "mk,kn->mn", "memref", np.int32),
        ("matmul", "mk,kn->mn", "memref", np.int8),
        ("matmul_transpose_a", "km,kn->mn", "tensor", np.int32),
        ("batch_matmul", "bmk,bkn->bmn", "tensor", np.int32),
        ("batch_reduce_matmul", "bmk,bkn->mn", "tensor", np.int16),
        ("matvec", "mk,k->m", "tensor", np.int32),
    ],
)
def test_products_accumulate_into_outs(run, op, letters, kind, dtype):
    sizes = {"b": 2, "m": 19, "n": 17, "k": 21}
    a, b, c = (integers(*map(sizes.get, each)) for each in letters.replace("->", ",").split(","))
    c = c.astype(dtype)
    result, macs = run(function(op, a, b, c, kind=kind), a, b, c)
    assert_array_equal(result, (c + np.einsum(letters, a.astype(int), b)).astype(dtype))
    assert macs == np.prod([sizes[each] for each in set(letters) & set(sizes)])


def test_zero_points_may_be_arguments(run):
    a, b, c = integers(5, 20), integers(20, 7), integers(5, 7, dtype=np.int32)
    arrays = a, b, np.int32(-7), np.int32(11), c
    result, macs = run(function("quantized_matmul", *arrays), *arrays)
    assert_array_equal(result, c + (a.astype(int) + 7) @ (b.astype(int) - 11))
    assert macs == 700


def test_a_convolution_with_strides_dilations_and_pixels_to_spare(run):
    image, weights = integers(2, 12, 11, 5), integers(3, 2, 5, 6)
    expected = convolve(image, weights, (2, 1), (1, 3))[:, :4, :7]
    start = integers(*expected.shape, dtype=np.int32)
    steps = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 3]> : vector<2xi64>}"
    text = function("conv_2d_nhwc_hwcf", image, weights, start, before=steps)
    result, macs = run(text, image, weights, start)
    assert_array_equal(result, start + expected)
    assert macs >= expected.size * 30


def test_a_quantised_convolution_in_torchs_layout(run):
    image, weights = integers(1, 3, 6, 6), integers(4, 3, 3, 3)
    arrays = image, weights, np.int32(5), np.int32(-3), integers(1, 4, 4, 4, dtype=np.int32)
    result, macs = run(function("conv_2d_nchw_fchw_q", *arrays), *arrays)
    sums = convolve(
        image.transpose(0, 2, 3, 1) - np.int32(5), weights.transpose(2, 3, 1, 0) + np.int32(3)
    )
    assert_array_equal(result, arrays[-1] + sums.transpose(0, 3, 1, 2))
    assert macs == 64 * 27


def test_a_depthwise_convolution(run):
    arrays = integers(1, 6, 6, 4), integers(3, 3, 4), integers(1, 4, 4, 4, dtype=np.int32)
    result, macs = run(function("depthwise_conv_2d_nhwc_hwc", *arrays), *arrays)
    assert_array_equal(result, arrays[2] + convolve(arrays[0], arrays[1][..., None] * np.eye(4)))
    assert macs == 64 * 9


def test_what_the_accelerator_cannot_multiply_goes_to_the_host(run):
    a, b, c = floats(4, 6), floats(6, 5), floats(4, 5)
    result, macs = run(function("matmul", a, b, c), a, b, c)
    assert_allclose(result, c + a @ b, atol=1e-5)
    assert macs == 0


def test_unsigned_factors_go_on_the_accelerator(run):
    a, b, c = integers(4, 6), integers(6, 5), integers(4, 5, dtype=np.int32)
    cast = "{cast = #linalg.type_fn<cast_unsigned>}"
    result, macs = run(function("matmul", a, b, c, before=cast), a, b, c)
    assert_array_equal(result, c + a.view(np.uint8).astype(int) @ b.view(np.uint8))
    assert macs == 120


@pytest.mark.parametrize(
    ("op", "before", "expected"),
    [
        ("add", "", np.add),
        ("sub", "", np.subtract),
        ("max", "", np.maximum),
        ("min", "", np.minimum),
        ("map", "{ arith.maxnumf }", np.fmax),
        ("map", "{ arith.minnumf }", np.fmin),
        ("elementwise", "kind=#linalg.elementwise_kind<mul>", np.multiply),
    ],
)
def test_elementwise_operations_overwrite_outs(run, op, before, expected):
    a, b = floats(32, 32), floats(32, 32, seed=1)
    a[0, :2], b[0, 1:3] = np.nan, np.nan
    result, _ = run(function(op, a, b, a, before=before), a, b)
    assert_array_equal(result, expected(a, b))


def test_a_generic_with_a_broadcast_a_permutation_and_an_index(run):
    arrays = integers(5, 3), integers(1, 5, dtype=np.int32), integers(3, 5, dtype=np.int32)
    maps = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in ("j, i", "0, 4 - j", "i, j"))
    before = f'{{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}'
    body = """{ ^bb0(%a: i8, %b: i32, %c: i32):
      %0 = arith.extsi %a : i8 to i32
      %1 = arith.muli %0, %b overflow<nsw> : i32
      %i = linalg.index 0 : index
      %2 = arith.index_cast %i : index to i32
      %3 = arith.cmpi ult, %1, %c : i32
      %4 = arith.select %3, %2, %1 : i32
      linalg.yield %4 : i32 }"""
    result, _ = run(function("generic", *arrays, before=before, after=body), *arrays)
    product = arrays[0].T * arrays[1][:, ::-1]
    below = product.astype(np.uint32) < arrays[2].view(np.uint32)
    assert_array_equal(result, np.where(below, np.arange(3)[:, None], product))


@pytest.mark.parametrize("predicate", ["slt", "sle", "sgt", "sge", "ult", "uge", "eq", "ne"])
def test_a_true_i1_is_minus_one_when_signed(run, predicate):
    text = f"""func.func @f(%x: tensor<4xi1>, %y: tensor<4xi1>) -> tensor<4xi1> {{
      %r = arith.cmpi {predicate}, %x, %y : tensor<4xi1>
      return %r : tensor<4xi1> }}"""
    x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], np.uint8)
    true = -1 if predicate[0] == "s" else 1
    expected = getattr(operator, predicate[-2:])(true * x.astype(int), true * y.astype(int))
    assert_array_equal(run(text, x, y)[0], expected)


def test_reductions_and_pools(run):
    a, start = integers(4, 9, dtype=np.int32), integers(4, dtype=np.int32) - 100
    text = function("reduce", a, start, before="{ arith.minsi }", after="dimensions = [1]")
    assert_array_equal(run(text, a, start)[0], np.minimum(start, a.min(1)))
    image, window, start = floats(1, 4, 4, 2), floats(2, 2), floats(1, 2, 2, 2)
    strides = "{strides = dense<2> : tensor<2xi64>}"
    text = function("pooling_nhwc_max", image, window, start, before=strides)
    expected = np.maximum(start, image.reshape(1, 2, 2, 2, 2, 2).max((2, 4)))
    assert_array_equal(run(text, image, window, start)[0], expected)


def test_memrefs_alias_through_reshapes_and_calls(run):
    text = """
    memref.global "private" constant @w : memref<2x2xi8> = dense<[[1, 255], [0x02, 3]]>
      {alignment = 64}
    func.func private @square(%x: memref<2x2xi8>, %y: memref<2x2xi32>) {
      %w = memref.get_global @w : memref<2x2xi8>
      linalg.matmul ins(%x, %w : memref<2x2xi8>, memref<2x2xi8>) outs(%y : memref<2x2xi32>)
      return
    }
    func.func @twice(%x: memref<2x2xi8>, %out: memref<4xi32>) {
      %flat = memref.alloc() {alignment = 64 : i64} : memref<4xi32>
      %y = memref.expand_shape %flat [[0, 1]] output_shape [2, 2]
        : memref<4xi32> into memref<2x2xi32>
      %seven = arith.constant 7 : i32
      linalg.fill ins(%seven : i32) outs(%flat : memref<4xi32>)
      call @square(%x, %y) : (memref<2x2xi8>, memref<2x2xi32>) -> ()
      func.call @square(%x, %y) : (memref<2x2xi8>, memref<2x2xi32>) -> ()
      memref.copy %flat, %out : memref<4xi32> to memref<4xi32>
      memref.dealloc %flat : memref<4xi32>
      return
    }"""
    x = integers(2, 2)
    assert_array_equal(run(text, x)[0], (7 + 2 * (x @ np.array([[1, -1], [2, 3]]))).ravel())


def test_dynamic_sizes_and_resources(run):
    text = """module @m attributes {torch.debug_module_name = "M"} {
      ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
      util.func public @forward(%x: tensor<?x2xf32> {iree.abi.name = "x"})
          -> (tensor<?x2xf32> {a = 1}, tensor<?x2xf32>) attributes {inline} {
        %c0 = arith.constant 0 : index
        %n = tensor.dim %x, %c0 : tensor<?x2xf32>
        %e = tensor.empty(%n) : tensor<?x2xf32>
        %w = arith.constant dense_resource<w_2.f32> : tensor<2xf32>
        %b = linalg.broadcast ins(%w : tensor<2xf32>) outs(%e : tensor<?x2xf32>) dimensions = [0]
        %y = arith.mulf %x, %b : tensor<?x2xf32>
        util.return %y, %x : tensor<?x2xf32>, tensor<?x2xf32>
      }
    }
{-#
  dialect_resources: { builtin: { w_2.f32: "0x0400000000000040000040C0" } }
#-}"""
    x = floats(3, 2)
    product, same, _ = run(text, x, x=(3, 2))
    assert_array_equal(product, x * np.float32([2, -3]))
    assert_array_equal(same, x)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("maximumf", np.maximum),
        ("minimumf", np.minimum),
        ("maxnumf", np.fmax),
        ("minnumf", np.fmin),
    ],
)
def test_a_reduction_keeps_or_skips_nan_as_its_operation_says(run, op, expected):
    a, start = floats(6, 4), floats(6)
    a[0, 0] = a[1, 2] = a[2] = a[3] = start[3:5] = np.nan
    text = function("reduce", a, start, before=f"{{ arith.{op} }}", after="dimensions = [1]")
    assert_array_equal(run(text, a, start)[0], expected(start, expected.reduce(a, 1)))
