"""Bytes that reach the host other than by a load or a store go through the race check too."""

import pytest

from gemmini_sim import HazardError, run_elf

SETUP = """static volatile long T[32] __attribute__((aligned(4096))), U[32];
    char *page = (char *)(argc ? host_call(222, 0L, 4096L, 3L, 0x22L, -1L, 0L) : 0);
    U[0] = (long)T; U[1] = 4; config_ld(16); config_st(16); mvin(0, 0); fence();"""
BARE_SETUP = "static volatile long T[32]; config_ld(16); config_st(16); mvin(0, 0); fence();"
# The move, the call, and the finding.
SHARED = {
    "write": ("mvout(T, 0)", "64, 1L, T, 16L", "host-read"),
    "read under an mvout": ("mvout(T, 0)", "63, 0L, T, 16L", "host-write"),
    "read under an mvin": ("mvin(T, 0)", "63, 0L, T, 16L", "host-write"),
    "fstat": ("mvin(T, 0)", "80, 1L, T", "host-write"),
}
BARE = SHARED | {"getmainvars": ("mvin(T, 0)", "2011, T, 256L", "host-write")}
USER = SHARED | {
    "writev's data": ("mvout(T, 0)", "66, 1L, U, 1L", "host-read"),
    "writev's table": ("mvout(U, 0)", "66, 1L, U, 1L", "host-read"),
    "readv": ("mvin(T, 0)", "65, 0L, U, 1L", "host-write"),
    "a path": ("mvout(T, 0)", "56, -100L, T, 0L", "host-read"),
    "clock_gettime": ("mvin(T, 0)", "113, 0L, T", "host-write"),
    "getrandom": ("mvin(T, 0)", "278, T, 8L, 0L", "host-write"),
    "munmap": ("mvout(page, 0)", "215, page, 4096L", "host-write"),
    "madvise": ("mvin(page, 0)", "233, page, 4096L, 4L", "host-write"),
}
CASES = [
    pytest.param(user, *case, id=f"{name}, {'user' if user else 'bare'}")
    for user, cases in ((False, BARE), (True, USER))
    for name, case in cases.items()
]


def kinds(path):
    return [finding.kind for finding in run_elf(path, stdin=b"line\n").report.hazards]


@pytest.mark.parametrize(("user", "move", "call", "kind"), CASES)
def test_a_call_needs_a_fence(program, user, move, call, kind):
    def build(between):
        setup = SETUP if user else BARE_SETUP
        return program(f"{setup} {move}; {between} host_call({call}); fence();", user=user)

    assert kinds(build("")) == [kind]
    assert kinds(build("fence();")) == []


def test_a_raise_comes_before_the_bytes_are_printed(program, run):
    path = program(f"{BARE_SETUP} mvout(T, 0); host_call(64, 1L, T, 16L);")
    assert run("--hazards", "raise", path)[:2] == (3, "")
    with pytest.raises(HazardError, match=r"host, 16 bytes at byte 0 of T, in host_call"):
        run_elf(path, hazards="raise")


def test_a_path_ends_at_its_zero(program):
    body = f"{SETUP} T[0] = 'a'; mvout(T + 1, 0); host_call(56, -100L, T, 0L); fence();"
    assert kinds(program(body, user=True)) == []


@pytest.mark.parametrize(
    ("move", "instruction", "kind"),
    [
        ("mvout", "lr.d zero, (%0)", "host-read"),
        ("mvout", "amoadd.d zero, zero, (%0)", "host-write"),
        ("mvin", "amoswap.w zero, zero, (%0)", "host-write"),
    ],
)
def test_an_atomic_is_an_access(program, move, instruction, kind):
    body = f'{BARE_SETUP} {move}(T, 0); __asm__ volatile("{instruction}" : : "r"(T)); fence();'
    assert kinds(program(body)) == [kind]


@pytest.mark.parametrize("first", ["", "call();"], ids=["new code", "code that has run"])
def test_a_fetch_is_a_read(program, first):
    def build(between):
        return program(f"""static volatile short code[128] = {{0x8082}};  /* ret */
            void (*call)(void) = (void (*)(void))code;
            config_ld(16); config_st(16); mvin(code, 0); fence(); {first}
            mvout(code, 0); {between} call(); fence();""")

    assert kinds(build("")) == ["host-read"]
    assert kinds(build('fence(); __asm__ volatile("fence.i");')) == []
