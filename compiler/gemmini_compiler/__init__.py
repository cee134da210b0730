"""A tiling compiler for Gemmini."""
