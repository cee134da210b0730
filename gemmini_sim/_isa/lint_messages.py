"""The warning for each `Suspicion`: what the hardware does, and the likely fix."""

from typing import Protocol

from gemmini_sim._hazards import Hazard
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import Space
from gemmini_sim._isa.disassembler import disassemble, float_text
from gemmini_sim._isa.encoding import Selector, get
from gemmini_sim._isa.lint import Lint, Occurrence, Suspicion
from gemmini_sim._isa.rules import History
from gemmini_sim._site import Site


class Names(Protocol):
    def site(self, site: int, /) -> Site | None:
        """The site with an id."""


_MESSAGES = {
    Suspicion.UNCONFIGURED_LOAD: (
        "load slot {first} is used before it is configured, so its stride and scale are undefined",
        "issue config_ld for slot {first} first; mvin uses slot 0, mvin2 1 and mvin3 2",
    ),
    Suspicion.UNCONFIGURED_STORE: (
        "mvout is used before it is configured, so its stride and scale are undefined",
        "issue config_st first",
    ),
    Suspicion.UNCONFIGURED_EXECUTE: (
        "the array is used before it is configured, so its dataflow and strides are undefined",
        "issue config_ex first, without strides_only",
    ),
    Suspicion.ZERO_STORE_SCALE: (
        "the store scale is 0, so mvout stores only zeros",
        "give config_st a scale, as a float32 in the top half of rs2; config_ex's is not used",
    ),
    Suspicion.ZERO_LOAD_SCALE: (
        "the scale of load slot {first} is 0, so mvin loads only zeros",
        "give config_ld a scale from bit 32 of rs1: a float32, or an fp16 with fp16 elements",
    ),
    Suspicion.IGNORED_LOAD_SCALE: (
        "the scale of load slot {first}, {scale}, is ignored: the data is loaded as it is",
        "scale the data beforehand; only int8 is scaled, and only with has_load_scale",
    ),
    Suspicion.IGNORED_STORE_SCALE: (
        "the store scale, {scale}, is ignored: has_store_scale is false",
        "store at full width and scale on the host, or use a configuration with has_store_scale",
    ),
    Suspicion.IGNORED_NORM_COMMAND: (
        "a normalisation command is ignored, and the rows are stored: has_normalizations is false",
        "clear bits 28:26 of the address, or use a configuration with has_normalizations",
    ),
    Suspicion.UNWRITTEN_ROWS: (
        "{memory} row {second} is read before anything writes it; in hardware it holds stale data",
        "check the address and the rows; the first write to an accumulator row must not add",
    ),
    Suspicion.ROW_WRAP: (
        "{memory} row {second} is past the last, {last_row}, so it wraps round to the start",
        "check the address and the strides: was this built for a larger {memory}?",
    ),
    Suspicion.FIELD_OVERFLOW: (
        "the {field}, {first}, is too wide for the hardware, which takes it modulo {second}",
        "keep it below {second}: was this built for another configuration?",
    ),
    Suspicion.OVERLAPPING_STORE: (
        "mvout stores rows of {first} bytes with a stride of {second}, so they overlap",
        "give config_st the distance between rows in bytes, not in elements",
    ),
    Suspicion.GARBAGE_STORE: (
        "an mvout from GARBAGE stores zeros for its first row only, then raw accumulator rows",
        "store one row at a time, or zero-fill local rows and store those",
    ),
    Suspicion.GARBAGE_A: (
        "A is GARBAGE, whose data is undefined",
        "give A rows of the scratchpad; only D, and B in OS, read GARBAGE as zeros",
    ),
    Suspicion.GARBAGE_WEIGHTS: (
        "compute_preloaded takes a GARBAGE B, so timing decides whether the weights become zeros",
        "use compute_accumulated to keep the weights, or preload rows of zeros",
    ),
    Suspicion.UNPAIRED_PRELOAD: (
        "the preload before this command has no compute, so its C gets no product",
        "follow each preload with its compute",
    ),
    Suspicion.UNPAIRED_COMPUTE: (
        "a compute has no preload of its own, so its result is discarded",
        "put a preload that names C before each compute; its source may be GARBAGE",
    ),
    Suspicion.SHORT_BLOCK_STRIDE: (
        "an mvin of {second} rows has a block stride of {first}; one block does not use it, "
        "but a simulation of the RTL asserts",
        "give config_ld a block stride of DIM",
    ),
    Suspicion.ZERO_C_STRIDE: (
        "the C stride is 0, so all {first} rows of the result go to one row",
        "give config_ex a C stride, normally 1, in bits 63:48 of rs2",
    ),
    Suspicion.OS_C_STRIDE: (
        "in OS a C stride of {first} puts row i at C + {second} - ({second} - i) * {first}",
        "use a C stride of 1, or WS, which puts it at C + i * {first}",
    ),
    Suspicion.OS_SUM_CONTINUED: (
        "an OS sum goes on after it was written out; it restarts from zero if the array drains",
        "give a real C only to the last pair of a chain, and start the next with compute_preloaded",
    ),
    Suspicion.SHORT_A: (
        "A is shorter than C, so timing decides whether {first} or {second} rows of C are written",
        "give C no more rows than A",
    ),
    Suspicion.IGNORED_LOOP_BITS: (
        "a loop sets skip or scratchpad-only bits, which v0.7.2 ignores: it runs every stage",
        "if the hardware is later, use the preset chipyard or set hardware_version to master",
    ),
    Suspicion.DROPPED_STORE: (
        "a store to the scratchpad writes nothing: it needs a scratchpad outside Gemmini "
        "(use_tl_ext_mem), which no stock build has",
        "store the result to DRAM, fence, and load it again",
    ),
    Suspicion.BROKEN_SOFTMAX: (
        "master's normaliser has iGELU's polynomial in place of the exponential, "
        "so this is no softmax",
        "compute softmax on the host, or use v0.7.2",
    ),
}
KINDS = [each.name.lower().replace("_", "-") for each in Suspicion]
_NARROW_FIELDS = {
    Selector.EXECUTE.value: "shift",
    Selector.LOAD.value: "block stride",
    Selector.NORM.value: "statistics id",
}


def _describe(suspicion: Suspicion, occurrence: Occurrence, lint: Lint, names: Names) -> Hazard:
    is_scratchpad = occurrence.first == Space.SCRATCHPAD
    figures = {
        "first": occurrence.first,
        "second": occurrence.second,
        "memory": "scratchpad" if is_scratchpad else "accumulator",
        "last_row": (lint.scratchpad_rows if is_scratchpad else lint.accumulator_rows) - 1,
        "field": _NARROW_FIELDS.get(get(occurrence.rs1, e.SELECTOR)),
    }
    if "{scale}" in _MESSAGES[suspicion][0]:
        figures["scale"] = float_text(occurrence.second % 2**32)
    headline, fix = (text.format_map(figures) for text in _MESSAGES[suspicion])
    command = disassemble(occurrence.funct, occurrence.rs1, occurrence.rs2)
    place = f"command {occurrence.index} ({command})"
    if (site := names.site(occurrence.site)) is not None:
        place += f", {site.where}"
    return Hazard(
        kind=KINDS[suspicion],
        severity="warning",
        message=f"{headline}\n  at     {place}\n  fix    {fix}",
        count=occurrence.count,
        _command=occurrence.index,
    )


def warnings_of(history: History, names: Names) -> list[Hazard]:
    """One warning for each suspicion that has arisen, in the order of their first commands."""
    lint = history.lint
    table = lint.occurrences
    seen = sorted((each.index, at) for at, each in enumerate(table) if each.count)
    return [_describe(Suspicion(at), table[at], lint, names) for _, at in seen]
