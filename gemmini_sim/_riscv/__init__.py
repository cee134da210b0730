"""RISC-V programs: loading, running, system calls, and mapping addresses to source."""
