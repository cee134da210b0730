"""Timing one workload on many configurations."""
