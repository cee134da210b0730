"""What Gemmini master does that v0.7.2 does not."""

import numpy as np
import pytest

from gemmini_sim import CommandError, Config, Machine, Program

MASTER = Config(hardware_version="master")
LOADS_ONLY = {"skip_execute": 1, "skip_store": 1}
NO_LOADS = {"skip_a": 1, "skip_b": 1, "skip_d": 1}


class Product:
    """A 32x48 by 48x32 product, whose loop the test issues."""

    def __init__(self, config=MASTER):
        self.machine, self.program = Machine(config, hazards="warn"), Program(config)
        a, b = np.random.default_rng(0).integers(-9, 9, (2, 32, 48), np.int8)
        self.expected = a.astype(np.int32) @ b.T
        self.a, self.b = self.machine.array(a), self.machine.array(b.T)
        self.c = self.machine.alloc((32, 32), np.int32)
        self.program.config_ex("ws")
        self.program.config_ld(self.a)
        self.program.config_ld(self.b, slot=1)
        self.program.config_st(self.c)

    def loop(self, **flags):
        operands = {"a": self.a, "b": self.b, "c": self.c, "full_c": 1}
        strides = {"a_stride": 48, "b_stride": 32, "c_stride": 32}
        self.program.loop_ws(i=2, j=2, k=3, **operands | strides | flags)

    def kinds(self):
        self.program.fence()
        return [hazard.kind for hazard in self.machine.run(self.program).hazards]


@pytest.mark.parametrize("is_fenced", [True, False])
def test_one_loop_can_load_what_the_next_multiplies(is_fenced):
    product, halves = Product(), {"a_spad_id": 1, "b_spad_id": 1}
    product.loop(**LOADS_ONLY, **halves)
    if is_fenced:
        product.program.fence()
    product.loop(**NO_LOADS, **halves)
    assert product.kinds() == ([] if is_fenced else ["loop-overlap"])
    np.testing.assert_array_equal(product.c, product.expected)
    assert product.machine.report().traffic["loaded_bytes"] == 2 * 32 * 48


def test_the_earlier_version_runs_a_skipped_stage_and_says_so():
    product = Product(Config())
    product.loop(**LOADS_ONLY)
    assert product.kinds() == ["ignored-loop-bits"]
    np.testing.assert_array_equal(product.c, product.expected)


def test_a_loop_takes_the_rows_that_it_is_given():
    product = Product()
    product.program.loop_ws_spad_ab(1000, 300)
    product.loop()
    assert product.kinds() == []
    np.testing.assert_array_equal(product.c, product.expected)
    rows = product.machine.scratchpad
    np.testing.assert_array_equal(rows[1000:1016], product.a[:16, :16])
    np.testing.assert_array_equal(rows[284:300], product.b[32:, 16:])


def test_a_scratchpad_only_loop_stores_nothing():
    product = Product()
    product.loop(spad_only=1, full_c=0, c_spad_addr=2000)
    assert product.kinds() == ["dropped-store"]
    np.testing.assert_array_equal(product.machine.accumulator[:16], product.expected[:16, :16])
    assert not product.c.numpy().any()
    assert not product.machine.scratchpad[2000:2064].any()


@pytest.mark.parametrize(
    ("rows", "flags", "words"),
    [
        ((0, 8192), LOADS_ONLY | NO_LOADS, "cannot skip all five"),
        ((0, 100), {}, "A and B lie apart"),
        ((1000, 10), {}, "A and B lie apart"),
        ((16380, 200), {}, "within the scratchpad"),
    ],
)
def test_an_impossible_loop_is_refused(rows, flags, words):
    product = Product()
    product.program.loop_ws_spad_ab(*rows)
    product.loop(**flags)
    with pytest.raises(CommandError, match=words):
        product.kinds()


def test_stores_wait_for_one_another():
    def cycles(config):
        program = Program(config)
        program.config_st(64)
        for row in range(200):
            program.mvout(1 << 32, row, rows=1)
        program.fence()
        return Machine(config, hazards="off").run(program).cycles

    assert cycles(MASTER) > 1.2 * cycles(Config())


def test_the_new_commands_disassemble():
    program = Program()
    program.mvout_spad(5, Program.acc(16), 4, 2, distance=3)
    program.loop_ws_spad_ab(7, 900)
    assert str(program).splitlines() == [
        "mvout_spad spad[5] distance=3 <- acc[16] 2x4",
        "loop_ws_spad_ab a_start=7 b_end=900",
    ]
