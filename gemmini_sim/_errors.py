"""The exceptions that every package shares."""


class GemminiError(Exception):
    """The base of every error that gemmini-sim raises for bad input or a bad program."""
