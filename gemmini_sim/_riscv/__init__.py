"""RISC-V programs: loading them, serving their requests, and naming their addresses."""
