"""Where fences go in modules that are written by hand. The simulator judges each answer."""

import textwrap

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_sim import Machine

FENCE = 'call("gemmini_fence")'
HEAD = """module(version=1)
@host
def clear(X: int8[64, 64]):
  X[0, 0] = int8(0)
@gemmini
def main(A: int8[64, 64], B: int8[64, 64], C: int8[64, 64]):
"""
TILE = "with scratchpad(int8[16, 16], layout=Layout(0, 1, 16, 16, [16, 16], 16), row={}) as {}:"
ALL = "0 :+ 16, 0 :+ 16"


def copy(target, source, row=0):
    return f"{TILE.format(row, 't')}\n  mvin(t[{ALL}], {source})\n  mvout({target}, t[{ALL}])"


def loop(steps, *body):
    return f"for i in range({steps}):\n" + textwrap.indent("\n".join(body), "  ")


def findings(text):
    machine = Machine(hazards="warn")
    buffers = [machine.alloc((64, 64), np.int8) for _ in "ABC"]
    gc.build(gc.parse_module(text), fences="none")(machine, *buffers)
    for buffer, result in [(buffer, buffer.numpy()) for buffer in buffers]:
        buffer[...] = result
    return [hazard.kind for hazard in machine.report().hazards]


def fenced(*body):
    """For each fence, its depth and what its removal causes."""
    text = str(gc.lower(gc.parse_module(HEAD + textwrap.indent("\n".join(body), "  "))))
    assert findings(text) == []
    lines = text.splitlines()
    return [
        (line.index(FENCE) // 2 - 1, findings("\n".join(lines[:n] + lines[n + 1 :]))[0])
        for n, line in enumerate(lines)
        if FENCE in line
    ]


AT_RETURN = [(0, "host-read")]
BETWEEN = [(0, "load-after-store"), *AT_RETURN]


@pytest.mark.parametrize(
    ("written", "read", "expected"),
    [
        (ALL, ALL, BETWEEN),
        (ALL, "15 :+ 16, 15 :+ 16", BETWEEN),
        (ALL, "16 :+ 16, 0 :+ 16", AT_RETURN),
        (ALL, "0 :+ 16, 16 :+ 16", AT_RETURN),
        ("0 :+ 16 : 2, 0 :+ 16", "1 :+ 16 : 2, 0 :+ 16", AT_RETURN),
        ("0 :+ 16 : 2, 0 :+ 16", "1 :+ 16 : 3, 0 :+ 16", BETWEEN),
    ],
)
def test_a_load_waits_only_for_a_store_of_its_own_bytes(written, read, expected):
    assert (
        fenced(copy(f"B[{written}]", f"A[{ALL}]"), copy(f"C[{ALL}]", f"B[{read}]", 16)) == expected
    )


def test_two_stores_need_no_fence():
    assert fenced(copy(f"C[{ALL}]", f"A[{ALL}]"), copy(f"C[{ALL}]", f"B[{ALL}]", 16)) == AT_RETURN


def test_a_load_after_the_hosts_store_needs_none():
    assert fenced("call_kernel(clear, A)", copy(f"C[{ALL}]", f"A[{ALL}]")) == AT_RETURN


def test_the_host_waits_before_it_overwrites_what_is_being_loaded():
    assert fenced(copy(f"C[{ALL}]", f"A[{ALL}]"), "call_kernel(clear, A)") == [(0, "host-write")]


def test_local_rows_order_a_store_after_a_load():
    assert fenced(copy(f"C[{ALL}]", f"A[{ALL}]"), copy(f"A[{ALL}]", f"B[{ALL}]", 16)) == AT_RETURN


def test_a_load_that_nothing_has_waited_for_is_not_ordered():
    inner = textwrap.indent(copy(f"A[{ALL}]", f"B[{ALL}]"), "  ")
    body = (
        TILE.format(16, "u"),
        f"  mvin(u[{ALL}], A[{ALL}])",
        inner,
        f"  mvout(C[{ALL}], u[{ALL}])",
    )
    assert fenced(*body) == [(1, "store-after-load"), *AT_RETURN]


def test_an_update_in_place_needs_none_in_its_loop():
    tile = "A[16*i :+ 16, 0 :+ 16]"
    assert fenced(loop(4, copy(tile, tile))) == AT_RETURN


@pytest.mark.parametrize(
    ("steps", "distance", "is_carried"), [(3, 16, True), (2, 32, False), (2, 31, True)]
)
def test_a_fence_for_a_dependence_that_a_loop_carries_covers_the_return(
    steps, distance, is_carried
):
    body = copy(f"A[16*i + {distance} :+ 16, 0 :+ 16]", "A[16*i :+ 16, 0 :+ 16]")
    assert fenced(loop(steps, body)) == ([(1, "load-after-store")] if is_carried else AT_RETURN)


def test_a_loop_too_long_to_follow_is_still_safe():
    body = copy("A[16*((i + 1) % 2) :+ 16, 0 :+ 16]", "A[16*(i % 2) :+ 16, 0 :+ 16]")
    assert fenced(loop(1500, body)) == [(1, "load-after-store")]


def test_a_fence_that_may_not_run_does_not_count():
    first, second = copy(f"B[{ALL}]", f"A[{ALL}]"), copy(f"C[{ALL}]", f"B[{ALL}]", 16)
    body = "r: register[2]", first, 'if r:\n  call("never")', second
    gc.register_extern("never", print, fences=True)
    assert fenced(*body) == BETWEEN


@pytest.mark.parametrize(("offset", "waits"), [(0, True), (255, True), (256, False)])
def test_workspace_that_shares_memory_is_one_buffer(offset, waits):
    body = (
        "S: int8[16, 16] = workspace(offset=0)",
        f"T: int8[64, 64] = workspace(offset={offset})",
        copy(f"C[{ALL}]", f"S[{ALL}]"),
        "call_kernel(clear, T)",
    )
    assert fenced(*body) == ([(0, "host-write")] if waits else AT_RETURN)
