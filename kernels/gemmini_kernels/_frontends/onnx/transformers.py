"""Attention and its neighbours: ONNX's own operators, and onnxruntime's fused ones."""

from math import inf

from gemmini_kernels._frontends.onnx.file import dtype_of
from gemmini_kernels._frontends.onnx.indexing import counting
from gemmini_kernels._frontends.onnx.node import OnnxNode, operator
from gemmini_kernels._frontends.onnx.quantized import MICROSOFT
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError


def _heads(x: g.Node, count: int | None) -> g.Node:
    """From (batch, tokens, channels) to (batch, heads, tokens, depth)."""
    if x.rank == 4:
        return x
    if x.rank != 3 or not count or count < 1 or x.shape[2] % count:
        raise GemminiError(f"an input of shape {x.shape} does not make {count} heads")
    return g.transposed(g.reshaped(x, (*x.shape[:2], count, x.shape[2] // count)), (0, 2, 1, 3))


def _merged(x: g.Node) -> g.Node:
    batch, heads, tokens, depth = x.shape
    return g.reshaped(g.transposed(x, (0, 2, 1, 3)), (batch, tokens, heads * depth))


def _repeated(x: g.Node, heads: int) -> g.Node:
    """Keys or values for each head of the queries."""
    times, rest = divmod(heads, x.shape[1])
    if rest:
        raise GemminiError(f"{heads} heads of queries cannot share {x.shape[1]} of keys")
    return g.remapped(x, (x.shape[0], heads, *x.shape[2:]), lambda i: [i[0], i[1] // times, *i[2:]])


def _scores(node: OnnxNode, q: g.Node, k: g.Node) -> g.Node:
    keys = g.transposed(_repeated(k, q.shape[1]), (0, 1, 3, 2))
    return g.matmul(q, keys) * float(node.get("scale") or q.shape[3] ** -0.5)


def _bias(allowed: g.Node, dtype: str, fill: float = -inf) -> g.Node:
    return g.where(allowed, 0, g.constant(fill, dtype))


def _allowed(node: OnnxNode, queries: int, keys: int, past: int) -> list[g.Node]:
    """Which keys each query may see, by their positions."""
    place, key = counting(queries, 2, 4) + past, counting(keys, 3, 4)
    found = []
    if lengths := node.optional(6):
        place += g.along(lengths, 0, 4) - queries
        found.append(key < g.along(lengths, 0, 4))
    left, right = node.get("left_window_size", -1), node.get("right_window_size", -1)
    found += [key <= place] * bool(node.get("is_causal"))
    return found + [key >= place - left] * (left >= 0) + [key <= place + right] * (right >= 0)


@operator("Attention")
def _attention(node: OnnxNode) -> list[g.Node]:
    q = _heads(node[0], node.get("q_num_heads"))
    k, v = (_heads(node[n], node.get("kv_num_heads")) for n in (1, 2))
    past = node[4].shape[2] if node.optional(4) else 0
    k, v = (g.joined([node[4], k], 2), g.joined([node[5], v], 2)) if past else (k, v)
    if dtype_of(node.get("softmax_precision", 1)) not in ("float32", q.dtype):
        raise GemminiError("its softmax_precision is not float32 or its inputs' type")
    raw = capped = _scores(node, q, k)
    if cap := float(node.get("softcap", 0)):
        capped = g.apply("tanh", raw / cap) * cap
    masks = [_bias(each, q.dtype) for each in _allowed(node, q.shape[2], k.shape[2], past)]
    if mask := node.optional(3):
        mask = _bias(mask, q.dtype) if mask.dtype == "bool" else mask.astype(q.dtype)
        spare = [*[0] * (mask.rank - 1), k.shape[2] - mask.shape[-1]]
        masks.append(g.padded(mask, [0] * mask.rank, spare, -inf))
    biased = capped + sum(masks[1:], masks[0]) if masks else capped
    weights = g.softmax(biased, 3)
    # A query that may see no key gives zeros.
    weights = g.where(~g.equal(weights, weights), 0, weights) if masks else weights
    result = g.matmul(weights, _repeated(v, q.shape[1]))
    shown = (raw, capped, biased, weights)[node.get("qk_matmul_output_mode", 0)]
    return [_merged(result) if node[0].rank == 3 else result, k, v, shown]


def _only(node: OnnxNode, count: int, *optional: int) -> None:
    if others := [n for n, x in enumerate(node.inputs) if x and n >= count and n not in optional]:
        raise GemminiError(f"its input {others[0]} is not supported")


def _fused(node: OnnxNode, parts: list[g.Node], mask: g.Node | None, bias: g.Node | None) -> g.Node:
    """`mask` has each sequence's length, or a 1 for each key, or for each query and key, in use."""
    q, k, v = (_heads(each, node.need("num_heads")) for each in parts)
    scores, fill = _scores(node, q, k), node.get("mask_filter_value", -1e4)
    batch, _, queries, keys = scores.shape
    if mask and mask.shape == (batch,):
        scores += _bias(counting(keys, 3, 4) < g.along(mask.astype("int64"), 0, 4), q.dtype, fill)
    elif mask and mask.shape in ((batch, keys), (batch, queries, keys)):
        scores += _bias(
            g.reshaped(mask, (batch, 1, mask.count // batch // keys, keys)) > 0, q.dtype, fill
        )
    elif mask:
        raise GemminiError(f"a mask of shape {mask.shape} is not supported")
    if node.get("unidirectional"):
        scores += _bias(counting(keys, 3, 4) <= counting(queries, 2, 4) + (keys - queries), q.dtype)
    return _merged(g.matmul(g.softmax(scores + bias if bias else scores, 3), v))


def _parts(x: g.Node, sizes: list[int]) -> list[g.Node]:
    if len(sizes) != 3 or sum(sizes) != x.shape[-1]:
        raise GemminiError(f"{x.shape[-1]} columns do not make queries, keys and values")
    return [g.sliced(x, {x.rank - 1: range(sum(sizes[:n]), sum(sizes[: n + 1]))}) for n in range(3)]


@operator(MICROSOFT + "Attention")
def _projecting_attention(node: OnnxNode) -> g.Node:
    _only(node, 4, 5)
    sizes = node.get("qkv_hidden_sizes") or [node[1].shape[-1] // 3] * 3
    biases = _parts(node[2], sizes) if node.optional(2) else [None] * 3
    parts = [g.matmul(node[0], *each) for each in zip(_parts(node[1], sizes), biases, strict=True)]
    return _fused(node, parts, node.optional(3), node.optional(5))


@operator(MICROSOFT + "MultiHeadAttention")
def _multi_head_attention(node: OnnxNode) -> g.Node:
    _only(node, 6)
    parts = [node[0], node[1], node[2]]
    if bias := node.optional(3):
        biases = _parts(bias, [each.shape[-1] for each in parts])
        parts = [x + each for x, each in zip(parts, biases, strict=True)]
    return _fused(node, parts, node.optional(4), node.optional(5))


def _norm(node: OnnxNode, x: g.Node, gain: g.Node, bias: g.Node | None) -> g.Node:
    centres = "Simplified" not in node.operator
    scaled = g.normalized(x, [x.rank - 1], node.get("epsilon", 1e-12), centres) * gain
    return scaled + bias if bias else scaled


@operator(MICROSOFT + "SkipLayerNormalization", MICROSOFT + "SkipSimplifiedLayerNormalization")
def _skip_norm(node: OnnxNode) -> list[g.Node | None]:
    shift, bias = (
        (None, node.optional(3)) if "Simplified" in node.operator else map(node.optional, (3, 4))
    )
    total = (node[0] + bias if bias else node[0]) + node[1]
    return [_norm(node, total, node[2], shift), None, None, total]


@operator(MICROSOFT + "EmbedLayerNormalization")
def _embed(node: OnnxNode) -> list[g.Node]:
    ids, mask = node[0], node.optional(7)
    node.ignore("mask_index_type")
    total = g.gathered(node[2], ids) + g.gathered(
        node[3], node.optional(8) or counting(ids.shape[1])
    )
    total = total + g.gathered(node[4], node[1]) if node.optional(1) else total
    used = (mask > 0).astype("int32") if mask else g.broadcast(g.constant(0, "int32"), ids.shape)
    return [
        _norm(node, total, node[5], node[6]),
        g.reshaped(g.reduce("add", used, [1]), ids.shape[:1]),
        total,
    ]


@operator(MICROSOFT + "FusedMatMul")
def _fused_product(node: OnnxNode) -> g.Node:
    a, b = (
        g.transposed(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]) if node.get(key) else x
        for x, key in ((node[0], "transA"), (node[1], "transB"))
    )
    if node.get("transBatchA") or node.get("transBatchB"):
        raise GemminiError("transBatchA and transBatchB are not supported")
    return g.matmul(a, b) * float(node.get("alpha", 1))


@operator("RotaryEmbedding")
def _rotary(node: OnnxNode) -> g.Node:
    x, positions = _heads(node[0], node.get("num_heads")), node.optional(3)
    depth, is_interleaved = x.shape[3], node.get("interleaved")
    turned = node.get("rotary_embedding_dim") or depth
    if turned % 2 or not 0 < turned <= depth or node[1].shape[-1] != turned // 2:
        raise GemminiError(
            f"caches of shape {node[1].shape} cannot turn {turned} of {depth} channels"
        )
    caches = (g.gathered(node[n], positions) if positions else node[n] for n in (1, 2))
    cos, sin = (g.reshaped(each, (each.shape[0], 1, *each.shape[1:])) for each in caches)
    halves = range(turned // 2), range(turned // 2, turned)
    a, b = (g.sliced(x, {3: range(n, turned, 2) if is_interleaved else halves[n]}) for n in (0, 1))
    parts = [a * cos - b * sin, a * sin + b * cos]
    if is_interleaved:
        pairs = g.joined([g.reshaped(each, (*each.shape, 1)) for each in parts], 4)
        parts = [g.reshaped(pairs, (*x.shape[:3], turned))]
    result = g.joined(parts + [g.sliced(x, {3: range(turned, depth)})] * (turned < depth), 3)
    return _merged(result) if node[0].rank == 3 else result
