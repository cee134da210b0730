"""`--trace` and `--html`, on each command that runs something."""

import json
import shutil
from pathlib import Path

import pytest

import gemmini_kernels as gk
from gemmini_cli import main

RECORDINGS = Path(__file__).parents[1] / "data" / "recordings"
RACING = """#include "support.h"
volatile int8_t A[16][16];
int main(void) {
  config_ld(16); config_st(16); mvin(A, 0); fence(); mvout(A, 0);
  return A[15][3];
}
"""


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RECORDINGS / "report_04_store_then_load_unfenced.npz", "race.npz")

    def run(line):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        return end.value.code, *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "status", "finding"),
    [
        ("matmul 20 20 20 --budget 0", 0, None),
        ("matmul 20 20 20 --budget 0 --no-fence", 3, "host-read"),
        ("conv --size 6 --cin 4 --cout 4 --kernel 3 --budget 0", 0, None),
        ("call m.bundle", 0, None),
        ("replay race.npz", 0, "load-after-store"),
        ("replay race.npz --hazards raise", 3, "load-after-store"),
        ("run race.elf", 0, "host-read"),
        ("run race.elf --hazards raise --log log.txt", 3, "host-read"),
    ],
)
def test_both_files_are_written(cli, request, read_trace, line, status, finding):
    if "bundle" in line:
        cli("compile matmul 20 20 20 --budget 0 -o m.bundle")
    if "elf" in line:
        shutil.copy(request.getfixturevalue("build_elf")(RACING), "race.elf")
    ended, out, _ = cli(f"{line} --json --trace t.json --html p.html")
    tracks, about = read_trace("t.json"), json.loads(Path("t.json").read_text())["otherData"]
    assert ended == status
    assert tracks["host"]
    assert tracks["store"]
    assert json.loads(out).get("cycles") in (about["cycles"], None)
    assert f">{about['cycles']:,}<" in Path("p.html").read_text("utf-8")
    marked = [e["name"] for e in tracks["findings and notes"] if "args" in e]
    assert marked == [finding] * bool(finding)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("matmul 4 4 4 --trace absent/t.json", "no directory"),
        ("matmul 4 4 4 --html .", "directory"),
        ("matmul 4 4 4 --trace x --html x", "same file"),
        ("matmul 4 4 4 -o x --html x", "same file"),
        ("replay race.npz --trace race.npz", "same file"),
        ("replay race.npz race.npz --html p.html", "one run"),
        ("replay absent.npz --html p.html", "absent.npz"),
        ("run race.npz --html race.npz", "same file"),
    ],
)
def test_a_bad_file_is_refused_before_the_run(cli, line, cause):
    status, out, err = cli(line)
    assert (status, out) == (2, "")
    assert cause in err
    assert [path.name for path in Path().iterdir()] == ["race.npz"]


def test_a_network_s_layers_keep_their_names(cli, read_trace, parse):
    names = ["</script><b>one", "two &amp;"]
    Path("net.csv").write_text("Layer,M,N,K\n" + "".join(f"{name},20,20,20\n" for name in names))
    status, out, _ = cli("net net.csv --budget 0 --json --trace t.json --html p.html")
    cycles = [layer["cycles"] for layer in json.loads(out)["layers"]]
    spans = [(e["name"], e["ts"], e["dur"]) for e in read_trace("t.json")["layers"]]
    assert (status, spans) == (0, list(zip(names, (0, cycles[0]), cycles, strict=True)))
    card = gk.run_network(gk.load_network("net.csv"), budget=0)._repr_html_()
    for page in map(parse, (Path("p.html").read_text("utf-8"), card)):
        assert {*names, f"{cycles[0]:,}"} <= set(page.texts["td"])
        assert "b" not in page.tags
