"""Constant folding: ONNX's reference evaluator computes the nodes whose inputs are all constant."""

from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from gemmini_kernels._frontends.onnx.file import check_shape, operator_of
from gemmini_kernels._frontends.onnx.node import OPERATORS, OnnxNode
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

SPARE_BYTES = 256 << 20
"""What all folded results may take together, beyond `GROWTH` times the model's own constants."""
GROWTH = 16
_ONLY_FOLDED = {"EyeLike", "OneHot", "Range", "ReduceProd"}
_NEVER_FOLDED = ["Conv", "Gemm", "MatMul", "Pool", "Resize", "Dequantize", "Shape", "Size", "."]
"""Substrings of names: operators whose work outgrows their data or needs none; other domains."""
# The evaluator has one meaning for these at every opset, or computes them in too few bits.
_NEVER_FOLDED += ["Softmax", "Normalization", "Dropout", "Erf", "Gelu"]
_NEVER_FOLDED += ["LRN", "Mish", "Upsample", "ConstantOfShape", "Attention", "Einsum", "TopK"]
# Before opset 13 the evaluator inserts the axes in the order given.
_NEVER_FOLDED += ["Unsqueeze"]
_UNDEFINED_ON_NAN = "ArgMax", "ArgMin", "QuantizeLinear"
"""ONNX does not define their result on NaN, and the evaluator and onnxruntime disagree."""
_MOST_SIZES = 64
"""A longer constant is not a shape, so shape inference does not need its values."""


def can_fold(node: onnx.NodeProto) -> bool:
    name = operator_of(node)
    return name in _ONLY_FOLDED or (
        name in OPERATORS and not any(part in name for part in _NEVER_FOLDED)
    )


def is_undefined_on_nan(node: OnnxNode) -> bool:
    """Whether a node of constants has a NaN on which it is undefined, so is left to the host."""
    return node.operator in _UNDEFINED_ON_NAN and bool(np.isnan(node[0].data).any())


class ConstantFolder:
    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._room = SPARE_BYTES

    def allow_for(self, constant: g.Node) -> None:
        """Raise the limit on folded bytes, in proportion to a constant in the file."""
        self._room += GROWTH * constant.count

    def fold(self, node: onnx.NodeProto, inputs: dict[str, g.Node]) -> list[g.Array]:
        """The node's named outputs. Their sizes are checked before they are computed."""
        if any(each.t.data_location == onnx.TensorProto.EXTERNAL for each in node.attribute):
            raise GemminiError("an attribute is in an external file")
        # Drop the domain: the evaluator does not know the default one by its alias, ai.onnx.
        node = onnx.NodeProto(
            op_type=node.op_type, input=node.input, output=node.output, attribute=node.attribute
        )
        arrays = {name: each.data.view(each.dtype) for name, each in inputs.items()}
        names = [name for name in node.output if name]
        try:
            types = self._types(node, arrays)
            for name in names:
                self._reserve(types[name].tensor_type)
            # The evaluator heeds `opsets` for a graph, and not for a node by itself.
            ins, outs = ([onnx.ValueInfoProto(name=n) for n in each] for each in (arrays, names))
            graph = helper.make_graph([node], "fold", ins, outs)
            results: Any = ReferenceEvaluator(graph, opsets={"": self._opset}).run(names, arrays)
        except GemminiError:
            raise
        except Exception as error:  # The evaluator lets any of numpy's errors through.
            raise GemminiError(f"its constant inputs are not valid: {error}") from error
        return [_as_declared(x, types[n].tensor_type) for x, n in zip(results, names, strict=True)]

    def _types(self, node: onnx.NodeProto, arrays: dict[str, g.Array]) -> dict[str, onnx.TypeProto]:
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in arrays.items()
        }
        small = {n: numpy_helper.from_array(a) for n, a in arrays.items() if a.size <= _MOST_SIZES}
        schema = onnx.defs.get_schema(node.op_type, self._opset)
        opsets = [helper.make_opsetid("", self._opset)]
        return shape_inference.infer_node_outputs(schema, node, types, small, opset_imports=opsets)

    def _reserve(
        self,
        result: onnx.TypeProto.Tensor,
    ) -> None:
        sizes = result.shape.dim
        if not result.HasField("shape") or not all(each.HasField("dim_value") for each in sizes):
            raise GemminiError("the size of its result cannot be known before it is computed")
        shape = [each.dim_value for each in sizes]
        check_shape(shape, "its result", least=0)
        self._room -= prod(shape) * helper.tensor_dtype_to_np_dtype(result.elem_type).itemsize
        if self._room < 0:
            raise GemminiError(
                f"with its result of shape {tuple(shape)}, computed constants pass the limit of "
                f"{SPARE_BYTES >> 20} MiB and {GROWTH} bytes for each element in the file"
            )


def _as_declared(result: g.Array, kind: onnx.TypeProto.Tensor) -> g.Array:
    shape = tuple(each.dim_value for each in kind.shape.dim)
    if np.shape(result) != shape:
        raise GemminiError(f"its constant result has shape {np.shape(result)}, and not {shape}")
    return np.asarray(result, helper.tensor_dtype_to_np_dtype(kind.elem_type))
