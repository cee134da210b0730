"""SCALE-Sim's topology files: a layer a row, as a convolution or as a GEMM."""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from gemmini_kernels._frontends.layer_lists.cells import Row, read_rows, shown
from gemmini_kernels._frontends.layer_lists.layers import conv, dense
from gemmini_kernels._graph.ir import Graph, Slide
from gemmini_kernels._graph.network import LayerList
from gemmini_kernels._graph.program import MOST_LAYERS
from gemmini_sim import GemminiError

_GEMM = "M", "N", "K"
_CONV = (
    "the input's height",
    "the input's width",
    "the filter's height",
    "the filter's width",
    "the number of channels",
    "the number of filters",
    "the stride",
)
_CONV_WORDS = re.compile("ifmap|height|width|filter|channel|stride", re.IGNORECASE)
_ANCHORS = {"channel": 4, "stride": 6}
_MARKED_DEPTHWISE = re.compile(r"(?<![A-Z])DP(?![A-Z])")
_SOUNDS_DEPTHWISE = re.compile(r"(?i)(?<![a-z])d[pw](?![a-z])|depth.?wise|dwconv")
_REMARK = "remark"
_FURTHER = {
    _REMARK: r"note|comment|remark|descr|^e[hw2]$|ofmap|^out(put)?.?[hw]|^macs?$|flops|param",
    "batch": "batch",
    "sparsity": "spars",
    "count": r"^(count|repeats?|repetitions)$",
    "stride": "stride",
    "padding": r"^pad(s|ding)?$",
    "groups": r"^groups?$",
    "dilation": r"^dilations?$",
}
"""The pattern of each heading allowed after the sizes. A remark has no effect on the layer."""
_ONLY_OF_CONVS = "stride", "padding", "groups", "dilation"


@dataclass(frozen=True)
class _Columns:
    sizes: tuple[str, ...]
    name: int = 0
    """The column of the layer's name. The sizes follow that column."""
    further: dict[int, str] = field(default_factory=dict)
    """The headings of the columns after the sizes, by column."""

    @property
    def positions(self) -> range:
        return range(self.name + 1, self.name + 1 + len(self.sizes))


def read_topology(path: Path) -> LayerList:
    """Every row becomes a layer, is the header, is named in a warning, or is refused."""
    network, rows = LayerList(name=path.stem), read_rows(path)
    margin = min((next(n for n, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    first_header = next((row.line for row in rows if _is_header(row) and not row.is_comment), 0)
    columns: _Columns | None = None
    added: list[Row] = []
    for row in rows:
        if _is_header(row) and not (row.is_comment and (first_header or columns)):
            columns = _from_header(row)
        elif row.is_comment:
            if _leading_numbers(row, margin) >= len(_GEMM):
                network.warnings.append(f"line {row.line} is a comment, not a layer")
        elif _is_title(row, columns, margin, is_above_header=row.line < first_header):
            text = shown(", ".join(filter(None, row.cells)))
            network.warnings.append(f"line {row.line} is a title, not a layer: {text}")
        elif columns and _is_total(row, added, columns):
            network.warnings.append(f"line {row.line} is a total, not a layer")
        else:
            columns = columns or _from_numbers(row, margin)
            _add(network, row, columns)
            added.append(row)
    if not network.rows:
        raise GemminiError(
            f"{path} has no layer. A row is a name and then M, N, K, or a convolution's seven "
            "sizes, between commas, semicolons or tabs"
        )
    return network


def _gemm_letters(row: Row) -> dict[int, str]:
    found = (re.match(r"([MNK])(?![A-Z])", cell.upper()) for cell in row.cells)
    return {n: match[1] for n, match in enumerate(found) if match}


def _is_conv_header(row: Row) -> bool:
    words = sum(bool(_CONV_WORDS.search(cell)) for cell in row.cells[1:])
    return words >= len(_CONV) - 2 or (words > 0 and sum(map(bool, row.cells)) > len(_CONV))


def _is_header(row: Row) -> bool:
    if any(map(row.is_number, range(1, len(row.cells)))):
        return False
    return _is_conv_header(row) or set(_gemm_letters(row).values()) == set(_GEMM)


def _first_conv_column(row: Row) -> int:
    """Headers name heights and widths carelessly, so go by the channels and the stride."""
    firsts = {}
    for word, offset in _ANCHORS.items():
        if named := [n for n, cell in enumerate(row.cells) if word in cell.lower()]:
            firsts[named[0]] = named[0] - offset
    for column, first in firsts.items():
        if first < 0 or first != max(firsts.values()):
            problem = f"{shown(row[column])} is out of place; the order is {', '.join(_CONV)}"
            raise row.error(column, problem)
    return max(firsts.values(), default=1)


def _from_header(row: Row) -> _Columns:
    sizes: tuple[str, ...]
    if _is_conv_header(row):
        sizes, first = _CONV, _first_conv_column(row)
    else:
        letters = _gemm_letters(row)
        first = min(letters)
        sizes = tuple(letters.get(n, "") for n in range(first, first + 3))
        if set(sizes) != set(_GEMM):
            raise row.error(first, "M, N and K must be side by side")
    if first == 0:
        raise row.error(0, "the layer's name must come before the sizes")
    rest = range(first + len(sizes), len(row.cells))
    further = {n: row[n] for n in rest if row[n]}
    if sizes == _CONV and re.search(r"(?i)stride.?(w|x|col)", row[rest.start - 1]):
        raise row.error(rest.start - 1, "the stride down must come before the stride across")
    return _Columns(sizes, first - 1, further)


def _leading_numbers(row: Row, name: int) -> int:
    return len(list(takewhile(row.is_number, range(name + 1, len(row.cells)))))


def _from_numbers(row: Row, name: int) -> _Columns:
    """With no header, the number of sizes in the first layer tells a GEMM from a convolution."""
    count = _leading_numbers(row, name)
    if count == len(_GEMM) and not any(map(row.is_number, range(name + 4, name + 8))):
        return _Columns(_GEMM, name)
    if count >= len(_CONV):
        return _Columns(_CONV, name)
    if cell := row[name + 1 + count]:
        raise row.error(name + 1 + count, f"a size is not a number: {shown(cell)}")
    raise row.error(
        name + 1 + count,
        f"with no header, {count} sizes are neither a GEMM's 3 nor a convolution's 7",
    )


def _is_title(row: Row, columns: _Columns | None, margin: int, is_above_header: bool) -> bool:
    if is_above_header:
        return sum(map(row.is_number, range(margin + 1, len(row.cells)))) < len(_GEMM)
    name = columns.name if columns else margin
    words = re.split(r"[\s,;|]+", row[name])
    if not row[name + 1] and len(words) > len(_GEMM) and all(map(str.isdigit, words[-3:])):
        raise row.error(name, "the sizes are in the name's cell; use one separator throughout")
    positions = columns.positions if columns else range(name + 1, len(row.cells))
    # A template's row has a letter for every size.
    is_template = columns is not None and all(row[n] for n in positions)
    return not (is_template or any(map(row.is_number, positions)))


def _is_total(row: Row, above: list[Row], columns: _Columns) -> bool:
    """Whether the row sums those above. Its name is not enough: a layer may be called "sum"."""
    if len(above) < 2 or not re.fullmatch(r"(?i)(grand )?(total|sum)s?:?", row[columns.name]):
        return False
    column, name = columns.positions[0], columns.sizes[0]
    return row.size(column, name) == sum(each.size(column, name) for each in above)


def _meaning(heading: str, columns: _Columns) -> str | None:
    found = next((key for key, word in _FURTHER.items() if re.search(word, heading.lower())), None)
    return None if found in _ONLY_OF_CONVS and columns.sizes != _CONV else found


def _further(network: LayerList, row: Row, columns: _Columns) -> dict[str, int]:
    """The options in the columns after the sizes. A cell that cannot be honoured is refused."""
    given: dict[str, int] = {}
    after = columns.positions.stop
    for column in (n for n in range(after, len(row.cells)) if row[n]):
        if heading := columns.further.get(column):
            meaning = _meaning(heading, columns)
        elif not row.is_number(column):
            continue
        elif columns.sizes != _CONV and _leading_numbers(row, columns.name) >= len(_CONV):
            raise row.error(column, "a convolution's sizes are among GEMMs; give them a header")
        elif columns.sizes == _CONV and column == after:
            meaning = "stride"
            network.warnings.append(
                f"line {row.line}: column {column + 1} has no header; "
                "as in SCALE-Sim, it is the stride across"
            )
        else:
            raise row.error(column, f"{row[column]} has no header; name its column, or remove it")
        if meaning is None or meaning in given:
            raise row.error(
                column,
                f"the column {shown(heading or '')} is not supported; after the sizes there may be "
                "one each of Batch, Count, Sparsity and Notes, and for a convolution Stride width, "
                "Padding, Groups and Dilation",
            )
        if meaning == "sparsity":
            _note_sparsity(network, row, column)
        elif meaning != _REMARK:
            name = "the batch size" if meaning == "batch" else f"the {meaning}"
            given[meaning] = row.size(column, name, least=int(meaning != "padding"))
    return given


def _note_sparsity(network: LayerList, row: Row, column: int) -> None:
    if row[column] == "1:1":
        return
    if not network.notes:
        network.warnings.append(f"line {row.line}: Gemmini has no sparsity, so layers run dense")
    network.note("sparse layers are simulated dense")


def _add(network: LayerList, row: Row, columns: _Columns) -> None:
    sizes = [row.size(*each) for each in zip(columns.positions, columns.sizes, strict=True)]
    given = _further(network, row, columns)
    name, count = row[columns.name] or f"layer{len(network.rows) + 1}", given.get("count", 1)
    if count > MOST_LAYERS:
        raise row.error(columns.name, f"its count is over the limit of {MOST_LAYERS:,} layers")
    if columns.sizes != _CONV:
        m, n, k = (sizes[columns.sizes.index(letter)] for letter in _GEMM)
        problem = dense(m=given.get("batch", 1) * m, n=n, k=k)
    else:
        if "groups" not in given and _is_depthwise(network, row, name):
            given["groups"], sizes[5] = sizes[4], sizes[4] * sizes[5]
        problem = _convolution(row, columns, sizes, given)
    for number in range(1, count + 1):
        network.add(name if count == 1 else f"{name} ({number})", problem)


def _is_depthwise(network: LayerList, row: Row, name: str) -> bool:
    """As in SCALE-Sim, whether the name contains "DP". Warns if the name suggests otherwise."""
    is_depthwise = "DP" in name
    if not _MARKED_DEPTHWISE.search(name) and (is_depthwise or _SOUNDS_DEPTHWISE.search(name)):
        kind = "depthwise, since its name has" if is_depthwise else "dense, since its name lacks"
        network.warnings.append(
            f"line {row.line}: as in SCALE-Sim, {shown(name)} is {kind} DP; "
            "a column called Groups overrides that"
        )
    return is_depthwise


def _convolution(row: Row, columns: _Columns, sizes: list[int], given: dict[str, int]) -> Graph:
    """With no padding given, the result's size rounds up: the bottom and right may be padded."""
    h, w, r, q, channels, filters, stride = sizes
    batch, groups, dilation = (given.get(key, 1) for key in ("batch", "groups", "dilation"))
    if channels % groups or filters % groups:
        raise row.error(columns.positions[4], f"{groups} groups must divide channels and filters")
    pads = [given.get("padding", 0)] * 4
    strides = stride, given.get("stride", stride)
    for axis in 0, 1:
        span = sizes[axis] - (sizes[axis + 2] - 1) * dilation - 1
        if "padding" not in given:
            pads[axis + 2] = -span % strides[axis]
        if span + pads[axis] + pads[axis + 2] < 0:
            problem = f"a filter of {sizes[axis + 2]} does not fit in an input of {sizes[axis]}"
            raise row.error(columns.positions[axis + 2], problem)
    if groups == dilation == 1 and not any(pads):
        if (r, q) == (h, w):
            return dense(m=batch, n=filters, k=h * w * channels)
        if r == 1 and strides == (1, 1) and q in (1, w):
            return dense(m=batch * h * w // q, n=filters, k=q * channels)
    slide = Slide((h, w), (r, q), strides, (dilation,) * 2, tuple(pads[:2]), tuple(pads[2:]))
    return conv(batch, channels, filters, slide, groups)
