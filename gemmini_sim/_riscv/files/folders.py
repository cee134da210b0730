"""The folders that a program may use, and the resolution of its paths within them."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from gemmini_sim._riscv.host import Errno, Failure

_MOST_LINKS = 40


class OutOfBounds(Exception):
    """A path leaves the folders. `path` is where it seems to lead, from its text alone."""

    def __init__(self, path: Path) -> None:
        self.path = path


class Folders:
    """Some folders and all that is under them.

    A path is walked one name at a time, as the kernel would. The walk stops before it looks at
    anything outside, so that no error tells whether a file is there.
    """

    def __init__(self, folders: Iterable[Path]) -> None:
        self._roots: list[Path] = []
        self._approaches: set[Path] = set()
        """The folders and links on the way to a root, through which a path may pass."""
        for folder in folders:
            self._roots.append(self._walk(str(folder), follows=True, is_root=True))

    def holds(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self._roots)

    def resolve(self, path: str, *, follows: bool) -> Path:
        """Where an absolute path leads, without links: in the folders, or on the way to one.

        The last name need not exist. If it is a link, it is followed only if `follows`.
        """
        return self._walk(path, follows=follows, is_root=False)

    def _walk(self, path: str, *, follows: bool, is_root: bool) -> Path:
        at, names, links = Path("/"), path.split("/")[::-1], 0
        while names:
            if (name := names.pop()) in ("", ".", ".."):
                at = at.parent if name == ".." else at
                continue
            step = at / name
            if is_root:
                self._approaches.add(step)
            elif step not in self._approaches and not self.holds(step):
                raise OutOfBounds(Path(os.path.normpath(step.joinpath(*reversed(names)))))
            try:
                mode = step.lstat().st_mode
            except FileNotFoundError:
                if names:
                    raise
                return step
            if stat.S_ISLNK(mode) and (names or follows):
                if (links := links + 1) > _MOST_LINKS:
                    raise Failure(Errno.ELOOP)
                target = os.readlink(step)  # noqa: PTH115
                names += target.split("/")[::-1]
                at = Path("/") if target.startswith("/") else at
            elif names and not stat.S_ISDIR(mode):
                raise Failure(Errno.ENOTDIR)
            else:
                at = step
        return at
