"""The system calls that take a path."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gemmini_sim._isa.encoding import signed
from gemmini_sim._riscv.files.folders import Folders, OutOfBounds
from gemmini_sim._riscv.files.opened import CREATE, EXCLUSIVE, NO_FOLLOW, OpenFile, as_failures
from gemmini_sim._riscv.files.streams import pack_stat, times_of
from gemmini_sim._riscv.host import CURRENT_FOLDER, EMPTY_PATH, KEEP_LINK, Errno, Failure
from gemmini_sim._riscv.symbols import printable

if TYPE_CHECKING:
    from gemmini_sim._riscv.files import Files

_REMOVE_FOLDER, _FOLLOW_LINK = 0x200, 0x400
_NO_REPLACE = 1
_PERMISSIONS = 0o777
_BASIC_STATX_FIELDS = 0x7FF
_MOST_PATH_BYTES = 4095


def _pack_statx(status: os.stat_result) -> bytes:
    accessed, modified, changed = times_of(status)
    devices = status.st_rdev, status.st_dev
    return struct.pack(
        "<2I8x3IH2x3Q8xqI4x16xqI4xqI4x4I112x",
        *(_BASIC_STATX_FIELDS, status.st_blksize, status.st_nlink, status.st_uid, status.st_gid),
        *(status.st_mode, status.st_ino, status.st_size, status.st_blocks),
        *(*accessed, *changed, *modified),
        *(part for device in devices for part in (os.major(device), os.minor(device))),
    )


class Paths:
    """Serves them within the current folder and the mounts. The simulator's own folder stays put.

    A call gives a path as two arguments: the descriptor of a folder, and the address of a string.
    """

    def __init__(self, files: Files, mounts: Sequence[str]) -> None:
        self._files, self._memory = files, files.memory
        self._named = b""
        """The latest path, as the program gave it."""
        with as_failures():
            roots = [Path(mount).absolute() for mount in mounts]
            self._current: Path | None = None
            # The current folder may have been removed.
            with suppress(OSError):
                self._current = Path.cwd()
                roots.append(self._current)
                # Arguments may use the shell's name for it, which can pass through links.
                if (alias := Path(os.environ.get("PWD", ""))).samefile(self._current):
                    roots.append(alias.absolute())
            self._folders = Folders(roots)

    def call(self, name: str, a: int, b: int, c: int, d: int, e: int) -> int:
        try:
            with as_failures():
                return self._call(name, a, b, c, d, e)
        except OutOfBounds as error:
            named, reached = printable(self._named), printable(os.fsencode(error.path))
            self._files.warn(
                f"the program may not use {named}{'' if named == reached else f' ({reached})'}, "
                "which is outside the current folder; allow a folder with --mount DIR"
            )
            return -Errno.EACCES

    def _call(self, name: str, a: int, b: int, c: int, d: int, e: int) -> int:
        match name:
            case "openat":
                return self._open(a, b, c % 2**32, d & _PERMISSIONS)
            case "newfstatat":
                self._memory.write(c, pack_stat(self._stat(a, b, d)))
            case "statx":
                self._memory.write(e, _pack_statx(self._stat(a, b, c)))
            case "faccessat" | "faccessat2":
                path = self._file(a, b, follows=name == "faccessat" or not d & KEEP_LINK)
                if not path.is_symlink() and not os.access(path, c & 7):
                    path.stat()
                    return -Errno.EACCES
            case "readlinkat":
                # realpath tries each folder on the way, which gives away nothing new.
                target = os.readlink(os.fsencode(self._resolve(a, b, follows=False)))  # noqa: PTH115
                self._memory.write(c, target[:d])
                return len(target[:d])
            case "truncate":
                os.truncate(self._file(CURRENT_FOLDER, a), signed(b))
            case "mkdirat":
                # So does a program that makes a folder with its parents.
                if os.path.lexists(self._resolve(a, b, follows=False, is_folder=True)):
                    return -Errno.EEXIST
                self._entry(a, b, is_folder=True).mkdir(c & _PERMISSIONS)
            case "unlinkat" if c & _REMOVE_FOLDER:
                self._entry(a, b, is_folder=True).rmdir()
            case "unlinkat":
                self._entry(a, b).unlink()
            case "renameat" | "renameat2":
                old = self._entry(a, b)
                new = self._entry(c, d, is_folder=not old.is_symlink() and old.is_dir())
                return self._rename(old, new, e % 2**32 if name == "renameat2" else 0)
            case "linkat":
                old = self._file(a, b, follows=bool(e & _FOLLOW_LINK))
                os.link(old, self._entry(c, d), follow_symlinks=False)
            case "getcwd":
                if len(text := os.fsencode(self._folder(CURRENT_FOLDER)) + b"\0") > b:
                    return -Errno.ERANGE
                self._memory.write(a, text)
                return len(text)
            case "chdir":
                self._enter(self._file(CURRENT_FOLDER, a))
            case "fchdir":
                self._enter(self._open_folder(a))
        return 0

    def _folder(self, descriptor: int) -> Path:
        if (descriptor - CURRENT_FOLDER) % 2**32 == 0:
            if self._current is None:
                raise Failure(Errno.ENOENT)
            return self._current
        stream = self._files.stream(descriptor)
        if not (isinstance(stream, OpenFile) and stream.is_folder):
            raise Failure(Errno.ENOTDIR)
        return stream.path

    def _open_folder(self, descriptor: int) -> Path:
        return self._folders.resolve(str(self._folder(descriptor)), follows=False)

    def _resolve(
        self, folder: int, address: int, *, follows: bool, is_folder: bool = False
    ) -> Path:
        self._named = self._memory.string(address)
        if not 0 < len(self._named) <= _MOST_PATH_BYTES:
            raise Failure(Errno.ENAMETOOLONG if self._named else Errno.ENOENT)
        path = os.fsdecode(self._named)
        # The walk starts from the top, since a link may have taken the place of an open folder.
        path = path if path.startswith("/") else f"{self._folder(folder)}/{path}"
        return self._folders.resolve(path.rstrip("/") if is_folder else path, follows=follows)

    def _file(self, folder: int, address: int, *, follows: bool = True) -> Path:
        """A file or folder that may be read and written."""
        if not self._folders.holds(path := self._resolve(folder, address, follows=follows)):
            raise OutOfBounds(path)
        return path

    def _entry(self, folder: int, address: int, *, is_folder: bool = False) -> Path:
        """A name that may be made or removed. That changes its parent, so a root's cannot be."""
        path = self._resolve(folder, address, follows=False, is_folder=is_folder)
        if not self._folders.holds(path.parent):
            raise OutOfBounds(path)
        if self._named.rstrip(b"/").rpartition(b"/")[2] in (b".", b".."):
            raise Failure(Errno.EINVAL)
        return path

    def _open(self, folder: int, address: int, flags: int, mode: int) -> int:
        descriptor = self._files.free_descriptor()
        must_be_new = flags & CREATE and flags & EXCLUSIVE
        path = self._file(folder, address, follows=not (must_be_new or flags & NO_FOLLOW))
        self._files.streams[descriptor] = OpenFile(path, flags, mode)
        return descriptor

    def _stat(self, folder: int, address: int, flags: int) -> os.stat_result:
        if flags & EMPTY_PATH and not (address and self._memory.string(address)):
            if (folder - CURRENT_FOLDER) % 2**32:
                return self._files.stream(folder).stat()
            return self._open_folder(folder).lstat()
        return self._file(folder, address, follows=not flags & KEEP_LINK).lstat()

    def _enter(self, folder: Path) -> None:
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
        self._current = folder

    def _rename(self, old: Path, new: Path, flags: int) -> int:
        if flags > _NO_REPLACE:
            return -Errno.EINVAL
        if flags and os.path.lexists(new):
            return -Errno.EEXIST
        old.rename(new)

        def moved(path: Path) -> Path:
            return new / path.relative_to(old) if path.is_relative_to(old) else path

        self._current = self._current and moved(self._current)
        for stream in set(self._files.streams.values()):
            if isinstance(stream, OpenFile):
                stream.path = moved(stream.path)
        return 0
