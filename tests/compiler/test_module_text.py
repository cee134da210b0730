"""A module's text: what it can say, and what the reader refuses."""

import random
import re

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler import _driver
from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._ir import parser
from gemmini_compiler._ir.interpreter import interpret
from gemmini_sim import GemminiError, Machine
from tests.compiler.random_modules import random_case

TEXT = """\
module(version=1)

@host
def scale(X: float32[4, 6], Y: int8[4, 6]):
  constants(W)
  for y in range(4):
    with dram(float32[1]) as top:
      top[0] = float32("-inf")
      for k in reduce_range(6):
        update(top[0], X[y, k], adds=1, op="max")
      for x in range(6):
        Y[y, x] = int8(select(0 < x, X[y, x - 1], float32(-0.5)) / sqrt(top[0])) - W[x // 2]

@gemmini
def main(A: float32[4, 6], C: int8[4, 6]):
  T: int8[4, 6] = workspace()
  call_kernel(scale, A, T); site(1)
  call_dps_packed("flip", [T], [C])

site(1, "in layer 1")

W: int8[3] = constant("AQL9")"""


def test_text_reads_back_and_means_what_it_says():
    gc.register_extern("flip", lambda source, result: np.copyto(result, source[::-1]))
    module, machine = gc.parse_module(TEXT), Machine()
    assert str(module) == TEXT
    a = np.arange(24, dtype=np.float32).reshape(4, 6) * 9
    shifted = np.pad(a[:, :-1], ((0, 0), (1, 0)), constant_values=-0.5)
    expected = (shifted / np.sqrt(a[:, -1:])).astype(np.int8) - np.repeat([1, 2, -3], 2)
    interpreted, compiled = np.zeros((4, 6), np.int8), machine.alloc((4, 6), np.int8)
    interpret(module, [a, interpreted], meaning)
    gc.build(module)(machine, machine.array(a), compiled)
    np.testing.assert_array_equal(interpreted, expected[::-1])
    np.testing.assert_array_equal(compiled.numpy(), expected[::-1])


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("version=1", "version=2", 1, "reads version 1, not 2"),
        ("module(version=1)", "", 4, "starts with module"),
        ("@host", "@gpu", 4, "@gemmini or @host"),
        ("range(4):", "range(4)", 6, "expected ':'"),
        ("range(4)", "range(5)", 10, "an index of X must be from 0 to 3, but y is 4 when y = 4"),
        ("range(4)", "range(5, limit=4)", 6, "steps of loop y must be from 1 to 4"),
        ("0 < x", "0 <= x", 12, "x - 1 is -1 when x = 0"),
        ("x // 2", "x // 0", 12, "a divisor must be at least 1"),
        ("x // 2", "select(X[0, 0] < X[0, 1], x, 0)", 12, "may be from 0 to 5"),
        ("W[x // 2]", "W[k]", 12, "no variable is called k here"),
        ("W[x // 2]", "X[y, x]", 12, "int8 and float32"),
        ("W[x // 2]", "W[x, x]", 12, "1 dimensions, not 2"),
        ("W[x // 2]", "open('file')", 12, "expected an integer|no function open"),
        ("W[x // 2]", "W[" + "-" * 150 + "1]", 12, "limit of 120"),
        ("Y[y, x] =", "W[0] =", 12, "W is a constant"),
        ("Y[y, x] =", "X[y, x] =", 12, "X holds float32, not int8"),
        ("  constants(W)", "  pass", 12, "W is not defined here"),
        ('top[0] = float32("-inf")', 'call("gemmini_fence")', 8, "a host function has only"),
        ("call_kernel(scale", "call_kernel(flip", 17, "none is called flip"),
        ("call_kernel(scale", "call_kernel(main", 17, "defined before its caller"),
        ('packed("flip"', 'packed("scale"', 18, "only call_kernel calls it"),
        ("scale, A, T", "scale, A", 17, "takes X, Y, but is given 1"),
        ("T: int8[4, 6]", "T: int8[6, 4]", 17, r"but T is int8 of shape \(6, 4\)"),
        ("T: int8[4, 6]", "T: int32[4, 6]", 17, "but T is int32"),
        ("T: int8[4, 6]", "T: int8[4, 600000000000]", 15, r"2\*\*40 elements"),
        ("[T], [C]", "[C], [C]", 18, "cannot take it twice"),
        ("; site(1)", "; site(2)", 17, "does not define this site"),
        ('"AQL9"', '"AQ=="', 22, "takes 3 bytes, not 1"),
        ('"AQL9"', '"A!L9"', 22, "not base64"),
    ],
)
def test_a_refusal_gives_the_place_the_line_and_the_cause(old, new, line, cause):
    text = TEXT.replace(old, new)
    with pytest.raises(gc.CompileError, match=rf"^module:{line}:\d+: .*({cause})") as refusal:
        gc.parse_module(text)
    _, shown, caret = str(refusal.value).splitlines()
    assert shown.strip() in text.splitlines()[line - 1]
    assert caret.strip() == "^"


def test_the_caret_is_under_the_cause():
    with pytest.raises(gc.CompileError) as refusal:
        gc.parse_module(TEXT.replace("X[y, k]", "X[y, j]"))
    _, shown, caret = str(refusal.value).splitlines()
    assert shown[caret.index("^")] == "j"


def test_size_is_limited_but_constants_hardly_count(monkeypatch):
    monkeypatch.setattr(parser, "MAX_CODE_BYTES", 1000)
    large = TEXT + f'\nV: int8[3000] = constant("{"A" * 4000}")'
    assert gc.parse_module(large).entry.name == "main"
    with pytest.raises(gc.CompileError, match="of 1,000 without its constants"):
        gc.parse_module(TEXT + "\n# padding" * 100)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_as_an_editor_saves_it(tmp_path, encoding):
    path = tmp_path / "saved.gir"
    path.write_bytes(f"# café\n{TEXT}\n".replace("\n", "\r\n").encode(encoding))
    assert str(gc.load_module(path)) == TEXT


def test_names_that_python_reserves_or_that_clash_are_changed():
    a = gc.placeholder((3,), "int8", "class")
    c = gc.compute((3,), lambda i: a[i] + 1, "i")
    text = str(gc.lower(gc.create_schedule(c), [a, c]))
    assert "i[i_2] = class_2[i_2] + int8(1)" in text
    assert str(gc.parse_module(text)) == text


def mutated(text, choose):
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(choose.choice((1, 1, 2, 3))):
        place = choose.randrange(len(tokens))
        alike = [each for each in tokens if each[0].isalpha() == tokens[place][0].isalpha()]
        odd = ["0", "-1", "1e999", "9" * 30, "None", "[]", "()", "*", "\0", "é", "\ud800", " "]
        tokens[place] = choose.choice(choose.choice((alike, alike, odd)))
    return "".join(tokens)


def test_mutated_text_is_a_module_or_a_clear_error():
    case, choose, accepted = random_case(3, largest=9), random.Random(5), 0
    lowered = gc.lower(case.module, config=case.config)
    texts = (
        TEXT,
        str(case.module),
        str(lowered),
        str(_driver.Pipeline(case.config).to_commands(lowered)),
    )
    for text in texts * 100:
        try:
            module = gc.parse_module(mutated(text, choose))
            accepted += 1
            _driver.Pipeline(case.config).to_commands(gc.lower(module, config=case.config))
        except GemminiError:
            continue
    assert 10 < accepted < 200
