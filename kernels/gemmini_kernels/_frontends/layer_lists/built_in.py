"""The convolutions and matmuls of three well-known networks, at batch 1."""

from collections.abc import Callable

from gemmini_kernels._frontends.layer_lists.layers import conv, dense
from gemmini_kernels._graph.ir import Graph, Slide
from gemmini_kernels._graph.network import LayerList

_IMAGE, _CLASSES = 224, 1000
_RESNET_STAGES = (64, 3), (128, 4), (256, 6), (512, 3)
"""For each stage, the bottleneck's channels and the number of blocks."""
_MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
"""For each stage, the expansion factor, output channels, blocks, and the first block's stride."""


def _dense(m: int, n: int, k: int, relu: bool = False) -> Graph:
    return dense(m, n, k, bias=True, relu=relu)


def _square(image: int, size: int, stride: int) -> Slide:
    return Slide(*((each, each) for each in (image, size, stride, 1, size // 2, size // 2)))


def _conv(
    size: int,
    cin: int,
    cout: int,
    kernel: int = 1,
    stride: int = 1,
    *,
    groups: int = 1,
    relu: bool = True,
    pool: Slide | None = None,
) -> Graph:
    if kernel == stride == 1:
        return _dense(size * size, cout, cin, relu)
    return conv(1, cin, cout, _square(size, kernel, stride), groups, True, relu, pool)


def _resnet50() -> LayerList:
    """Version 1.5, which strides in the 3x3 convolution."""
    network = LayerList(name="resnet50")
    network.note("the residual adds and the last pool are not in this list")
    network.add("conv1", _conv(_IMAGE, 3, 64, 7, 2, pool=_square(_IMAGE // 2, 3, 2)))
    size, channels = _IMAGE // 4, 64
    for stage, (width, blocks) in enumerate(_RESNET_STAGES, 1):
        for block in range(blocks):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            network.add(f"{name}.conv1", _conv(size, channels, width))
            network.add(f"{name}.conv2", _conv(size, width, width, 3, stride))
            network.add(f"{name}.conv3", _conv(size // stride, width, 4 * width, relu=False))
            if block == 0:
                shortcut = _conv(size, channels, 4 * width, 1, stride, relu=False)
                network.add(f"{name}.downsample", shortcut)
            size, channels = size // stride, 4 * width
    network.add("fc", _dense(1, _CLASSES, channels))
    return network


def _mobilenetv2() -> LayerList:
    network = LayerList(name="mobilenetv2")
    network.note("the residual adds and the last pool are not in this list")
    network.add("conv1", _conv(_IMAGE, 3, 32, 3, 2))
    size, channels = _IMAGE // 2, 32
    blocks = [
        (expansion, cout, 1 if block else stride)
        for expansion, cout, count, stride in _MOBILENET_STAGES
        for block in range(count)
    ]
    for number, (expansion, cout, stride) in enumerate(blocks, 1):
        name, wide = f"block{number}", expansion * channels
        if expansion > 1:
            network.add(f"{name}.expand", _conv(size, channels, wide))
        network.add(f"{name}.depthwise", _conv(size, wide, wide, 3, stride, groups=wide))
        size, channels = size // stride, cout
        network.add(f"{name}.project", _conv(size, wide, cout, relu=False))
    network.add("conv2", _conv(size, channels, 1280))
    network.add("fc", _dense(1, _CLASSES, 1280))
    return network


def _bert_base() -> LayerList:
    """The encoder, on 128 tokens."""
    network = LayerList(name="bert-base")
    network.note("128 tokens; softmax, GELU, layer norm and the adds are not in this list")
    tokens, hidden, heads, inner = 128, 768, 12, 3072
    for number in range(12):
        name, head = f"encoder{number}", hidden // heads
        for part in "query", "key", "value":
            network.add(f"{name}.{part}", _dense(tokens, hidden, hidden))
        scores = dense(m=tokens, n=tokens, k=head, batch=heads)
        network.add(f"{name}.scores", scores)
        network.add(f"{name}.context", dense(m=tokens, n=head, k=tokens, batch=heads))
        network.add(f"{name}.output", _dense(tokens, hidden, hidden))
        network.add(f"{name}.up", _dense(tokens, inner, hidden))
        network.add(f"{name}.down", _dense(tokens, hidden, inner))
    return network


BUILT_IN: dict[str, Callable[[], LayerList]] = {
    "resnet50": _resnet50,
    "mobilenetv2": _mobilenetv2,
    "bert-base": _bert_base,
}
