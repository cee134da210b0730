"""Choosing among schedules by simulating them."""

from gemmini_compiler._runtime.cache import config_key
from gemmini_compiler._stamps import source_stamp
from gemmini_compiler._tuning.cache import cached
from gemmini_compiler._tuning.progress import Progress, progress_bar
from gemmini_compiler._tuning.trials import Candidate, Choice, Found, checked_budget

__all__ = [
    "Candidate",
    "Choice",
    "Found",
    "Progress",
    "cached",
    "checked_budget",
    "config_key",
    "progress_bar",
    "source_stamp",
]
