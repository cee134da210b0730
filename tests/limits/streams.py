"""From a seed to a machine and a stream of commands: noise, plausible, or a real one mutated."""

from contextlib import suppress
from dataclasses import fields
from random import Random
from typing import NamedTuple

import numpy as np

import gemmini_kernels as gk
from gemmini_sim import Config, GemminiError, Machine
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.rules import MAX_GAP
from gemmini_sim._region import Region
from tests.limits.plausible import Plausible, odd_value

CONFIGS = {name: Config.preset(name) for name in ("default", "lean", "fp32", "bf16", "fp16")} | {
    "master": Config(hardware_version="master", accumulator_single_ported=True),
    "norm": Config(has_normalizations=True),
    "os": Config(dim=8, dataflow="os"),
    "wide": Config(dim=32, scratchpad_bank_rows=256, accumulator_bank_rows=128),
    "tiny": Config(dim=4, scratchpad_bank_rows=16, accumulator_bank_rows=16),
}
FAMILIES = {"noise": 1, "plausible": 5, "recorded": 2, "compiled": 2}
_LONGEST_REAL = 160


class Stream(NamedTuple):
    family: str
    config: Config
    options: dict
    """For `Machine`."""
    commands: np.ndarray
    host: list
    """In order: a place in the commands, "load", "store", "counter" or "report", and a region."""


def compiled_streams():
    """The commands of small kernels, for each of `CONFIGS` that can run them."""

    def ones(*shape, dtype=np.int8):
        return np.ones(shape, dtype)

    for name, config in CONFIGS.items():
        element = {"int8": "i1", "fp32": "f4", "bf16": "u2", "fp16": "f2"}[config.element]
        calls = [(gk.matmul, (ones(37, 21, dtype=element), ones(21, 40, dtype=element)), {})]
        if name in ("default", "tiny"):
            calls += [
                (gk.conv2d, (ones(1, 7, 7, 3), ones(3, 3, 3, 18)), {"padding": 1}),
                (gk.add, (ones(20, 70), ones(20, 70)), {}),
                (gk.max_pool2d, (ones(1, 6, 6, 20), 2), {}),
            ]
        if config.has_normalizations:
            calls += [
                (gk.layernorm, (ones(5, 70),), {}),
                (gk.softmax, (ones(5, 70),), {"input_scale": 0.05}),
                (gk.igelu, (ones(5, 70),), {"input_scale": 0.05}),
            ]
        for operator, operands, options in calls:
            machine = Machine(config, record=True)
            operator(*operands, **options, machine=machine, budget=0)
            yield f"{name} {operator.__name__}", simulator_of(machine).recording().commands[:, :3]


def random_config(random):
    """Any parameter may be at either end of its range, but the memories stay small."""
    while True:
        settings = {}
        for setting in fields(Config):
            if "range" not in setting.metadata:
                choice = random.choice(setting.metadata.get("choices", (True, False)))
                settings[setting.name] = random.choice((choice, choice, setting.default))
                continue
            least, most = setting.metadata["range"]
            if setting.name.endswith("_bank_rows"):
                least, most = settings["dim"], 1024
            elif setting.name == "l2_sets":
                most = 256
            value = random.choice((least, most, random.randint(least, most), setting.default))
            if setting.metadata["power_of_two"] and value:
                value = 1 << value.bit_length() - 1
            settings[setting.name] = value
        with suppress(GemminiError):
            return Config(**settings)


def _noise(random):
    def word():
        return random.getrandbits(64) if random.getrandbits(1) else odd_value(random, 64)

    functs = *Funct, random.randrange(128)
    return [(random.choice(functs), word(), word()) for _ in range(random.randint(10, 50))]


def _mutated(random, real, plausible):
    """A real stream's opening, which configures the machine, and a later piece, with changes."""
    start = random.randint(12, max(12, len(real) - _LONGEST_REAL))
    commands = real[:12].tolist() + real[start : start + _LONGEST_REAL].tolist()
    for _ in range(random.randint(1, 8)):
        at, other = random.randrange(len(commands)), random.randrange(len(commands))
        command, word, change = list(commands[at]), random.randint(1, 2), random.randrange(8)
        if change < 2:
            command[word] ^= 1 << random.randrange(64)
        elif change < 4:
            low = random.choice((0, 16, 32, 48))
            command[word] = command[word] & ~(0xFFFF << low) | odd_value(random, 16) << low
        elif change == 4:
            command[0] = random.choice(list(Funct))
        elif change == 5:
            command, commands[other] = commands[other], command
        commands[at] = command
        if change == 6 and len(commands) > 1:
            del commands[at]
        elif change == 7:
            commands[at:at] = plausible.commands(3) if word == 1 else commands[other : other + 9]
    return commands


def _host_events(random, commands, plausible):
    for at in sorted(random.choices(range(len(commands) + 1), k=random.choice((0, 1, 2, 6)))):
        funct, address, _ = random.choice(commands)
        if funct not in (Funct.MVIN, Funct.MVOUT):
            address = plausible.address()
        rows, size = random.choice((1, 1, 5)), random.choice((1, 4, 64, 300))
        stride = size + random.choice((0, 1, 4096))
        region = Region(min(address % 2**64, 2**64 - rows * stride), rows, size, stride)
        yield at, random.choice(("load", "load", "store", "store", "counter", "report")), region


def make_stream(seed, recorded, compiled):
    """`recorded` is a list of real streams, and `compiled` what `compiled_streams` gives."""
    random = Random(seed)
    (family,) = random.choices(list(FAMILIES), FAMILIES.values())
    config, real = random.choice(list(CONFIGS.values())), None
    if family == "recorded":
        config, real = CONFIGS[random.choice(("default", "norm"))], random.choice(recorded)
    elif family == "compiled":
        name, real = random.choice(compiled)
        config = CONFIGS[name.split()[0]]
    if random.random() < (0.6 if real is None else 0.2):
        config = random_config(random)
    elif random.random() < 0.8:
        # Short streams evict nothing from a whole L2.
        config = config.replace(l2_sets=4)
    plausible = Plausible(random, config, random.choice((0, 0.003, 0.02, 0.08)))
    if real is not None:
        words = _mutated(random, real, plausible)
    else:
        words = _noise(random) if family == "noise" else plausible.commands(random.randint(20, 90))
    gaps = random.choice(((1,), (0, 1, 7), (1, 1, 1, 500), (0, 1, 1, 1, 2**31, MAX_GAP)))
    rows = [(f, rs1 % 2**64, rs2 % 2**64, random.choice(gaps), 0) for f, rs1, rs2 in words]
    timing = random.random() < 0.9
    options = {
        "hazards": random.choice(("raise", "warn", "stale", "off")),
        "values": random.random() < 0.9,
        "timing": timing,
        "trace": timing and random.random() < 0.03,
        "profile": timing and len(rows) % 3 == 0,
    }
    host = list(_host_events(random, words, plausible))
    return Stream(family, config, options, np.array(rows, np.uint64).view(np.int64), host)
