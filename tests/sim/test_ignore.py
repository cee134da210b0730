"""Dropping the findings that a user has judged."""

import numpy as np
import pytest

from gemmini_sim import GemminiError, Machine, Program


def kinds(**options):
    machine, program = Machine(**options), Program()
    buffer = machine.alloc((16, 16), np.int8)
    program.config_st(buffer)
    program.mvout(buffer, 0)
    program.mvin(buffer, 16)
    return {each.kind for each in machine.run(program).hazards}


def test_an_ignored_kind_neither_raises_nor_is_listed():
    warnings = {"unwritten-rows", "unconfigured-load"}
    assert kinds(hazards="warn") == {"load-after-store", *warnings}
    assert kinds(ignore=["load-after-store"]) == warnings
    assert kinds(hazards="warn", ignore=list(warnings)) == {"load-after-store"}


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("host-reed", "did you mean host-read"),
        ("host-read:", "no function"),
        ("host-read:f", "only in"),
    ],
)
def test_a_rule_that_could_not_apply_is_refused(rule, cause):
    with pytest.raises(GemminiError, match=cause):
        Machine(ignore=[rule])
