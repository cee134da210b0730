"""The three files of a model that is compiled to C."""

from contextlib import ExitStack
from pathlib import Path

from gemmini_compiler._driver import C_BANNER, WEIGHTS_TAG, Weights
from gemmini_sim import GemminiError
from gemmini_sim._files import open_output


class Library:
    def __init__(self, code: Path) -> None:
        """The user names only `code`, so the other two may replace only their own kind."""
        self._code, self._header = code, code.with_suffix(".h")
        self._weights = code.with_name(f"{code.stem}_weights.bin")
        self.weights = Weights(self._weights.name)
        self.files = {"the header": self._header, "the weights": self._weights}
        for path, start in (self._header, C_BANNER.encode()), (self._weights, WEIGHTS_TAG):
            if path.exists() and not _starts_with(path, start):
                raise GemminiError(
                    f"compiling to {code} also writes {path}, and a file of that name is not "
                    "gemmini-sim's: move it, or choose another name"
                )

    def write(self, code: bytes, header: str) -> None:
        """No file is replaced until all three are written."""
        contents = code, header.encode(), bytes(self.weights.data)
        with ExitStack() as stack:
            for path, data in zip((self._code, self._header, self._weights), contents, strict=True):
                stream = stack.enter_context(open_output(path))
                stream.write(data)
                stream.flush()


def _starts_with(path: Path, start: bytes) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as stream:
            return stream.read(len(start)) == start
    except OSError as error:
        raise GemminiError(f"cannot read {path}: {error.strerror}") from None
