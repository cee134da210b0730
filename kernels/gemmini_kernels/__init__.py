"""Operators for Gemmini, each a schedule with a numpy reference."""
