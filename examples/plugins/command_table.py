"""A plugin that writes a small kernel as a table of ready-made commands and a loop to issue them.

    gemmini-sim compile matmul 64 64 64 -o k.c --load-pass-plugin examples/plugins/command_table.py

The table is easy to read, to patch by hand, or to feed to an RTL testbench with no core. The plugin
declines a function that makes calls, has data of its own, or issues too many commands.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler.plugin import Call, CallPacked, Target, find
from gemmini_sim import Machine

API_VERSION = 1
MOST_COMMANDS = 2000
MOST_ELEMENTS = 1 << 20
FENCE = 128
SHIFT = 64

TEMPLATE = """\
#include <stdint.h>

/* Each operand is an offset from an argument, counted from 1, or from 0 for none. */
static const struct {{ uint8_t funct, base1, base2; uint64_t rs1, rs2; }} table[] = {{
{rows}
}};

#define CASE(funct) case funct: __asm__ volatile(".insn r 0x7b, 3, " #funct ", x0, %0, %1" \\
                                                 : : "r"(rs1), "r"(rs2) : "memory"); break;

int gemmini_{name}({formals}) {{
  const void *bases[] = {{0, {actuals}}};
  for (int n = 0; n < {count}; n++) {{
    uint64_t rs1 = table[n].rs1 + (uint64_t)bases[table[n].base1];
    uint64_t rs2 = table[n].rs2 + (uint64_t)bases[table[n].base2];
    switch (table[n].funct) {{
      {cases}
      default: __asm__ volatile("fence" : : : "memory");
    }}
  }}
  return 0;
}}
"""


def back_end(module, config, emit, output):
    if emit != "c" or len(module.functions) > 1 or not is_self_contained(module.entry):
        return False
    kernel, entry = gc.build(module, config=config, fences="none"), module.entry
    commands, addresses = record(kernel, entry, shift=0)
    if len(commands) > MOST_COMMANDS:
        return False
    # When argument n moves by n shifts, the operands that point into it move with it.
    bases = (record(kernel, entry, SHIFT)[0] - commands)[:, 1:] // SHIFT
    offsets = commands[:, 1:] - np.array([0, *addresses], np.uint64)[bases]
    rows = [
        f"  {{{funct}, {base[0]}, {base[1]}, {offset[0]:#x}, {offset[1]:#x}}},"
        for funct, base, offset in zip(commands[:, 0], bases, offsets, strict=True)
    ]
    names = [f"argument{n + 1}" for n in range(len(addresses))]
    text = TEMPLATE.format(
        name=entry.name,
        rows="\n".join(rows),
        count=len(rows),
        formals=", ".join(f"void *{name}" for name in names),
        actuals=", ".join(names),
        cases=" ".join(f"CASE({funct})" for funct in np.unique(commands[:, 0]) if funct != FENCE),
    )
    output.write_text(text)
    return True


def is_self_contained(function):
    calls = [*find(function.body, Call), *find(function.body, CallPacked)]
    return (
        function.target == Target.GEMMINI
        and not (function.workspace or function.constants)
        and all(call.name == "gemmini_fence" for call in calls)
        and sum(np.prod(each.shape) for each in function.parameters) <= MOST_ELEMENTS
    )


def record(kernel, function, shift):
    """The commands of one run, and the arguments' addresses, with `shift` bytes before each."""
    machine, buffers = Machine(kernel.config, hazards="off", timing=False, record=True), []
    for parameter in function.parameters:
        machine.alloc(SHIFT + shift, "uint8")
        buffers.append(machine.alloc(parameter.shape, parameter.dtype))
    kernel(machine, *buffers)
    with TemporaryDirectory() as folder:
        machine.save_recording(path := Path(folder, "run.npz"))
        with np.load(path) as recording:
            return recording["commands"], [buffer.address for buffer in buffers]
