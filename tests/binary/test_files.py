"""A program's files, as a process and through HTIF."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gemmini_sim import GemminiError, HazardError, run_elf

ENOENT, EBADF, EACCES, EEXIST, ENODEV, ENOTDIR, EINVAL, EMFILE = (
    -2,
    -9,
    -13,
    -17,
    -19,
    -20,
    -22,
    -24,
)
ERANGE, ELOOP = -34, -40

# The same names for a call in either convention. In HTIF's, a path is followed by its length.
HEAD = r"""
#include "support.h"
#ifdef HTIF
extern volatile long tohost, fromhost;
static __attribute__((noinline)) long
proxy(long n, long a, long b, long c, long d, long e, long f, long g) {
  long words[] = {n, a, b, c, d, e, f, g};
  __asm__ volatile("" : : "r"(words) : "memory");
  tohost = (long)words; while (!fromhost); fromhost = 0;
  __asm__ volatile("" : : "r"(words) : "memory");
  return words[0];
}
static long size(const char *path) { long n = 0; while (((volatile char *)path)[n++]); return n; }
#define request(n, a, b, c, d, e, f, g, ...) \
  n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f), (long)(g)
#define call(...) proxy(request(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0))
#define PATH(path) path, size(path)
#else
#define call(...) host_call(__VA_ARGS__, 0L, 0L)
#define PATH(path) path
#endif
#define HERE -100L
#define CREATE 0102L
#define FOLDER 0200000L
#define openat(at, path, flags) call(56, at, PATH(path), (long)(flags), 0644L)
#define open(path, flags) openat(HERE, path, flags)
#define close(fd) call(57, fd)
#define read(fd, to, n) call(63, fd, to, (long)(n))
#define write(fd, from, n) call(64, fd, from, (long)(n))
#define lseek(fd, to, whence) call(62, fd, (long)(to), (long)(whence))
#define stat(path) call(79, HERE, PATH(path), status, 0L)
#define lstat(path) call(79, HERE, PATH(path), status, 0x100L)
#define statx(path) call(291, HERE, PATH(path), 0L, 0x7ffL, status)
#define access(path) call(48, HERE, PATH(path), 4L)
#define mkdir(path) call(34, HERE, PATH(path), 0755L)
#define unlink(path) call(35, HERE, PATH(path), 0L)
#define rmdir(path) call(35, HERE, PATH(path), 0x200L)
#define rename(old, new) call(38, HERE, PATH(old), HERE, PATH(new))
#define link(old, new, flags) call(37, HERE, PATH(old), HERE, PATH(new), (long)(flags))
#define readlink(path) call(78, HERE, PATH(path), text, 4096L)
#define chdir(path) call(49, path)
#define mmap(n, protection, flags, fd, at) call(222, 0L, (long)(n), protection, flags, fd, at)
#define show print_number
long status[32], fd;
char text[4096];
"""
BOTH = pytest.mark.parametrize("user", [False, True], ids=["htif", "process"])


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """The current folder, which has a file, and links to the folder beside it."""
    work, outside = tmp_path / "desk", tmp_path / "outside"
    (work / "sub").mkdir(parents=True)
    outside.mkdir()
    (work / "input").write_text("0123456789")
    (outside / "file").write_text("private")
    for name, target in {
        "alias": "input",
        "loop": "loop",
        "to_file": outside / "file",
        "to_folder": "../outside",
        "dangling": "../outside/absent",
        "sub/up": "..",
    }.items():
        (work / name).symlink_to(target)
    monkeypatch.chdir(work)
    return work


@pytest.fixture
def build(build_elf):
    def build(body, user=True):
        text = f"{HEAD}int main(int argc, char **argv) {{ {body} return 0; }}"
        return build_elf(text, user=user, flags=[] if user else ["-DHTIF"])

    return build


@pytest.fixture
def check(build):
    """Make each call in turn, and compare the results. Gives the warnings."""

    def check(steps, user=True, **options):
        done = run_elf(build("".join(f"show({call});" for call, _ in steps), user), **options)
        results = map(int, done.stdout.split())
        assert [(call, result) for (call, _), result in zip(steps, results, strict=True)] == steps
        return done.stderr.decode()

    return check


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@BOTH
def test_reading_and_writing(check, user):
    steps = [
        ('fd = open("alias", 0)', 3),
        ("read(fd, text, 4)", 4),
        ("lseek(fd, -2, 2)", 8),
        ("read(fd, text + 4, 99)", 2),
        ("read(fd, text, 99)", 0),
        ("call(67, fd, text + 6, 2L, 5L)", 2),
        ("write(fd, text, 1)", EBADF),
        ("close(fd)", 0),
        ("close(fd)", EBADF),
        ('fd = open("sub/../output", CREATE)', 3),
        ("write(fd, text, 8)", 8),
        ('call(68, fd, "x", 1L, 1L)', 1),
        ("call(46, fd, 7L)", 0),
        ("call(80, fd, status) + status[6]", 7),
        ('write(open("output", 02001), "!", 1)', 1),
        ('open("output", CREATE | 0200)', EEXIST),
        ('open("absent", 0)', ENOENT),
        ('open("input/", 0)', ENOTDIR),
        ('open("input/../input", 0)', ENOTDIR),
        ('open("loop", 0)', ELOOP),
        ('open("alias", 0400000)', ELOOP),
    ]
    assert check(steps, user) == ""
    assert Path("output").read_text() == "0x23895!"


@BOTH
def test_names_and_folders(check, work, user):
    steps = [
        ('stat("alias") + status[6]', 10),
        ("status[11]", int(Path("input").stat().st_mtime)),
        ('lstat("to_folder") + status[6]', len("../outside")),
        ('statx("input") + status[5]', 10),
        ("status[14]", int(Path("input").stat().st_mtime)),
        ('access("input")', 0),
        ('access("absent")', ENOENT),
        ('readlink("alias")', 5),
        ('mkdir("new/")', 0),
        ('mkdir("new")', EEXIST),
        ('mkdir("absent/new")', ENOENT),
        ('link("input", "new/copy", 0)', 0),
        ('fd = open("new", FOLDER)', 3),
        ('chdir("new")', 0),
        ('rename("../new", "../moved")', 0),
        ("call(17, text, 4096L)", len(f"{work}/moved") + 1),
        ("call(17, text, 3L)", ERANGE),
        ('openat(fd, "copy", 0)', 4),
        ('openat(4L, "copy", 0)', ENOTDIR),
        ('chdir("copy")', ENOTDIR),
        ('chdir("../../desk")', 0),
        ('unlink("input")', 0),
        ('unlink("sub/up")', 0),
        ('rmdir("sub/.")', EINVAL),
        ('rmdir("sub")', 0),
    ]
    assert check(steps, user) == ""
    assert (Path.cwd(), Path("moved/copy").read_text()) == (work, "0123456789")
    assert not any(map(os.path.lexists, ["input", "sub", "new"]))


@BOTH
@pytest.mark.parametrize("way", ["../outside", "{outside}", "to_folder", "sub/up/../outside"])
def test_no_call_reaches_outside_until_it_is_mounted(check, work, user, way):
    outside = work.with_name("outside")
    way, before = way.format(outside=outside), snapshot(work.parent)
    calls = [
        *(
            f'{name}("{way}/{file}")'
            for file in ("file", "absent/x")
            for name in ("stat", "access")
        ),
        *(f'{name}("{way}/file")' for name in ("lstat", "statx", "readlink", "unlink", "rmdir")),
        *(f'open("{way}/file", 01001)', f'open("{way}/new", CREATE)', f'mkdir("{way}/new")'),
        *(f'chdir("{way}")', f'open("{way}", FOLDER)', f'open("{way}/../desk/input", 0)'),
        *(f'rename("{way}/file", "mine")', f'rename("input", "{way}/file")'),
        *(f'link("{way}/file", "mine", 0)', f'link("input", "{way}/new", 0)'),
    ]
    assert "--mount DIR" in check([(call, EACCES) for call in calls], user)
    assert snapshot(work.parent) == before
    steps = [(f'read(open("{way}/file", 0), text, 99)', 7), (f'mkdir("{way}/new")', 0)]
    assert check(steps, user, mounts=[outside]) == ""


@BOTH
def test_links_descriptors_and_moves_lead_no_further(check, work, user):
    before = snapshot(work.with_name("outside"))
    steps = [
        ('open("to_file", 0)', EACCES),
        ('open("dangling", CREATE)', EACCES),
        ('stat("dangling")', EACCES),
        ('link("to_file", "mine", 0x400)', EACCES),
        ('link("to_file", "mine", 0)', 0),
        ('open("mine", 0)', EACCES),
        ('open("..", FOLDER)', EACCES),
        ('stat("/")', EACCES),
        ('open("../desk2", CREATE)', EACCES),
        ('rename("../desk", "sub/desk")', EACCES),
        ('openat(open(".", FOLDER), "../outside/file", 0)', EACCES),
        # A link that led inside leads outside once it is moved.
        ('rename("sub/up", "up")', 0),
        ('open("up/outside/file", 0)', EACCES),
        # A link takes the place of a folder that is open and current.
        ('fd = open("sub", FOLDER)', 4),
        ('chdir("sub") + rmdir("../sub")', 0),
        (f'rename("{work}/to_folder", "{work}/sub")', 0),
        ('openat(fd, "file", 0)', EACCES),
        ('open("file", 0)', EACCES),
    ]
    check(steps, user)
    assert snapshot(work.with_name("outside")) == before


def test_a_moved_link_cannot_send_the_report_outside(build, run):
    status, _, err = run("--report", "report", build('return rename("to_file", "report");'))
    assert (status, Path("to_folder/file").read_text()) == (2, "private")
    assert "cannot write report" in err


def test_a_mount_may_be_named_through_a_link(build, run, work):
    (named := work.with_name("named")).symlink_to("outside")
    path = build("write(1L, text, read(open(argv[1], 0), text, 99));")
    for file in (named / "file", "to_file"):
        assert run("--mount", "sub", "--mount", "../named", path, file)[:2] == (0, "private")
    status, out, err = run("--mount", "input", path)
    assert (status, out, err) == (2, "", "error: cannot mount 'input': it is not a folder\n")
    with pytest.raises(GemminiError, match=r"^mounts is"):
        run_elf(path, mounts="sub")


def test_the_older_calls_of_pk(check):
    steps = [
        ('call(1030, "new", 0755L)', 0),
        ('call(1024, "new/file", CREATE, 0600L)', 3),
        ('call(1025, "input", "new/copy")', 0),
        ('call(1033, "new/copy", 4L)', 0),
        ('call(1038, "alias", status) + status[6]', 10),
        ('call(1039, "alias", status) + status[6]', 5),
        ('call(1026, "new/copy", 0x200L)', 0),
        ('call(1024, "to_file", 0L)', EACCES),
    ]
    check(steps)
    assert [(path.name, path.stat().st_mode & 0o777) for path in Path("new").iterdir()] == [
        ("file", 0o600)
    ]


def test_duplicates_share_an_offset_and_can_redirect_the_console(build):
    body = """fd = open("output", CREATE); long saved = call(23, 1L), other = call(25, fd, 0L, 9L);
        call(24, fd, 1L, 0L); close(fd); print("a");
        long parts[] = {(long)"bc", 2, (long)"d", 1}; call(66, other, parts, 2L);
        call(24, saved, 1L, 0L); show(other);
        for (int i = 0; i < 200; i++) fd = open("input", 0);
        show(fd);"""
    assert run_elf(build(body)).stdout.split() == [b"9", b"%d" % EMFILE]
    assert Path("output").read_text() == "abcd"


def test_a_folder_is_listed_in_order_a_little_at_a_time(build):
    body = """fd = open(".", FOLDER);
        for (long n; (n = call(61, fd, text, 64L)) > 0;)
          for (char *at = text; at < text + n; at += *(short *)(at + 16))
            print(at + 19), show(at[18]);"""
    listed = ".4 ..4 alias10 dangling10 input8 loop10 sub4 to_file10 to_folder10"
    assert run_elf(build(body)).stdout.decode().split() == listed.split()


def test_a_mapping_is_a_private_copy(check):
    data = bytes(range(251)) * 20_000
    Path("weights").write_bytes(data)
    steps = [
        ('fd = open("weights", 2)', 3),
        (f"(status[0] = mmap({len(data) - 4096}, 3L, 2L, fd, 4096L)) > 0", 1),
        ("call(233, status[0], 1L << 23, 4L)", 0),
        ("((char *)status[0])[0]++", data[4096]),
        (f"((char *)status[0])[{len(data) - 4097}]", data[-1]),
        (f"((char *)status[0])[{len(data) - 4096}]", 0),
        ("read(fd, status[0], 1L << 40) > 5000000", 1),
        ("mmap(99, 3L, 1L, fd, 0L)", ENODEV),
        ("mmap(99, 1L, 2L, 1L, 0L)", ENODEV),
        ("mmap(99, 1L, 2L, fd, 1L)", EINVAL),
    ]
    assert "shared, writable mmap" in check(steps)
    assert Path("weights").read_bytes() == data


@BOTH
def test_a_run_that_is_stopped_keeps_its_writes_and_closes_its_files(build, user):
    path = build('write(open("output", CREATE), "kept", 4); *(volatile int *)8 = 0;', user)
    run_elf(build("", user))
    descriptors = set(Path("/dev/fd").iterdir())
    with pytest.raises(GemminiError, match="wild address"):
        run_elf(path)
    assert (Path("output").read_text(), set(Path("/dev/fd").iterdir())) == ("kept", descriptors)


@BOTH
@pytest.mark.parametrize("call", ["read", "write"])
def test_a_transfer_is_checked_for_races(build, user, call):
    body = f'fd = open("input", 2); config_st(16); mvout(text, 0); {call}(fd, text, 4);'
    with pytest.raises(HazardError, match="text"):
        run_elf(build(body, user), hazards="raise")


GLIBC = r"""
#define _GNU_SOURCE
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
int main(int argc, char **argv) {
  char word[32]; struct stat status; int entries = 0;
  fscanf(fopen(realpath(argv[1], 0), "r"), "%s", word);
  mkdir("new", 0777); chdir("new");
  FILE *file = fopen("draft", "w"); fputs(word, file); fclose(file); rename("draft", "output");
  for (DIR *folder = opendir("."); readdir(folder);) entries++;
  stat("output", &status); usleep(2000000);
  printf("%s %ld %d %d\n", getcwd(0, 0), status.st_size, entries, sched_getcpu());
  if (!fopen("../to_file", "r")) perror("to_file");
}
"""


def test_a_program_that_uses_glibc(work):
    if not (compiler := shutil.which("riscv64-linux-gnu-gcc")):
        pytest.skip("there is no riscv64-linux-gnu-gcc")
    subprocess.run([compiler, "-static", "-w", "-xc", "-"], input=GLIBC.encode(), check=True)
    done = run_elf("a.out", args=[str(work / "alias")])
    assert done.stdout.decode() == f"{work}/new 10 3 0\n"
    warning, complaint = done.stderr.decode().splitlines()
    assert "../to_file" in warning
    assert (complaint, done.report.cycles // 10**9) == ("to_file: Permission denied", 2)
