"""The numbers of RISC-V Linux's system calls, which pk and HTIF share."""

from collections.abc import Callable

from gemmini_sim._riscv.host import Errno

# Those that are emulated, and those that a program is most likely to try.
_NUMBERS = """
    getcwd 17  dup 23  dup3 24  fcntl 25  ioctl 29  mknodat 33  mkdirat 34  unlinkat 35
    symlinkat 36  linkat 37  renameat 38  statfs 43  truncate 45  ftruncate 46  faccessat 48
    chdir 49  fchdir 50  fchmod 52  fchmodat 53  openat 56  close 57  pipe2 59  getdents64 61
    lseek 62  read 63  write 64  readv 65  writev 66  pread64 67  pwrite64 68  preadv 69
    pwritev 70  pselect6 72  ppoll 73  readlinkat 78  newfstatat 79  fstat 80  fsync 82
    fdatasync 83  utimensat 88  exit 93  exit_group 94  set_tid_address 96  futex 98
    set_robust_list 99  nanosleep 101  setitimer 103  clock_gettime 113  clock_getres 114
    clock_nanosleep 115  sched_setaffinity 122  sched_getaffinity 123  sched_yield 124  kill 129
    tkill 130  tgkill 131  sigaltstack 132  rt_sigaction 134  rt_sigprocmask 135  times 153
    uname 160  getrlimit 163  setrlimit 164  getrusage 165  umask 166  prctl 167  getcpu 168
    gettimeofday 169  getpid 172  getppid 173  getuid 174  geteuid 175  getgid 176  getegid 177
    gettid 178  sysinfo 179  socket 198  connect 203  brk 214  munmap 215  mremap 216  clone 220
    execve 221  mmap 222  mprotect 226  msync 227  mlock 228  munlock 229  mlockall 230
    munlockall 231  madvise 233  perf_event_open 241  riscv_hwprobe 258  riscv_flush_icache 259
    wait4 260  prlimit64 261  renameat2 276  getrandom 278  statx 291  rseq 293  clone3 435
    faccessat2 439  open 1024  link 1025  unlink 1026  mkdir 1030  access 1033  stat 1038
    lstat 1039  time 1062  getmainvars 2011
""".split()  # noqa: SIM905
NAMES = dict(zip(map(int, _NUMBERS[1::2]), _NUMBERS[::2], strict=True))


def unsupported(number: int, warn: Callable[[str], None]) -> int:
    """Warn of a call that is not emulated, and give its result."""
    name = f" ({NAMES[number]})" if number in NAMES else ""
    warn(f"unsupported system call {number}{name}: it returns ENOSYS")
    return -Errno.ENOSYS
