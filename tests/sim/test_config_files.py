"""Reading a configuration from TOML and from a gemmini_params.h."""

import warnings

import pytest

from gemmini_sim import Config, ConfigWarning, GemminiError

INT8 = "typedef int8_t elem_t;\ntypedef int32_t acc_t;"
SIZES = {"DIM": 8, "BANK_NUM": 2, "BANK_ROWS": 1024, "ACC_ROWS": 256}
SMALL = Config(
    has_first_layer_optimizations=False,
    dim=8,
    scratchpad_banks=2,
    scratchpad_bank_rows=1024,
    accumulator_bank_rows=128,
)


def floats(declared, exponent, significand):
    return (
        f"typedef {declared} elem_t;\ntypedef float acc_t;\n"
        f"#define ELEM_T_EXP_BITS {exponent}\n#define ELEM_T_SIG_BITS {significand}"
    )


def header(more="", types=INT8, **sizes):
    lines = [f"#define {name} {size}" for name, size in (SIZES | sizes).items() if size is not None]
    return "\n".join(["#ifndef P_H", "#define P_H", *lines, types, more, "#endif // P_H", ""])


@pytest.fixture
def load(tmp_path):
    def load(content, name="gemmini_params.h", quiet=True):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(action="ignore" if quiet else "always"):
            return Config.load(path)

    return load


def test_a_header_says_what_it_lacks(load):
    with pytest.warns(ConfigWarning, match="timing parameters: .*l2_ways.*dram_latency") as caught:
        assert load(header(), quiet=False) == SMALL
    assert [warning.filename for warning in caught] == [__file__]
    assert "scratchpad_banks" not in str(caught[0].message)


@pytest.mark.parametrize(
    ("rows", "more"),
    [
        ("(16 * 1024 / (BANK_NUM * DIM * sizeof(elem_t)))", ""),
        ("(1u << 10)", ""),
        ("0x400UL", ""),
        ("02000", ""),
        ("(DIM > 4 && !0 ? 1024 : 1 / 0)", ""),
        ("(-2049 / -2 + -7 % 2 + 1)", ""),
        ("((unsigned long)4096 / sizeof(acc_t))", ""),
        ("SUM * 2", "#define SUM 1000 + 12"),
        ("MAX(KB(1), MAX(2, 3))", "#define KB(n) ((n) << 10)\n#define MAX(a, b) (a > b ? a : b)"),
        ("(512 + \\\n  512) // 2048", ""),
        ("/* 2048\n */ 1024", "// #define BANK_ROWS 2\n/*\n#define BANK_ROWS 4\n*/"),
        ("1024", "// goes on \\\n#define BANK_ROWS 4"),
        (None, 'const char *glob = "a/*";\n  #  define BANK_ROWS 1024'),
        ("16", "#undef BANK_ROWS\n#define BANK_ROWS 1024"),
        (
            None,
            "#if DIM == 4\n#error\n#elif DIM == 8\n#define BANK_ROWS 1024\n#else\n#error\n#endif",
        ),
        (None, "#if defined(DIM) && !defined BIG && !BIG\n#define BANK_ROWS 1024\n#endif"),
        (
            "1024",
            "#ifdef BIG\n#if 1/0\n#else\n#define DIM 4\ntypedef float elem_t;\n#endif\n#endif",
        ),
    ],
)
def test_a_header_reads_as_in_c(load, rows, more):
    assert load(header(more, BANK_ROWS=rows)) == SMALL


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_files_as_editors_save_them(load, newline, encoding):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    assert load(saved(header("// déjà", DIM="\\\n8"))) == SMALL
    assert load(saved("dim = 8 # déjà\nl2_ways = 2\n"), "a.toml") == Config(dim=8, l2_ways=2)


@pytest.mark.parametrize(
    ("types", "element"),
    [
        (floats("float", 8, 24), "fp32"),
        (floats("uint16_t", 8, 8), "bf16"),
        (floats("uint16_t", 5, 11), "fp16"),
        ("#define BYTE signed char\ntypedef BYTE byte;\ntypedef byte elem_t;", "int8"),
    ],
)
def test_element_types(load, types, element):
    config = load(header(types=types))
    assert (config.element, config.accumulator_rows) == (element, 256)


def test_feature_macros(load):
    config = load(header("#define HAS_NORMALIZATIONS\n#define ACC_READ_SMALL_WIDTH"))
    assert config == SMALL.replace(has_normalizations=True, has_full_width_reads=False)


@pytest.mark.parametrize(
    ("more", "change"),
    [
        ("#define XCUSTOM_ACC 2", {"custom_opcode": 2}),
        ("#define HAS_FIRST_LAYER_OPTIMIZATIONS", {"has_first_layer_optimizations": True}),
        ("typedef int32_t scale_t;", {"has_load_scale": False}),
        ("#define ACC_SCALE(x, scale) (x)", {"has_store_scale": False}),
    ],
)
def test_what_a_header_says_is_honoured(load, more, change):
    assert load(header(more)) == SMALL.replace(**change)


def test_a_header_in_doubt_gets_a_warning(load):
    with pytest.warns(ConfigWarning) as caught:
        load(header("#define DIM 4"), quiet=False)
    assert "DIM is defined again" in str(caught[1].message)


DOUBLING = "\n".join(f"#define M{n} M{n + 1} + M{n + 1}" for n in range(50))
BAD_HEADERS = {
    "elem_t is uint8_t": header(types="typedef uint8_t elem_t;"),
    "elem_t is int16_t": header(types="typedef int16_t elem_t;"),
    "elem_t is uint16_t, which": header(types="typedef uint16_t elem_t;"),
    "elem_t is char": header(types="typedef char elem_t;"),
    "uint16_t holding a float of 6": header(types=floats("uint16_t", 6, 10)),
    "int8_t holding a float of 4": header(types=floats("int8_t", 4, 4)),
    "no typedef of elem_t": header(types="// typedef int8_t elem_t;"),
    "two different typedefs": header("typedef float elem_t;"),
    "acc_t is int16_t": header(types="typedef int8_t elem_t; typedef int16_t acc_t;"),
    "scale_t is uint8_t": header("#define HAS_MVIN_SCALE\ntypedef uint8_t scale_t;"),
    "line 5: BANK_ROWS 6144: .*rows per bank must be a power of two": header(BANK_ROWS=6144),
    "ACC_ROWS 1536: .*power of two": header(ACC_ROWS=1536),
    "ADDR_LEN is 64": header(ADDR_LEN=64),
    "does not define DIM": header(DIM=None),
    "line 3: DIM: DIM has no value": header(DIM="DIM"),
    "__import__ has no value": header(DIM="__import__('os')"),
    "'8.0' is not an integer": header(DIM="8.0"),
    "'8' is unexpected": header(DIM="8 8"),
    "divides by zero": header(DIM="8 % 0"),
    "shifts by 9999999": header(DIM="1 << 9999999"),
    "overflows": header(DIM="(1 << 60) * (1 << 60)"),
    "it is nested": header(DIM="(" * 5000 + "8" + ")" * 5000),
    "macros are nested": header("#define F(x) x", DIM="F(" * 99 + "8" + ")" * 99),
    "expand to more than": header(DOUBLING, DIM="M0"),
    "line 11: this comment is never closed": header("/*\n*/\n/*"),
    "line 1: no #endif": header("#if 1"),
    "no #if comes before": header("#endif"),
    "line 11: #error: wrong chip": header("/*\n*/\n#error wrong chip"),
    "is empty": "\n",
    "not a text file": b"\x7fELF\x02\0\0",
    "larger than": header(" " * 2**20),
}


@pytest.mark.parametrize("cause", BAD_HEADERS)
def test_a_bad_header_is_refused_with_its_cause(load, cause):
    with pytest.raises(GemminiError, match=rf"gemmini_params\.h.*{cause}"):
        load(BAD_HEADERS[cause])


@pytest.mark.parametrize("name", ["default", "chipyard", "lean", "fp32", "bf16", "fp16"])
def test_toml_round_trip(tmp_path, name):
    config = Config.preset(name).replace(dram_latency=77)
    config.save(tmp_path / "config.toml")
    assert (tmp_path / "config.toml").read_text().startswith("version = 1\n")
    assert Config.load(tmp_path / "config.toml") == config


def test_without_a_known_suffix_the_text_decides(load):
    assert load('preset = "lean"\ndim = 8', "build") == Config.preset("lean").replace(dim=8)
    assert load(header(), "params.h.txt") == SMALL


BAD_TOML = {
    "version is 2": "version = 2\nnew = 1",
    "did you mean dram_latency": "dram_latncy = 1",
    "no preset is called": "preset = [1]",
    "'l2' is a table": "[l2]\nways = 2",
    "not valid TOML.*line 2": "dim = 8\ndataflow = ws",
    "must be an integer": "dim = 8.0",
    "nested": "dim = " + "[" * 5000,
}


@pytest.mark.parametrize("cause", BAD_TOML)
def test_bad_toml_is_refused_with_its_cause(load, cause):
    with pytest.raises(GemminiError, match=rf"a\.toml.*{cause}"):
        load(BAD_TOML[cause], "a.toml")


def test_saving_needs_a_folder(tmp_path):
    with pytest.raises(GemminiError, match="cannot write"):
        Config().save(tmp_path / "absent" / "a.toml")
