"""Compare the tuned kernels with the vendor's library, both on the timing model.

    python benchmarks/vendor.py

The vendor's side is its recording with every gap set to 1, so its host costs it nothing.
"""

import argparse
import csv
import io
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import gemmini_compiler as gc
from gemmini_compiler._driver import Pipeline
from gemmini_compiler._tuning import trials as tuner
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, search
from gemmini_kernels._operators.windows import Window
from gemmini_sim import Config, Machine
from gemmini_sim._host import simulator_of
from gemmini_sim._recording import read_recording
from gemmini_sim._riscv.elf import read_image
from gemmini_sim._riscv.host import Console
from gemmini_sim._riscv.runner import Runner

RECORDINGS = Path(__file__).with_name("recordings")
GAP = 3
"""The column of a recording's commands."""


@dataclass(frozen=True)
class Layer:
    name: str
    network: str
    count: int
    ours: int
    vendor: int
    bound: int
    seconds: float
    elf: int | None


def problem_of(arguments):
    """From the arguments of `gemmini-sim matmul` or `gemmini-sim conv`."""
    parser = argparse.ArgumentParser(prog=arguments)
    parser.add_argument("operator", choices=["matmul", "conv"])
    parser.add_argument("sizes", type=int, nargs="*")
    for name in "size", "cin", "cout", "kernel", "stride", "batch":
        parser.add_argument(f"--{name}", type=int, default=1)
    parser.add_argument("--pad", type=int, default=0)
    parser.add_argument("--pool", type=lambda text: Window.of(*map(int, text.split(","))))
    for name in "bias", "relu", "depthwise":
        parser.add_argument(f"--{name}", action="store_true")
    given = parser.parse_args(arguments.split())
    store = {"relu": given.relu, "scale": 1 / 512}
    if given.operator == "matmul":
        m, n, k = given.sizes
        return Matmul(m=m, n=n, k=k, bias_shape=(n,) if given.bias else None, **store)
    return Conv(
        batch=given.batch,
        size=(given.size, given.size),
        cin=given.cin,
        cout=given.cout,
        window=Window.of(given.kernel, given.stride, given.pad),
        groups=given.cin if given.depthwise else 1,
        bias=given.bias,
        pool=given.pool,
        **store,
    )


def vendor_cycles(path):
    commands = read_recording(path).commands.copy()
    commands[:, GAP] = 1
    machine = Machine(hazards="off", values=False)
    simulator_of(machine).submit(commands)
    return machine.report().cycles


def elf_cycles(module):
    """What the program itself counts around the kernel. It checks its outputs too."""
    with TemporaryDirectory() as folder:
        gc.export(module, Path(folder, "layer"), "elf")
        image = read_image(Path(folder, "layer"))
    output = io.BytesIO()
    console = Console(io.BytesIO(), output, output)
    if Runner(image, Config(), console, hazards="raise", args=[], user_mode=False).run():
        raise SystemExit(output.getvalue().decode())
    return int(output.getvalue().split()[2])


def measure(row, budget, with_elf):
    """Searches afresh: the tuner's cache is neither read nor written."""
    config, problem, started = Config(), problem_of(row["arguments"]), time.process_time()
    tuned = search(problem, config, budget, quiet=True)
    seconds, module = time.process_time() - started, problem.define(tuned.choice, config)
    return Layer(
        row["recording"].removeprefix("vendor_"),
        row["network"],
        int(row["count"]),
        tuner.cycles_of(Pipeline(config).build(module)),
        vendor_cycles(RECORDINGS / f"{row['recording']}.npz"),
        int(row["lower_bound"]),
        seconds,
        elf_cycles(module) if with_elf else None,
    )


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def comparison(ours, vendor, bound):
    return f"{ours:,}", f"{vendor:,}", f"{bound:,}", f"{vendor / ours:.2f}"


def print_totals(layers):
    print("\n| Weighted by count | Ours | Vendor | Bound | Speed-up |\n|---|--:|--:|--:|--:|")
    for network in dict.fromkeys(layer.network for layer in layers):
        own = [layer for layer in layers if layer.network == network]
        sums = (
            sum(n.count * getattr(n, side) for n in own) for side in ("ours", "vendor", "bound")
        )
        print_row(network, *comparison(*sums))
    ratios, seconds = [n.vendor / n.ours for n in layers], [n.seconds for n in layers]
    mean, median = statistics.geometric_mean(ratios), statistics.median(seconds)
    print(f"\nThe speed-up's geometric mean is {mean:.2f}, and the least is {min(ratios):.3f}.")
    print(f"Tuning takes a median of {median:.1f} s of CPU time, and at most {max(seconds):.1f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default="", metavar="REGEX", help="the layers whose names match")
    parser.add_argument("--budget", type=int, default=DEFAULT_BUDGET, help="trials for a layer")
    parser.add_argument("--elf", action="store_true", help="also run each winner as an ELF")
    options = parser.parse_args()
    with (RECORDINGS / "vendor-layers.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if re.search(options.only, row["recording"])]
    if not rows:
        parser.error(f"no layer's name matches {options.only!r}")

    titles = ["Count", "Ours", "Vendor", "Bound", "Speed-up", "Tuning (s)", *["ELF"] * options.elf]
    print_row("Layer", *titles)
    print("|---|" + "--:|" * len(titles))
    layers = []
    for row in rows:
        layers.append(layer := measure(row, options.budget, options.elf))
        elf = [f"{layer.elf / layer.ours - 1:+.1%}"] if options.elf else []
        figures = comparison(layer.ours, layer.vendor, layer.bound)
        print_row(layer.name, str(layer.count), *figures, f"{layer.seconds:.1f}", *elf)
    print_totals(layers)


if __name__ == "__main__":
    main()
