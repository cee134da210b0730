"""A cycle-approximate simulator of the Gemmini accelerator."""
