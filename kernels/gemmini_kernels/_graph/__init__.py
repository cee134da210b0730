"""Whole networks: how importers describe one, and how it is compiled and run."""
