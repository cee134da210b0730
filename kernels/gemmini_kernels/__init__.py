"""Operators for Gemmini, each a schedule in the compiler's language, on numpy arrays."""

from gemmini_kernels._matmul import matmul

__all__ = ["matmul"]
