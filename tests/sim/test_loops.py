"""The hardware loops: against numpy, against the RTL's own expansion, and their refusals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from gemmini_sim import CommandError, Config, Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.loops.fields import CONV, MATMUL
from gemmini_sim._recording import read_recording
from gemmini_sim._timing import Timing
from tests.conftest import recordings_in

QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)
ENTERED_STATION = 8


def random_int8(seed, *shape):
    return np.random.default_rng(seed).integers(-8, 8, shape, np.int8)


def matmul_program(config, a, b, d, c, *, a_transpose=False, b_transpose=False, **overrides):
    (m, n), k, dim = c.shape, b.shape[b_transpose], config.dim
    program = Program(config)
    program.config_ex("ws", a_transpose=a_transpose, b_transpose=b_transpose)
    for slot, buffer in enumerate((a, b, d)):
        program.config_ld(buffer, slot=slot)
    program.config_st(c)
    parameters = {"a": a, "b": b, "d": d, "c": c, "ex_accumulate": 1, "full_c": 1}
    parameters |= {f"{name}_stride": parameters[name].shape[1] for name in "abdc"}
    for name, size in zip("ijk", (m, n, k), strict=True):
        parameters |= {name: -(-size // dim), f"pad_{name}": -size % dim}
    program.loop_ws(a_transpose=a_transpose, b_transpose=b_transpose, **parameters | overrides)
    program.fence()
    return program


@QUICK
@given(
    dim=st.sampled_from([4, 8, 16, 32, 64]),
    sizes=st.tuples(*[st.floats(0.01, 2)] * 3),
    transposed=st.sampled_from(["", "a", "b"]),
)
def test_a_matmul_loop_equals_numpy(dim, sizes, transposed):
    m, n, k = (max(round(size * dim), 1) for size in sizes)
    a, b, d = random_int8(0, m, k), random_int8(1, k, n), random_int8(2, m, n).astype(np.int32)
    machine = Machine(Config(dim=dim))
    buffers = [
        machine.array(a.T if transposed == "a" else a),
        machine.array(b.T if transposed == "b" else b),
        machine.array(d),
        machine.alloc((m, n), np.int32),
    ]
    flags = {"a_transpose": transposed == "a", "b_transpose": transposed == "b"}
    report = machine.run(matmul_program(machine.config, *buffers, **flags))
    np.testing.assert_array_equal(buffers[-1], a.astype(np.int32) @ b + d)
    assert (report.hazards, report.macs) == ([], m * n * k)


@QUICK
@given(
    dim=st.sampled_from([4, 8, 16, 32]),
    size=st.integers(3, 7),
    channels=st.integers(1, 20),
    filters=st.integers(1, 20),
    kernel=st.sampled_from([1, 3]),
)
def test_a_convolution_loop_equals_numpy(dim, size, channels, filters, kernel):
    image, weights = (
        random_int8(0, size, size, channels),
        random_int8(1, kernel, kernel, channels, filters),
    )
    bias, pad = random_int8(2, filters).astype(np.int32), kernel // 2
    machine = Machine(Config(dim=dim))
    output = machine.alloc((size, size, filters), np.int8)
    program = Program(machine.config)
    program.config_ex("ws")
    program.config_st(output, scale=0.125)
    program.loop_conv_ws(
        input=machine.array(image),
        weights=machine.array(weights),
        bias=machine.array(bias),
        output=output,
        **dict.fromkeys(("batch_size", "batches", "stride", "kernel_dilation", "no_pool"), 1),
        **dict.fromkeys(("in_row_dim", "in_col_dim", "out_row_dim", "out_col_dim"), size),
        **dict.fromkeys(("orows", "ocols"), size),
        **dict.fromkeys(("in_channels", "kchs", "in_stride"), channels),
        **dict.fromkeys(("out_channels", "pochs", "out_stride", "weight_stride"), filters),
        **dict.fromkeys(("kernel_dim", "krows", "kcols"), kernel),
        **dict.fromkeys(("lpad", "rpad", "upad", "dpad"), pad),
    )
    program.fence()
    machine.run(program)
    padded = np.pad(image.astype(np.int32), ((pad, pad), (pad, pad), (0, 0)))
    windows = sliding_window_view(padded, (kernel, kernel), (0, 1))
    sums = np.einsum("yxcij,ijcf->yxf", windows, weights) + bias
    np.testing.assert_array_equal(output, np.rint(sums / 8).clip(-128, 127))


def test_a_loop_normalises_rows():
    machine = Machine(Config(has_normalizations=True))
    a, b = random_int8(0, 19, 16), random_int8(1, 16, 100)
    sources, c = [machine.array(a), machine.array(b)], machine.alloc((19, 100), np.int8)
    program = Program()
    program.config_ex("ws")
    program.config_ld(sources[0])
    program.config_ld(sources[1], slot=1)
    program.config_st(c, activation="layernorm", scale=32)
    strides = {"a_stride": 16, "b_stride": 100, "c_stride": 100}
    tiles = {"i": 2, "j": 7, "k": 1, "pad_i": 13, "pad_j": 12}
    program.loop_ws(a=sources[0], b=sources[1], c=c, activation=2, **tiles, **strides)
    program.fence()
    # The odd last row has no partner to wait for the second set's row before it.
    (hazard,) = machine.run(program).hazards
    assert (hazard.kind, hazard.severity) == ("normalizer-order", "warning")
    sums = a.astype(np.int32) @ b
    expected = 32 * (sums - sums.mean(1, keepdims=True)) / sums.std(1, keepdims=True)
    np.testing.assert_allclose(c, expected.clip(-128, 127), atol=3)


def moves_and_computes(functs, rs1s, rs2s):
    """By function, in order, without the bits that the hardware leaves undefined."""
    local = np.uint64(0x1F_007F_E000_3FFF)
    phases = {}
    for funct, rs1, rs2 in zip(functs.tolist(), rs1s, rs2s & local, strict=True):
        if funct in (1, 2, 3, 14):
            # A store's rows are unset when it pools.
            phases.setdefault(funct, []).append((rs1, rs2 & np.uint64(2**48 - 1)))
        elif funct in (4, 5, 6):
            phases.setdefault(6, []).append((funct, rs1 & local, rs2))
    return phases


def test_loops_expand_as_they_do_in_the_rtl(shared):
    compared = 0
    for row in recordings_in(shared / "recordings"):
        trace_path = shared / "traces" / row["path"].name
        if row["loops"] == "no" or not trace_path.exists():
            continue
        with np.load(trace_path) as trace:
            entered = trace["kind"] == ENTERED_STATION
            theirs = [trace[column][entered].astype(np.uint64) for column in "abc"]
        machine = Machine(hazards="off", values=False)
        simulator_of(machine).timing = Timing(machine.config, trace=len(theirs[0]))
        simulator_of(machine).timing.connect(simulator_of(machine).dispatch.timing)
        simulator_of(machine).submit(read_recording(row["path"]).commands)
        log = simulator_of(machine).timing.log()
        ours = [log[column].astype(np.uint64) for column in ("funct", "rs1", "rs2")]
        assert moves_and_computes(*ours) == moves_and_computes(*theirs), row["name"]
        compared += 1
    assert compared > 100


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"i": 8, "j": 8}, "needs 1,024 accumulator rows, and has 512"),
        ({"k": 300}, "needs 19,200 scratchpad rows, and has 8,192"),
        ({"i": 0}, "at least 1"),
        ({"pad_j": 24}, "built for a larger DIM"),
        ({"a_spad_id": 3}, "half id"),
        ({"low_d": 1}, "shrunk exactly when low_D"),
        ({"activation": 4}, "expands to `config_norm"),
    ],
)
def test_a_bad_loop_is_refused_whole(overrides, words):
    machine = Machine()
    a = machine.array(np.ones((32, 32), np.int8))
    buffers = a, a, machine.alloc((32, 32), np.int32), machine.alloc((32, 32), np.int32)
    with pytest.raises(CommandError, match=words) as refusal:
        machine.run(matmul_program(machine.config, *buffers, **overrides))
    assert refusal.value.disassembly.startswith("loop_ws ")
    assert not machine.scratchpad.any()
    machine.run(matmul_program(machine.config, *buffers))
    assert (buffers[-1].numpy() == 32).all()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda program: program.config_ex("os"), "needs the array in WS"),
        (lambda program: program.config_ex("ws", a_transpose=True), "transposes"),
        (lambda program: program.config_ex("ws", a_stride=2), "strides of 1"),
        (lambda program: program.config_ld(32, block_stride=32), "block stride of DIM"),
    ],
)
def test_a_loop_needs_the_right_configuration(spoil, words):
    program = Program()
    program.config_ex("ws")
    spoil(program)
    program.loop_ws(i=1, j=1, k=2, a=0x1000, a_stride=32)
    with pytest.raises(CommandError, match=words):
        Machine().run(program)


def test_random_loop_parameters_run_or_are_refused():
    rng, ran = np.random.default_rng(0), 0
    machine = Machine(hazards="warn")
    for _ in range(600):
        table = CONV if rng.random() < 0.7 else MATMUL
        parameters = {
            name: int(rng.choice([1, 2, 3, 0, 2**width - 1], p=[0.6, 0.2, 0.18, 0.01, 0.01]))
            % 2**width
            if width > 2
            else int(rng.random() < 0.1)
            for name, (_, _, width) in table.items()
        }
        program = Program()
        program.config_ex("ws")
        for slot in range(3):
            program.config_ld(64, slot=slot)
        (program.loop_conv_ws if table is CONV else program.loop_ws)(**parameters)
        try:
            ran += machine.run(program).cycles > 0
        except CommandError:
            continue
    assert 50 < ran < 600
