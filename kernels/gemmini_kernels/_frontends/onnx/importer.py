"""The walk over a model's nodes: what is folded, what is fused, and what is refused."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf

import numpy as np
import onnx

from gemmini_kernels._frontends.onnx import conv_transpose, resize  # noqa: F401 - register operators
from gemmini_kernels._frontends.onnx.boundary import boundary_scales
from gemmini_kernels._frontends.onnx.elementwise import clip_bounds
from gemmini_kernels._frontends.onnx.file import Model, dtype_of, name_of, operator_of
from gemmini_kernels._frontends.onnx.folding import ConstantFolder, can_fold, is_undefined_on_nan
from gemmini_kernels._frontends.onnx.lazy import CHEAP, Builder, Label, Lazy, check_shape
from gemmini_kernels._frontends.onnx.narrow import HALVES, carrier
from gemmini_kernels._frontends.onnx.node import EXACT, OPERATORS, Node
from gemmini_kernels._frontends.onnx.quantization import Quantization, Target
from gemmini_kernels._frontends.onnx.quantized import DEQUANTIZE, QUANTIZE, output_of, target_of
from gemmini_kernels._frontends.onnx.schemas import attributes_of, is_default
from gemmini_kernels._frontends.onnx.weighted_sum import to_target
from gemmini_kernels._graph.network import Network
from gemmini_kernels._operators.arguments import Shape
from gemmini_sim import GemminiError

FLOAT_NOTE = "This is a float model, timed by its shapes as int8. It has no outputs."
_PRODUCTS = "Conv", "ConvTranspose", "Gemm", "MatMul"
_POOLS = "AveragePool", "GlobalAveragePool", "ReduceMean"
_CLIPS = "Relu", "Clip"
_KEEP_QUANTIZED = "Identity", "Reshape", "Transpose"
"""Not folded on a dequantised constant, since that would turn int8 weights into floats."""


class Importer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._tensors: dict[str, Lazy] = {}
        self._folder = ConstantFolder(model.opset)
        self._consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in model.nodes:
            for name in node.input if operator_of(node) not in ("Shape", "Size") else ():
                self._consumers[name].append(node)
        self._fused: set[int] = set()
        self._constants = self._constant_names(shapes=False)
        self._builder = Builder(Network(model.path.name), self._is_float_model())

    def _constant_names(self, shapes: bool) -> set[str]:
        """The tensors that do not depend on the inputs or, with `shapes`, only on their shapes."""
        names = {"", *self._model.initializers}
        for node in self._model.nodes:
            if names.issuperset(node.input) or (shapes and operator_of(node) in ("Shape", "Size")):
                names.update(node.output)
        return names

    def _is_float_model(self) -> bool:
        """Whether the model has float products, and nothing quantised but perhaps weights."""
        names = {operator_of(n) for n in self._model.nodes if not self._is_static(n)}
        quantized = any(
            part in name for name in names for part in ("uantize", "QLinear", "QGemm", "Integer")
        )
        kinds = (each.type.tensor_type.elem_type for each in self._model.inputs)
        floats = any("float" in dtype_of(kind) for kind in kinds) or any(
            "float" in dtype_of(each.data_type) for each in self._model.initializers.values()
        )
        return floats and not quantized and not names.isdisjoint(_PRODUCTS)

    def _is_static(self, node: onnx.NodeProto) -> bool:
        return self._constants.issuperset(node.input)

    def run(self, shapes: dict[str, Shape]) -> Network:
        model, builder, network = self._model, self._builder, self._builder.network
        self._refuse_unsupported()
        sizes = model.input_shapes(shapes)
        for each in model.inputs:
            dtype = dtype_of(each.type.tensor_type.elem_type)
            with _blame(Label(each.name, "Input")):
                value = network.input(each.name, sizes[each.name], carrier(dtype))
            if dtype != value.dtype:
                network.input_types[each.name] = dtype
            self._tensors[each.name] = Lazy(builder, value.shape, dtype, value=value)
        for name, tensor in model.initializers.items():
            builder.label = Label(name, "Constant")
            self._tensors[name] = self._constant(tensor)
        # Constants first, so that a node can see the scale of a QuantizeLinear that follows it.
        for node in sorted(model.nodes, key=lambda node: not self._is_static(node)):
            if id(node) not in self._fused:
                builder.label = Label(name_of(node), node.op_type)
                with _blame(builder.label):
                    self._lower(node)
        producers = {name: Label(name_of(n), n.op_type) for n in model.nodes for name in n.output}
        for name in model.outputs:
            builder.label = Label(name, "Output")
            with _blame(producers.get(name, builder.label)):
                value = self._tensors[name].store()
            if not builder.shapes_only:
                network.output(name, value)
        network.files = sorted(model.data_files)
        network.scales = boundary_scales(model, self._tensors)
        network.table_sizes = self._table_sizes()
        if builder.shapes_only:
            network.note(FLOAT_NOTE)
            kinds = " and ".join(sorted({n.op_type for n in model.nodes} & {*_PRODUCTS}))
            network.why_no_values = (
                f"it is a float model, and the accelerator's {kinds} take 8-bit integers; "
                "quantise it first, with onnxruntime.quantization.quantize_static"
            )
        return network

    def _table_sizes(self) -> dict[str, int]:
        """For each integer input, the size of the smallest table whose indices depend on it."""
        sizes: dict[str, int] = {}
        for proto in reversed(self._model.nodes):
            own = [sizes[name] for name in proto.output if name in sizes]
            limits = [(name, size) for name in proto.input for size in own]
            if operator_of(proto) == "Gather":
                table = self._tensors[proto.input[0]]
                limits.append((proto.input[1], table.shape[self._node(proto).get("axis", 0)]))
            for name, size in limits if operator_of(proto) not in ("Shape", "Size") else ():
                sizes[name] = min(size, sizes.get(name, size))
        inputs = self._builder.network.inputs
        return {n: size for n, size in sizes.items() if n in inputs and "int" in inputs[n].dtype}

    def _refuse_unsupported(self) -> None:
        known = self._constant_names(shapes=True)
        lines = [
            f"\n  {name_of(node)}: {operator_of(node)}"
            for node in self._model.nodes
            if operator_of(node) not in OPERATORS
            and operator_of(node) != "Constant"
            and not (can_fold(node) and known.issuperset(node.input))
        ]
        if lines:
            count = "1 node has" if len(lines) == 1 else f"{len(lines)} nodes have"
            raise GemminiError(f"{count} an operator that is not supported:{''.join(lines)}")

    def _constant(self, tensor: onnx.TensorProto) -> Lazy:
        shape, dtype, load = self._model.constant(tensor)
        result = Lazy(self._builder, shape, dtype, load=load)
        self._folder.allow_for(result)
        return result

    def _node(self, proto: onnx.NodeProto) -> Node:
        inputs = [self._tensors.get(name) for name in proto.input]
        name, opset = operator_of(proto), self._model.opset
        outputs = len(proto.output) if name == "Split" else len([*filter(None, proto.output)])
        return Node(self._builder, name, inputs, attributes_of(proto, opset), opset, outputs)

    def _lower(self, proto: onnx.NodeProto) -> None:
        node = self._node(proto)
        if node.operator == "Constant":
            self._define(proto.output, [self._literal(node)])
        elif self._folds(proto, node):
            inputs = {name: self._tensors[name] for name in proto.input if name}
            results = map(self._builder.constant, self._folder.fold(proto, inputs))
            self._define([name for name in proto.output if name], [*results])
        elif node.operator not in OPERATORS:
            raise GemminiError("it is supported only on constants")
        else:
            self._run(proto, node)

    def _literal(self, node: Node) -> Lazy:
        ((name, value),) = node.attributes.items()
        if name == "value":
            return self._constant(value)
        if not name.startswith(("value_int", "value_float")):
            raise GemminiError(f"{name} is not supported")
        return self._builder.constant(value, "int64" if "int" in name else "float32")

    def _folds(self, proto: onnx.NodeProto, node: Node) -> bool:
        if node.operator in _KEEP_QUANTIZED and node[0].origin:
            return False
        constant = all(each is None or each.is_constant for each in node.inputs)
        return can_fold(proto) and constant and not is_undefined_on_nan(node)

    def _run(self, proto: onnx.NodeProto, node: Node) -> None:
        last = proto
        if self._builder.shapes_only:
            last = self._fuse_as_if_quantized(proto, node)
        elif len(proto.output) == 1 and node.operator not in QUANTIZE + DEQUANTIZE:
            last = self._fuse_quantization(proto, node)
        results = _results(node)
        _refuse_unused_attributes(node)
        if (target := node.target) and self._builder.shapes_only:
            results = [_as_float(target.real(to_target(results[0], target)), node[0].dtype)]
        elif target:
            results = [output_of(results[0], target)]
        for each in results:
            check_shape(each.shape, "its result", least=0 if each.is_constant else 1)
        self._define(last.output, results)

    def _define(self, names: Sequence[str], results: Sequence[Lazy]) -> None:
        for n, name in enumerate(names):
            consumers = len(self._consumers[name]) + (name in self._model.outputs) if name else 0
            if n < len(results) and name:
                self._tensors[name] = results[n]
                held = results[n].origin.integers if results[n].origin else results[n]
                held.is_shared |= consumers > 1 and held.cost > CHEAP
            elif consumers:
                raise GemminiError(f"its output {n}, {name!r}, is not supported")

    def _followers(self, proto: onnx.NodeProto) -> Iterator[tuple[onnx.NodeProto, Node]]:
        """The chain of sole consumers after `proto`, while their other inputs are constant."""
        while len(consumers := self._consumers[name := proto.output[0]]) == 1:
            (proto,) = consumers
            others = [self._tensors.get(each) for each in proto.input if each not in ("", name)]
            constant = all(each and each.is_constant for each in others)
            if name in self._model.outputs or not constant or len(proto.output) != 1:
                return
            with _blame(Label(name_of(proto), proto.op_type)):
                node = self._node(proto)
            yield proto, node

    def _fuse_quantization(self, proto: onnx.NodeProto, node: Node) -> onnx.NodeProto:
        """Fuse following clips and a QuantizeLinear into `node.target`. Returns the last node."""
        chain = []
        bounds: list[tuple[float, float]] = []
        for follower, after in self._followers(proto):
            chain.append(follower)
            if after.optional(0):
                break
            if after.operator in QUANTIZE and after[1].count == 1:
                with _blame(Label(name_of(follower), follower.op_type)):
                    node.target = target_of(after)
                    _refuse_unused_attributes(after)
                for low, high in bounds:
                    node.target = node.target.clipped(low, high)
                self._fused.update(map(id, chain))
                return follower
            if after.operator not in _CLIPS or not (found := clip_bounds(after)):
                break
            bounds.append(found)
        return proto

    def _fuse_as_if_quantized(self, proto: onnx.NodeProto, node: Node) -> onnx.NodeProto:
        """In a float model, fuse what a quantiser would fold into `node`. Returns the last node."""
        is_product = node.operator in _PRODUCTS
        if node.operator == "Add":
            same_shape = node[0].shape == node[1].shape
            is_fusable = same_shape and not any(x.is_constant for x in node.operands)
        else:
            image = node.operator in _POOLS and node[0].rank == 4
            is_fusable = is_product or (image and len(node.get("axes", (2, 3), 1)) == 2)
        if not is_fusable or "float" not in node[0].dtype:
            return proto
        node.target = Target(Quantization.unit(self._builder))
        for follower, after in self._followers(proto):
            row = next((each for each in after.inputs if each), None)
            is_bias = after.operator == "Add" and row and row.count == max((1, *row.shape))
            is_affine = is_bias or after.operator.startswith("Batch")
            if after.operator in _CLIPS:
                node.target = node.target.clipped(0, inf)
            elif is_product and node.target.low < 0 and is_affine:
                shape = node[1].shape
                filters = shape[0] if node.operator == "Conv" else 1
                if node.operator == "ConvTranspose":
                    filters = shape[1] * node.get("group", 1)
                node.inputs = [*node.inputs[:2], self._builder.constant(np.zeros(filters, "f"))]
            else:
                break
            self._fused.add(id(follower))
            proto = follower
        return proto


def _results(node: Node) -> list[Lazy]:
    """Run the operator in a type that the compiler has, and narrow the results to ONNX's type."""
    computes, own = node.operator not in EXACT and not node.builder.shapes_only, node[0].dtype
    if computes:
        inputs = [_as_float(x, "float32") if x and x.dtype in HALVES else x for x in node.inputs]
        node = replace(node, inputs=inputs)
    result = OPERATORS[node.operator](node)
    results = [result] if isinstance(result, Lazy) else list(result)
    if computes and own in HALVES and not node.target:
        return [_as_float(x, own) if x.dtype == "float32" else x for x in results]
    if computes and own in ("uint16", "uint32"):
        return [x.narrowed(own) if x.dtype == own else x for x in results]
    return results


def _as_float(array: Lazy, dtype: str) -> Lazy:
    """Convert to a float type. A dequantised array keeps its quantised values."""
    return replace(array.origin, dtype=dtype).real() if array.origin else array.astype(dtype)


def _refuse_unused_attributes(node: Node) -> None:
    for name, value in node.attributes.items():
        if name not in node.used and not is_default(node.operator, node.opset, name, value):
            raise GemminiError(f"its attribute {name}={value!r:.40} is not supported")


@contextmanager
def _blame(label: Label) -> Iterator[None]:
    """Name the node in an error."""
    where = f"node {label.name!r} ({label.kind})"
    try:
        with np.errstate(all="ignore"):
            yield
    except GemminiError as error:
        raise GemminiError(f"{where}: {error}") from error
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # An attribute or an input can be of any type, length and value in a damaged file.
        raise GemminiError(
            f"{where} has inputs or attributes that are not valid: {error}"
        ) from error
