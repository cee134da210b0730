"""Estimates of the host's cycles in compiled code."""
