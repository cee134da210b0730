"""The exceptions that every package shares."""


class GemminiError(Exception):
    """The base of every error that gemmini-sim raises for bad input or a bad program."""


class ConfigWarning(UserWarning):
    """A configuration is usable, but may not describe the hardware that was meant."""


class CommandError(GemminiError):
    """A command was refused, and had no effect. Those before it have run."""

    def __init__(self, index: int, disassembly: str, rule: str, cause: str, where: str) -> None:
        super().__init__(index, disassembly, rule, cause, where)
        self.index = index
        """The command's position among all that the machine has run."""
        self.disassembly = disassembly
        self.rule = rule
        self.cause = cause
        self._where = where

    def __str__(self) -> str:
        command = f"command {self.index} ({self.disassembly}) {self._where}".rstrip()
        return f"{command}: {self.rule}; {self.cause}"
