"""Rewrites of a loop IR function, one a file. `_driver` gives their order."""
