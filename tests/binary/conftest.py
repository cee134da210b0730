"""Short ways to build a C program and to run one."""

import pytest

from gemmini_cli import main


@pytest.fixture
def program(build_elf):
    """The ELF of a `main` with this body. The body starts on line 3."""

    def build(body, **options):
        head = '#include "support.h"\nint main(int argc, char **argv) {\n'
        return build_elf(f"{head}{body}\nreturn 0; }}\n", **options)

    return build


@pytest.fixture
def run(capfd):
    """`gemmini-sim run`, giving its status, stdout and stderr."""

    def command(*arguments):
        with pytest.raises(SystemExit) as end:
            main(["run", *map(str, arguments)])
        return end.value.code, *capfd.readouterr()

    return command
