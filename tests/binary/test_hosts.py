"""HTIF and system calls, and the command around them."""

import json

import pytest

from gemmini_sim import GemminiError, run_elf

ECHO = 'for (int i = 1; i < argc; i++) print(argv[i]), print("|");'


def numbers(path, **options):
    return [int(word) for word in run_elf(path, **options).stdout.split()]


@pytest.mark.parametrize("user", [False, True])
def test_console_and_exit_status(program, user):
    body = """char line[16] = {0}; host_call(63, 0L, line, 15L); print(line);
        host_call(64, 2L, "aside", 5L); return 42;"""
    result = run_elf(program(body, user=user), stdin=b"hello\n")
    assert (result.exit_status, result.stdout, result.stderr) == (42, b"hello\n", b"aside")


def test_the_console_device_and_a_negative_status(program):
    body = """extern volatile long tohost, fromhost;
        tohost = 0x0100L << 48; while (!fromhost);
        tohost = 0x0101L << 48 | ((fromhost & 255) + 1); while (tohost); return -1;"""
    result = run_elf(program(body), stdin=b"a")
    assert (result.exit_status, result.stdout) == (-1, b"b")


def test_bare_metal_can_ask_for_its_arguments(program):
    body = """long words[128]; host_call(2011, words, 1024L);
        argc = words[0]; argv = (char **)words + 1;"""
    assert run_elf(program(body + ECHO), args=["a", "b c"]).stdout == b"a|b c|"


def test_a_process_finds_its_thread_local_data_through_the_auxiliary_vector(program):
    body = """static __thread volatile long local = 77;
        long *entry = (long *)argv + argc + 2, values[32];
        for (; entry[0]; entry += 2) values[entry[0]] = entry[1];
        for (long i = 0, *header = (long *)values[3]; i < values[5]; i++, header += values[4] / 8)
          if ((int)header[0] == 7) __asm__ volatile("mv tp, %0" : : "r"(header[2]) : "memory");
        print_number(local); print_number(values[6]); print_number((long)(argv - 1) % 16);"""
    assert numbers(program(body, user=True), args=["x"]) == [77, 4096, 0]


def test_memory_that_is_given_back_returns_as_zeros(program):
    body = """print_number(host_call(230, 3L));
        volatile char *heap = (char *)host_call(214, 0L);
        for (int i = 0; i < 2; i++) {
          volatile char *block = (char *)host_call(222, 0L, 1L << 24, 3L, 0x22L, -1L, 0L);
          host_call(214, heap + 9000);
          print_number(block[70000] + heap[8000]);
          block[70000] = heap[8000] = 1;
          host_call(215, block, 1L << 24); host_call(214, heap);
        }
        print_number(host_call(222, 0L, 1L << 60, 3L, 0x22L, -1L, 0L));
        print_number(host_call(64, 1L, heap, 1L));"""
    assert numbers(program(body, user=True)) == [0, 0, 0, -12, -14]


def test_time_is_the_models_and_the_report_covers_the_whole_program(program):
    body = """config_ld(16); while (cycles() < 50000);
        long time[2]; host_call(113, 0L, time); print_number(time[1]);"""
    result = run_elf(program(body, user=True))
    report = result.report
    assert 50_000 <= int(result.stdout) < report.cycles < 55_000
    assert {sum(spent.values()) for spent in report.units.values()} == {report.cycles}


@pytest.mark.parametrize("user", [False, True])
def test_an_unknown_call_returns_enosys_and_warns_once(program, user):
    body = "for (int i = 0; i < 3; i++) print_number(host_call(i ? 220 : 9999));"
    result = run_elf(program(body, user=user))
    assert (result.exit_status, result.stdout) == (0, b"-38\n" * 3)
    assert result.stderr.decode().splitlines() == [
        "warning: unsupported system call 9999: it returns ENOSYS",
        "warning: unsupported system call 220 (clone): it returns ENOSYS",
    ]


def test_a_sleep_moves_the_clock_on_but_not_the_processors_time(program):
    body = """long hour[2] = {3600, 500}, until[2] = {7200, 0}, bad[2] = {0, 1000000000}, now[2];
        config_ld(16); host_call(101, hour, 0L); host_call(113, 1L, now); print_number(now[0]);
        host_call(115, 1L, 0L, hour, 0L); print_number(host_call(1062, 0L));
        host_call(115, 1L, 1L, until, 0L); print_number(host_call(1062, 0L));
        host_call(113, 2L, now); print_number(now[0]); print_number(host_call(101, bad, 0L));
        static char A[256]; mvin(A, 0); fence();"""
    assert numbers(program(body, user=True)) == [3600, 7200, 7200, 0, -22]
    with pytest.raises(GemminiError, match="still running"):
        run_elf(program(body, user=True), max_cycles=10**6)


def test_a_process_is_on_cpu_0(program):
    body = """int place[3] = {5, 5, 5}; print_number(host_call(168, place, place + 1));
        for (int i = 0; i < 3; i++) print_number(place[i]);"""
    assert numbers(program(body, user=True)) == [0, 0, 0, 5]


def test_a_process_can_flush_the_code_that_it_writes(program):
    body = """int *code = (int *)host_call(222, 0L, 4096L, 7L, 0x22L, -1L, 0L);
        for (int i = 1; i < 3; i++) {
          code[0] = 0x513 | i << 20; code[1] = 0x8067;  /* li a0, i; ret */
          host_call(259, code, code + 2, 0L); print_number(((long (*)(void))code)());
        }"""
    assert numbers(program(body, user=True)) == [1, 2]


def test_a_wait_for_another_thread_stops_the_run(program):
    with pytest.raises(GemminiError, match="threads are not modelled"):
        run_elf(program("int lock = 2; host_call(98, &lock, 128L, 2L, 0L);", user=True))


def test_spikes_command_line(program, run):
    path = program(ECHO + "return 9;", user=True)
    status, out, err = run(
        "--extension=gemmini", "--isa=RV64GC", "pk", path, "-shape", "--", "--log"
    )
    assert (status, out) == (9, "-shape|--log|")
    assert "no paging" in err


@pytest.mark.parametrize(
    "option",
    ["--isa=rv32gc", "--isa=rv64garbage", "-p", "--extension=hwacha", "--bogus", "--log=/"],
)
def test_a_bad_option_exits_2(program, run, option):
    status, out, err = run(option, program('print("ran");'))
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_an_output_cannot_replace_the_program(program, run):
    path = program("")
    assert run("--report", path, path)[0] == 2
    assert run_elf(path).exit_status == 0


def test_json_and_the_report_file(program, run, tmp_path):
    path, saved = program('print("hi"); for (;;);'), tmp_path / "report.json"
    status, out, _ = run(path, "--json", "--report", saved, "--max-cycles", 9000)
    printed, stored = json.loads(out), json.loads(saved.read_text())
    assert (status, printed.pop("stdout"), stored.pop("version")) == (2, "hi", 1)
    assert printed == stored
    assert (stored["exit_status"], stored["mode"]) == (None, "bare-metal")
    assert 9000 <= stored["cycles"] < 9100


def test_the_log_has_every_command_in_order(program, run, tmp_path):
    body = """static char A[256]; config_ld(16);
        for (int i = 0; i < 20000; i++) mvin(A, i % 64 * 16);
        fence();"""
    assert run("--log", tmp_path / "log", program(body))[0] == 0
    rows = [line.split() for line in (tmp_path / "log").read_text().splitlines()[2:]]
    assert [int(row[0]) for row in rows] == list(range(20002))
    for row in rows[1:-1]:
        offered, accepted, issued, completed = map(int, row[1:5])
        assert offered <= accepted < issued < completed <= int(rows[-1][2])
    assert (rows[1][6], rows[-1][6]) == ("mvin", "fence")


def test_a_log_can_share_a_redirected_stdout(program, run):
    _, out, _ = run("--log", "/dev/stdout", program('config_ld(16); print("mine\\n");'))
    assert "mine\n" in out
    assert "config_ld" in out
