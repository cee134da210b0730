"""The convolutions and matmuls of three well-known networks, at batch 1."""

from collections.abc import Callable

from gemmini_kernels._frontends.layer_lists.layers import add_layer
from gemmini_kernels._graph.network import Network
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.windows import Window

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


def _dense(m: int, n: int, k: int, relu: bool = False) -> Matmul:
    return Matmul(m=m, n=n, k=k, bias_shape=(n,), relu=relu)


def _conv(
    size: int,
    cin: int,
    cout: int,
    kernel: int = 1,
    stride: int = 1,
    *,
    groups: int = 1,
    relu: bool = True,
    pool: Window | None = None,
) -> Conv | Matmul:
    if kernel == stride == 1:
        return _dense(size * size, cout, cin, relu)
    return Conv(
        size=(size, size),
        cin=cin,
        cout=cout,
        window=Window.of(kernel, stride, kernel // 2),
        groups=groups,
        bias=True,
        relu=relu,
        pool=pool,
    )


def _resnet50() -> Network:
    """Version 1.5, which strides in the 3x3 convolution."""
    network = Network("resnet50", is_list=True)
    network.note("the residual adds and the last pool are not in this list")
    add_layer(network, "conv1", _conv(_IMAGE, 3, 64, 7, 2, pool=Window.of(3, 2, 1)))
    size, channels = _IMAGE // 4, 64
    for stage, (width, blocks) in enumerate(_RESNET_STAGES, 1):
        for block in range(blocks):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            add_layer(network, f"{name}.conv1", _conv(size, channels, width))
            add_layer(network, f"{name}.conv2", _conv(size, width, width, 3, stride))
            add_layer(network, f"{name}.conv3", _conv(size // stride, width, 4 * width, relu=False))
            if block == 0:
                shortcut = _conv(size, channels, 4 * width, 1, stride, relu=False)
                add_layer(network, f"{name}.downsample", shortcut)
            size, channels = size // stride, 4 * width
    add_layer(network, "fc", _dense(1, _CLASSES, channels))
    return network


def _mobilenetv2() -> Network:
    network = Network("mobilenetv2", is_list=True)
    network.note("the residual adds and the last pool are not in this list")
    add_layer(network, "conv1", _conv(_IMAGE, 3, 32, 3, 2))
    size, channels = _IMAGE // 2, 32
    blocks = [
        (expansion, cout, 1 if block else stride)
        for expansion, cout, count, stride in _MOBILENET_STAGES
        for block in range(count)
    ]
    for number, (expansion, cout, stride) in enumerate(blocks, 1):
        name, wide = f"block{number}", expansion * channels
        if expansion > 1:
            add_layer(network, f"{name}.expand", _conv(size, channels, wide))
        add_layer(network, f"{name}.depthwise", _conv(size, wide, wide, 3, stride, groups=wide))
        size, channels = size // stride, cout
        add_layer(network, f"{name}.project", _conv(size, wide, cout, relu=False))
    add_layer(network, "conv2", _conv(size, channels, 1280))
    add_layer(network, "fc", _dense(1, _CLASSES, 1280))
    return network


def _bert_base() -> Network:
    """The encoder, on 128 tokens."""
    network = Network("bert-base", is_list=True)
    network.note("128 tokens; softmax, GELU, layer norm and the adds are not in this list")
    tokens, hidden, heads, inner = 128, 768, 12, 3072
    for number in range(12):
        name, head = f"encoder{number}", hidden // heads
        for part in "query", "key", "value":
            add_layer(network, f"{name}.{part}", _dense(tokens, hidden, hidden))
        scores = Matmul(m=tokens, n=tokens, k=head, batch=heads)
        add_layer(network, f"{name}.scores", scores)
        add_layer(network, f"{name}.context", Matmul(m=tokens, n=head, k=tokens, batch=heads))
        add_layer(network, f"{name}.output", _dense(tokens, hidden, hidden))
        add_layer(network, f"{name}.up", _dense(tokens, inner, hidden))
        add_layer(network, f"{name}.down", _dense(tokens, hidden, inner))
    return network


BUILT_IN: dict[str, Callable[[], Network]] = {
    "resnet50": _resnet50,
    "mobilenetv2": _mobilenetv2,
    "bert-base": _bert_base,
}
