"""What docs/formats.md promises, against the snapshots in tests/data/surface.

A line may be added to a snapshot, but never changed or removed. `--update-golden` rewrites them.
"""

import dataclasses
import enum
import inspect
import json
import pkgutil
import textwrap
from importlib import import_module
from pathlib import Path

import click
import numpy as np
import pytest

import gemmini_compiler as gc
import gemmini_kernels as gk
from gemmini_cli import _group, main
from gemmini_compiler import plugin
from gemmini_compiler._intrinsics.commands import Commands, Operand
from gemmini_compiler._language.schedule import Schedule, Stage
from gemmini_compiler._runtime.kernel import Kernel
from gemmini_kernels._runner.result import LayerResult
from gemmini_sim import CommandError, Config, Hazard, HazardError, Machine, Program
from gemmini_sim._config.presets import PRESETS
from gemmini_sim._isa.disassembler import POOL_FIELDS
from gemmini_sim._isa.lint import Suspicion
from gemmini_sim._isa.loops.fields import CONV, MATMUL
from gemmini_sim._visibility.findings import Race

DATA = Path(__file__).parent / "data"
PACKAGES = "gemmini_sim", "gemmini_compiler", "gemmini_kernels", "gemmini_cli"
MODULES = *PACKAGES, "gemmini_compiler.plugin"

CONSTRUCTED = Config, Machine, Program, gc.ModuleBuilder
"""The classes that users call. The others only come out of the library."""
RETURNED = Schedule, Stage, Kernel, Commands, Operand, LayerResult
"""Classes that are in no `__all__`, and whose members are all promised."""
SET_BY_INIT = {
    CommandError: ["cause", "disassembly", "index", "rule"],
    HazardError: ["hazard"],
    Commands: ["config"],
}
NODES = {
    plugin.Module: (["functions"], ["entry"]),
    plugin.Function: ([], ["body", "constants", "name", "parameters", "target", "workspace"]),
    plugin.For: ([], ["body"]),
    plugin.Invoke: ([], ["name"]),
    plugin.Call: (["name"], []),
    plugin.CallKernel: (["name", "arguments"], []),
    plugin.CallPacked: (["name", "inputs", "outputs"], []),
}
"""Of an IR node only these are promised: the arguments that make one, and its further fields."""
OPERATORS = "add sub mul truediv floordiv mod neg lt le gt ge and or invert"
SPECIAL = "__array__", "__call__", "__getitem__", "__len__", "__setitem__"


@pytest.fixture
def compare(request):
    def check(name, lines):
        path, text = DATA / "surface" / name, "\n".join(lines).strip() + "\n"
        if request.config.getoption("--update-golden"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")

    return check


def signature(function):
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare)).replace("(/, ", "(")


def members(owner, names):
    for name in names:
        value = getattr(owner, name)
        yield f"  .{name}{signature(value) if inspect.isroutine(value) and callable(value) else ''}"


def describe_node(name, node):
    arguments, others = NODES[node]
    fields = [field.name for field in dataclasses.fields(node)]
    assert fields[: len(arguments)] == arguments
    assert set(others) <= {*fields, *dir(node)}
    if arguments:
        inspect.signature(node).bind(*arguments)
    yield f"{name}({', '.join(arguments)})" if arguments else name
    yield from (f"  .{each}" for each in sorted([*arguments, *others]))


def describe_class(name, cls):
    if issubclass(cls, enum.Enum):
        yield from (name, *(f"  .{each.name} = {each.value!r}" for each in cls))
        return
    if issubclass(cls, Exception):
        yield f"{name}, derived from {cls.__base__.__name__}"
    else:
        yield name + (signature(cls) if cls in CONSTRUCTED and cls is not Config else "")
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for field in fields:
        if not field.name.startswith("_"):
            yield f"  .{field.name}" + (f" = {field.default!r}" if cls is Config else "")
    yield from (f"  .{each}" for each in SET_BY_INIT.get(cls, ()))
    bases = [cls] if issubclass(cls, Exception) else cls.__mro__
    names = {name for base in bases if base.__module__.startswith("gemmini") for name in vars(base)}
    own = sorted(names - {field.name for field in fields})
    yield from members(cls, [each for each in own if each in SPECIAL or each[0] != "_"])


def describe(name, value):
    if not inspect.isclass(value):
        return [name + (signature(value) if callable(value) else f" = {value!r}")]
    return (describe_node if value in NODES else describe_class)(name, value)


def handles():
    """Objects that users pass back in, and of which only these members are promised."""
    tensor, builder = gc.placeholder((2,)), gc.ModuleBuilder()
    operators = [f"__{each}__" for each in OPERATORS.split()]
    return {
        "a tensor": (tensor, ["dtype", "name", "shape", "__getitem__"]),
        "an expression": (tensor[0], ["astype", "dtype", *operators]),
        "an axis, which is also an expression": (gc.reduce_axis(2), ["extent", "name"]),
        "a module's buffer": (builder.input((2,)), ["dtype", "name", "shape"]),
        "a network": (gk.load_network("bert-base"), ["macs", "name", "warnings"]),
    }


def findings_of_a_wrapped_sum():
    """The one kind that is in no enum: the values model names it."""
    machine, program = Machine(timing=False), Program()
    a = machine.array(np.full((16, 16), 127, np.int8))
    program.config_ex("os")
    program.config_ld(a)
    program.mvin(a, 0)
    for step, compute in enumerate([program.compute_preloaded] + 2 * [program.compute_accumulated]):
        program.preload(Program.GARBAGE, Program.acc(0) if step == 2 else Program.GARBAGE)
        compute(0, 0)
    return machine.run(program).hazards


def test_python(compare):
    lines = []
    for module in map(import_module, MODULES):
        lines += ["", f"# {module.__name__}"]
        for name in module.__all__:
            lines += describe(name, getattr(module, name))
    lines += ["", "# Returned, or passed to an intrinsic; their classes cannot be imported"]
    for cls in RETURNED:
        lines += describe(cls.__name__, cls)
    for name, (handle, names) in handles().items():
        lines += [name, *members(handle, names)]
    keywords = {"config_st": POOL_FIELDS, "loop_conv_ws": CONV, "loop_ws": MATMUL}
    for method, names in keywords.items():
        lines += ["", f"# Keywords of Program.{method}", *textwrap.wrap(" ".join(sorted(names)))]
    kinds = sorted(each.name.lower().replace("_", "-") for each in (*Race, *Suspicion))
    kinds += [each.kind for each in findings_of_a_wrapped_sum()]
    compare("python.txt", [*lines, "", "# Presets", *PRESETS, "", "# Kinds of finding", *kinds])


def test_nothing_else_has_a_public_name():
    for package in map(import_module, PACKAGES):
        found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        assert {each.name for each in found if "._" not in each.name} <= set(MODULES)
        extra = {name for name in vars(package) if name[0] != "_"} - set(package.__all__)
        assert extra <= {"main", "plugin"}


def test_instances_have_no_other_public_attributes():
    machine, x = Machine(values=False), gc.placeholder((2,), "int8", "x")
    y = gc.compute((2,), lambda i: x[i], "y")
    schedule = gc.create_schedule(y)
    for instance in (
        *(machine, machine.alloc(1, "int8"), Program()),
        *(gc.ModuleBuilder(), schedule, schedule[y], gc.build(schedule)),
        CommandError(0, "", "", "", ""),
        HazardError(Hazard("host-read", "error", "")),
        Commands(Config(), None),
    ):
        public = sorted(name for name in vars(instance) if name[0] != "_")
        assert public == SET_BY_INIT.get(type(instance), [])


def describe_option(option):
    text = " ".join([*option.opts, *option.secondary_opts])
    if not option.is_flag:
        choices = getattr(option.type, "choices", None)
        text += " " + ("|".join(choices) if choices else "VALUE") + "..." * option.multiple
    has_default = isinstance(option.default, str | int | float | Path) and option.default
    return text + (f" = {option.default}" if has_default else "") + " (required)" * option.required


def describe_command(name, command):
    if isinstance(command, click.Group):
        for each in command.list_commands(None):
            yield from describe_command(f"{name} {each}", command.get_command(None, each))
        return
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    yield ""
    yield " ".join([name, *(each.name.upper() + "..." * (each.nargs < 0) for each in arguments)])
    yield from sorted(f"  {describe_option(o)}" for o in command.params if o not in arguments)


def test_commands(compare):
    compare("commands.txt", describe_command("gemmini-sim", _group.cli))


def keys(value, path=""):
    """The path of each key in some JSON."""
    if isinstance(value, dict):
        below = (keys(each, f"{path}.{key}") for key, each in value.items())
        return {f"{path}.{key}"[1:] for key in value}.union(*below)
    if isinstance(value, list):
        return set().union(*(keys(each, f"{path}[]") for each in value))
    return set()


@pytest.fixture
def printed(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, capfd.readouterr().out

    return run


def describe_json(printed, lines):
    """A report's keys stand once, and each command has what it adds to them."""
    report = keys(Machine(values=False).report().to_dict())
    for line in lines:
        status, output = printed(f"{line} --json")
        found = keys(json.loads(output))
        rest = ["(a report)", *sorted(found - report)] if report <= found else sorted(found)
        yield from ("", f"{line} --json: status {status}", *(f"  {key}" for key in rest))


def test_json_and_csv(compare, printed):
    Path("layers.csv").write_text("Layer,M,N,K\none,16,16,16\n")
    Path("module.bundle").write_bytes((DATA / "formats/module.bundle").read_bytes())
    gc.register_extern("reverse_rows", lambda source, result: None)
    commands = [
        "matmul 16 16 16 --budget 0 --record fenced.npz",
        "matmul 16 16 16 --budget 0 --no-fence --record racing.npz",
        "conv --size 4 --cin 4 --cout 4 --kernel 3 --budget 0",
        "replay fenced.npz",
        "replay racing.npz --hazards raise",
        "replay missing.npz",
        "call module.bundle",
        "net layers.csv --budget 0 --workers 1",
        "net layers.csv --list",
        "sweep matmul 16 16 16 --budget 0 --workers 1 --set dim=12",
    ]
    report = sorted(keys(Machine(values=False).report().to_dict()))
    lines = ["a report", *(f"  {key}" for key in report), *describe_json(printed, commands)]
    for line in ("net layers.csv --budget 0 --workers 1 --csv", "net layers.csv --list --csv"):
        lines += ["", line, f"  {printed(line)[1].splitlines()[0]}"]
    compare("json.txt", lines)


def test_json_of_run(compare, printed, build_elf):
    Path("exits.elf").write_bytes(build_elf("int main() { return 7; }").read_bytes())
    Path("spins.elf").write_bytes(build_elf("int main() { for (;;); }").read_bytes())
    commands = "run exits.elf", "run spins.elf --max-cycles 1000"
    compare("json-run.txt", describe_json(printed, commands))
