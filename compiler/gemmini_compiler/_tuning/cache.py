"""The tuner's results on disk."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress

from gemmini_compiler._tuning.trials import Choice, Found
from gemmini_sim._files import cache_directory, write_atomically

_FORMAT = 1


def cached(
    key: str, stamp: str, kind: type[Choice], tune: Callable[[], Found[Choice]]
) -> Found[Choice]:
    """The result of `tune`, cached on disk under `key` and a `stamp` of the source code.

    An entry that is damaged, or cannot be written, costs only another search.
    """
    name = _digest(f"{_FORMAT} {stamp} {key}")
    path = cache_directory() / "tuning" / f"{name[:32]}.json"
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        stored = json.loads(path.read_bytes())
        if stored["digest"] == _digest(name + json.dumps(stored["tuned"])):
            return Found(**stored["tuned"] | {"choice": kind(**stored["tuned"]["choice"])})
    tuned = tune()
    fields = dataclasses.asdict(tuned)
    entry = {"version": _FORMAT, "key": key, "tuned": fields}
    entry["digest"] = _digest(name + json.dumps(fields))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as file:
            file.write(json.dumps(entry).encode())
    return tuned


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
