"""Format a network's layers as a text table or as CSV, from the fields that `--json` prints."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from gemmini_sim._report import columns_of, scaled_text, size_text

Fields = Mapping[str, Any]

_COLUMNS: dict[str, tuple[str, Any]] = {
    "name": ("layer", None),
    "kind": ("kind", None),
    "macs": ("MACs", "{:,}".format),
    "cycles": ("cycles", "{:,}".format),
    "utilization": ("util.", "{:.1%}".format),
    "loaded_bytes": ("loaded", size_text),
    "stored_bytes": ("stored", size_text),
    "energy_joules": ("energy", lambda joules: scaled_text(joules, "J")),
    "bound": ("bound by", None),
    "runs_on": ("runs on", None),
}
"""Each column's heading, and its formatter if it holds numbers."""
_FORMULA_STARTS = "=", "+", "-", "@"
_WIDEST_NAME = 60
"""The widest that a column grows. A longer name misaligns only its own row."""


def csv_bytes(layers: Sequence[Fields]) -> bytes:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def cell(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
        return f"'{value}" if is_formula or str(value).startswith(("\t", "\r")) else value

    stream, layers = io.StringIO(), [*map(columns_of, layers)]
    writer = csv.writer(stream)
    writer.writerow(layers[0] if layers else ("name", "kind", "macs"))
    writer.writerows(map(cell, layer.values()) for layer in layers)
    return stream.getvalue().encode(errors="backslashreplace")


def layers_text(fields: Fields) -> str:
    """The table and its summary. A listing lacks the fields that only a run gives."""
    macs = fields["macs"]
    total = f"{len(fields['layers']):,} layers, {macs:,} MACs"
    if macs and "accelerator_macs" in fields:
        total += f", {fields['accelerator_macs'] / macs:.1%} of them on the accelerator"
    lines = [_labelled("network", f"{fields['name']}: {total}")]
    if (verified := fields.get("verified")) is not None:
        judge = "onnxruntime" if fields["checked"] else "numpy"
        lines.append(_labelled("result", f"verified against {judge}" if verified else "WRONG"))
    notes = (_labelled("note", each) for each in fields["notes"])
    return "\n".join([*_table(fields["layers"]), "", *lines, *notes])


def _labelled(label: str, text: str) -> str:
    return f"{label:<14}{_printable(text)}"


def _printable(text: str) -> str:
    """Escape control characters, so that a name cannot break a line or control the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _table(layers: Sequence[Fields]) -> list[str]:
    columns = []
    for key, (heading, write) in _COLUMNS.items():
        if layers and key in layers[0]:
            cells = [heading, *((write or _printable)(layer[key]) for layer in layers)]
            width = min(max(map(cell_len, cells)), _WIDEST_NAME)
            padded = (c.rjust(width) if write else c + " " * (width - cell_len(c)) for c in cells)
            columns.append(list(padded))
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
