"""Checking a node against its operator's schema, and reading its attributes."""

from typing import Any

import onnx

from gemmini_sim import GemminiError


def attributes_of(node: onnx.NodeProto, opset: int) -> dict[str, Any]:
    """The node's attributes. Refuses a standard operator that breaks its schema at `opset`."""
    # onnxruntime puts one of its own operators in the standard domain.
    if node.domain in ("", "ai.onnx") and node.op_type != "SimplifiedLayerNormalization":
        _check(node, opset)
    return {each.name: _value(each) for each in node.attribute}


def is_default(operator: str, opset: int, name: str, value: Any) -> bool:
    """Whether an attribute has the default value from its schema."""
    if not onnx.defs.has(operator, opset):
        return False
    known = onnx.defs.get_schema(operator, opset).attributes.get(name)
    return bool(known and known.default_value.type and _value(known.default_value) == value)


def _check(node: onnx.NodeProto, opset: int) -> None:
    what = f"{node.op_type} of opset {opset}"
    if not onnx.defs.has(node.op_type, opset):
        raise GemminiError(f"there is no {what}")
    schema = onnx.defs.get_schema(node.op_type, opset)
    limits = ("inputs", node.input, schema.max_input), ("outputs", node.output, schema.max_output)
    for kind, names, most in limits:
        if any(names[most:]):
            raise GemminiError(f"it has {len(names)} {kind}, and {what} has at most {most}")
    for each in node.attribute:
        if each.name not in schema.attributes:
            raise GemminiError(f"{what} has no attribute {each.name}")
        wanted: Any = schema.attributes[each.name].type
        if each.type != wanted.value:
            raise GemminiError(f"its {each.name} is not valid: it must be {wanted.name.lower()}")


def _value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
