"""Running compiled modules on a machine: kernels, the JIT and bundles."""
