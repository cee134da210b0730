"""A host that reads a result too early gets old data. An epilogue fence puts that right."""

import numpy as np

import gemmini_compiler as gc
from gemmini_sim import Machine

A = gc.placeholder((32, 32), "int8", "A")
B = gc.placeholder((32, 32), "int8", "B")
k = gc.reduce_axis(32, "k")
C = gc.compute(
    (32, 32), lambda y, x: gc.sum(A[y, k].astype("int32") * B[k, x].astype("int32"), k), "C"
)

s = gc.create_schedule(C)
y, x, k = s[C].axes
yo, yi = s[C].split(y, 16)
xo, xi = s[C].split(x, 16)
ko, ki = s[C].split(k, 16)
s[C].reorder(yo, xo, ko, yi, xi, ki)
s[C].accumulate(xo)
s[C].stage(A, ko)
s[C].stage(B, ko)
s[C].tensorize(yi)


def multiply_ones(title: str, fences: str) -> None:
    # In this mode a store lands only at a fence, so a race shows every time.
    machine = Machine(hazards="stale")
    ones = machine.array(np.ones((32, 32), np.int8), "ones")
    c = machine.alloc((32, 32), np.int32, "C")
    gc.build(s, [A, B, C], fences=fences)(machine, ones, ones, c)
    print(f"{title}: C[31, 31] = {c[31, 31]}")
    for hazard in machine.report().hazards:
        print(hazard)


multiply_ones("without the fence", fences="none")

try:
    gc.build(s, [A, B, C], fences="manual")
except gc.CompileError as error:
    print(f"\nthe compiler sees it too: {error}\n")

s[C].pragma(yo, "epilogue", "gemmini_fence")
multiply_ones("with the fence", fences="manual")
