"""The `gemmini-sim` command."""
