"""Where a `Config` comes from: presets and files."""

from gemmini_sim._builds.presets import preset

__all__ = ["preset"]
