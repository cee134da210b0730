"""`gemmini-sim conv`."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli import _workloads as workloads
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._status import Status

if TYPE_CHECKING:
    from gemmini_cli._operator import Job
    from gemmini_kernels._operators import Conv
    from gemmini_sim import Config

_POSITIVE = click.IntRange(min=1)
_CHECKING_BYTES = 8
"""Bytes for each element of the reference, which sums in float64."""

Numbers = tuple[int, ...]


def _numbers(name: str, form: str, least: int, text: str, **settings: Any) -> Any:
    """An option that takes integers as `form` shows them: "H[xW]", or three with commas."""
    separator, counts = (",", (3,)) if "," in form else ("x", (1, 2))

    def parse(context: object, parameter: object, value: str | None) -> Numbers | None:
        if value is None:
            return None
        try:
            numbers = tuple(map(int, value.lower().split(separator)))
        except ValueError:
            numbers = ()
        if len(numbers) not in counts or min(numbers) < least:
            raise click.BadParameter(f"{value!r} is not {form}, in integers of at least {least}")
        return numbers * (2 if len(numbers) == 1 else 1)

    return click.option(name, metavar=form, callback=parse, help=text, **settings)


conv_options = options.together(
    _numbers("--size", "H[xW]", 1, "The image's height and width.", required=True),
    click.option("--cin", type=_POSITIVE, required=True, metavar="C", help="Input channels."),
    click.option("--cout", type=_POSITIVE, metavar="K", help="Output channels; C if --depthwise."),
    _numbers("--kernel", "R[xS]", 1, "The filter's height and width.", required=True),
    _numbers("--stride", "H[xW]", 1, "The step between windows.", default="1", show_default=True),
    _numbers("--pad", "H[xW]", 0, "Zero padding on each side.", default="0", show_default=True),
    _numbers("--dilation", "H[xW]", 1, "The step between taps.", default="1", show_default=True),
    click.option("--batch", type=_POSITIVE, default=1, metavar="N", help="The number of images."),
    click.option("--groups", type=_POSITIVE, metavar="G", help="Convolve in G channel groups."),
    click.option("--depthwise", is_flag=True, help="Use one group for each input channel."),
    _numbers("--pool", "SIZE,STRIDE,PAD", 0, "Max-pool the result, with this square window."),
    click.option("--bias", is_flag=True, help="Add a random int32 to each output channel."),
    workloads.relu,
    workloads.full,
    workloads.budget,
)


@click.command(cls=SimulatorCommand)
@conv_options
@workloads.run_options
def conv(**given: Any) -> Status:
    """Simulate a random int8 NHWC convolution, and check it with numpy."""
    from gemmini_cli._operator import run_job

    return run_job(conv_job, **given)


def conv_job(
    config: Config,
    *,
    size: Numbers,
    cin: int,
    cout: int | None,
    kernel: Numbers,
    stride: Numbers = (1, 1),
    pad: Numbers = (0, 0),
    dilation: Numbers = (1, 1),
    batch: int = 1,
    groups: int | None = None,
    depthwise: bool = False,
    pool: Numbers | None = None,
    bias: bool = False,
    relu: bool = False,
    full: bool = False,
    budget: int | None = None,
) -> Job:
    from gemmini_cli._operator import Job
    from gemmini_kernels import _operators as operators

    operators.check_int8(config, "conv")
    if depthwise and groups not in (None, cin):
        raise click.UsageError(f"--depthwise means {cin} groups, and --groups says {groups}")
    if not (cout or depthwise):
        raise click.UsageError("give --cout, or --depthwise")
    groups = cin if depthwise else groups or 1
    image, weights = (batch, *size, cin), (*kernel, max(cin // groups, 1), cout or cin)
    workloads.check_memory("this convolution", prod(image) + prod(weights))
    depth, window = prod(weights[:3]), operators.Window.of(kernel, stride, pad, dilation)
    store: dict[str, Any] = {"relu": relu}
    store |= {"dtype": "int32"} if full else {"scale": operators.filling_scale(depth)}
    shape = operators.describe_conv(
        image, weights, window, config, groups=groups, bias=bias, pool=pool, **store
    )
    padded = batch * cin * prod(side + 2 * more for side, more in zip(size, pad, strict=True))
    border = 2 * pool[2] if pool else 0
    sums = batch * prod(side + border for side in shape.convolved) * shape.cout
    workloads.check_memory("this convolution", (padded + sums) * _CHECKING_BYTES)

    operands = operators.random_operands([image, weights], "int8", depth, bias * shape.cout)
    store |= {"bias": operands[2] if bias else None, "pool": shape.pool}
    return Job(
        title=_title(shape),
        problem=operators.as_problem(shape, config),
        config=config,
        budget=budget,
        operands=operands,
        reference=lambda: operators.reference_conv2d(operands[0], operands[1], window, **store),
    )


def _title(conv: Conv) -> str:
    image, kernel, result = (
        "x".join(map(str, shape))
        for shape in ((conv.batch, *conv.size, conv.cin), conv.window.size, conv.result_shape)
    )
    extras = {
        f" in {conv.groups} groups": conv.groups > 1,
        " + bias": conv.bias,
        ", ReLU": conv.relu,
        ", max pool": conv.pool,
    }
    said = "".join(text for text, applies in extras.items() if applies)
    return f"conv {image} by {kernel}{said}, {result} {conv.dtype} out"
