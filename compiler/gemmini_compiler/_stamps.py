"""A hash of a package's source, for the keys of cached results."""

import sys
from functools import cache

from gemmini_sim._host import hash_of_folder


@cache
def source_stamp(package: str) -> str:
    """It tells apart any two versions, released or not."""
    return hash_of_folder(sys.modules[package].__path__[0])
