import csv
import random

import pytest

from gemmini_kernels import load_network
from gemmini_sim import GemminiError

HEADER = (
    "Layer name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides"
)
CONV = f"{HEADER},\nstém,10,12,3,3,5,1200,2,\nb_DP,9,9,3,3,20,1,1,\nb_DP,7,7,1,1,4,2,1,\n"
GEMM = "Layer,M,N,K,\nstém,3,1200,7,\n2,16,1,64,\n"


@pytest.fixture
def read(tmp_path):
    def load(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_network(tmp_path / name)

    return load


def layers(network):
    return [(each.name.lower(), each.macs, each.steps[0].work) for each in network.layers]


def quoted(text):
    return "\n".join('"' + line.replace(",", '", "') + '"' for line in text.splitlines())


SAVED = {
    "bom": lambda t: t.encode("utf-8-sig"),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "utf-16": lambda t: t.replace(",", "\t").encode("utf-16"),
    "semicolons": lambda t: "sep=;\n" + t.replace(",", ";").replace("1200", "1200,0"),
    "title": lambda t: "My network, version 2, 2024\n\n" + t,
    "inner title": lambda t: t.replace("\nst", "\nBlock 1, the first,\nst"),
    "blank rows": lambda t: t.replace("\n", "\n\n,,,\n"),
    "comments": lambda t: "# it's 5\" tall\n" + t.replace(",\n", " # note, 1\n"),
    "header in a comment": lambda t: "# " + t,
    "padded": lambda t: t.replace(",", " \t,\xa0 "),
    "no trailing comma": lambda t: t.replace(",\n", "\n").strip(),
    "upper": str.upper,
    "lower": lambda t: t.lower().replace("_dp", "_DP"),
    "no header": lambda t: t.partition("\n")[2],
    "header again": lambda t: t + t.partition("\n")[0],
    "cp1252": lambda t: t.encode("cp1252"),
    "quoted": quoted,
    "float": lambda t: t.replace("1200", "1200.0"),
    "exponent": lambda t: t.replace("1200", "1.2E+03"),
    "thousands": lambda t: t.replace("1200", '"1,200"'),
    "margin": lambda t: "".join("," + line for line in t.splitlines(keepends=True)),
    "leftovers": lambda t: t.replace(",\n", ",,,x\n").replace(",x\n", "\n", 1),
}


@pytest.mark.parametrize("clean", [CONV, GEMM], ids=["conv", "gemm"])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, clean, way):
    assert layers(read(SAVED[way](clean))) == layers(read(clean))


def test_the_result_rounds_up_and_dp_is_depthwise(read):
    first, second, _ = read(CONV, "no-suffix").layers
    assert first.macs == 5 * 6 * 9 * 5 * 1200
    assert first.steps[0].work.window.padding == (0, 0, 1, 1)
    assert (second.kind, second.macs, second.steps[0].work.groups) == ("depthwise", 49 * 9 * 20, 20)


@pytest.mark.parametrize("row", ["30,40,1,40,1,9,1", "5,6,1,1,40,9,1"])
def test_a_matmul_in_disguise_runs_as_one(read, row):
    problem = read(f"x,{row}").layers[0].steps[0].work
    assert (problem.name, problem.m, problem.n, problem.k) == ("matmul", 30, 9, 40)


def test_a_further_column_counts_only_if_the_header_says_so(read):
    row = "\nx,4,4,3,3,2,2,1,5"
    assert read(f"{HEADER},Batch Size{row}").macs == 5 * 144
    plain = read(HEADER + row)
    assert plain.macs == 144
    assert "column 9" in plain.warnings[0]
    sparse = read("Layer,M,N,K,Sparsity\ng,2,3,4,2:4")
    assert sparse.macs == 24
    assert "dense" in sparse.warnings[0]


def test_rows_that_are_left_out_are_named(read):
    network = read(GEMM + "Decoder,\n#old,1,2,3\nTotal,19,1201,71\n")
    assert [each[:6] for each in network.warnings] == ["line 4", "line 5", "line 6"]
    assert len(network.layers) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GEMM + "x,B,H,D", "line 4: a size is not a number.*column 2"),
        (GEMM + "x,1,,3", "line 4: a size is missing.*column 3"),
        (GEMM + "x,1,2.5,3", "line 4: .*whole number.*column 3"),
        (GEMM + "x,1,2,0", "line 4: .*whole number.*column 4"),
        (GEMM + "x,1,2,9e99", "line 4: .*whole number.*column 4"),
        (GEMM + "x,1,024,8,8", "line 4: 1,024 may be.*column 3"),
        (GEMM + "x,9,9,3,3,1,1,1", "line 4: a convolution.*column 5"),
        (GEMM + "x;1;2;3", "line 4: .*one separator.*column 1"),
        (GEMM + '"x,1,2,3\ny,4,5,6\nz",7,8,9', "line 4: a quote.*column 1"),
        ("x;1.200;2;3", "line 1: 1.200 may be.*column 2"),
        ("x,1,2,3,4,5", "line 1: with no header.*column 7"),
        (CONV + "x,2,9,5,3,1,1,1", "line 5: a filter of 5.*column 4"),
        (CONV.replace("Channels,Num Filter", "Num Filter,Channels"), "line 1: .*out of place"),
        ("x" + ",1" * 2000, "limit of 1,024 columns"),
        (HEADER, "no layer"),
        ("\n", "empty"),
    ],
    ids=lambda each: each[-24:],
)
def test_what_is_ambiguous_is_refused_with_its_place(read, text, message):
    with pytest.raises(GemminiError, match=message):
        read(text)


def test_a_damaged_file_is_read_or_refused_and_loses_no_row_silently(read):
    chance, outcomes = random.Random(7), set()
    for _ in range(500):
        data = bytearray(chance.choice([CONV, GEMM]).encode())
        rows = data.count(b"\n") - 1
        for _ in range(chance.randint(1, 3)):
            place = chance.choice([n for n, byte in enumerate(data) if byte != ord("\n")])
            pieces = b',;\t"#.-e09 x\0\xff'
            data[place : place + chance.randint(0, 1)] = chance.choices(
                pieces, k=chance.randint(0, 2)
            )
        try:
            network = read(bytes(data))
        except GemminiError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert len(network.layers) + len(network.warnings) >= rows, data
    assert outcomes == {"read", "refused"}


def test_real_topologies(shared):
    folder = shared / "topologies"
    for row in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        if row["refusal"]:
            with pytest.raises(GemminiError, match=row["refusal"]):
                load_network(folder / row["file"])
        else:
            network = load_network(folder / row["file"])
            assert (len(network.layers), network.macs) == (int(row["layers"]), int(row["macs"]))


def test_a_stride_across_is_honoured(read):
    header = HEADER.replace("Strides", "Stride height, Stride width")
    rows = "even,1080,1920,3,3,32,8,1,1\nspeech,41,101,5,11,4,16,2,1\nstrip,16,66,3,3,8,8,1,3"
    macs = [each.macs for each in read(f"{header}\n{rows}").layers]
    assert macs == [4_763_759_616, 6_086_080, 177_408]


def test_a_named_column_is_honoured_or_refused_by_name(read):
    (layer,) = read(f"{HEADER},Padding,Groups\nc,8,8,3,3,8,8,1,1,8").layers
    assert (layer.kind, layer.macs) == ("depthwise", 8 * 8 * 9 * 8)
    assert read("Layer,M,N,K,Count\nc,8,8,8,12").macs == 12 * 8**3
    with pytest.raises(GemminiError, match="'Heads' is not supported"):
        read("Layer,M,N,K,Heads\nc,8,8,8,12")


@pytest.mark.parametrize(
    ("name", "kind", "is_doubtful"),
    [("RDPN_head", "depthwise", True), ("conv_dw", "conv2d", True), ("c_DP", "depthwise", False)],
)
def test_a_doubtful_name_gets_a_warning(read, name, kind, is_doubtful):
    network = read(f"{HEADER}\n{name},9,9,3,3,20,1,1")
    assert network.layers[0].kind == kind
    assert [name in each for each in network.warnings] == [True] * is_doubtful


def test_a_header_may_order_m_n_and_k(read):
    problem = read("Layer,M,K,N\ng,2,3,4").layers[0].steps[0].work
    assert (problem.m, problem.n, problem.k) == (2, 4, 3)
