"""The back ends: C, LLVM IR and bare-metal ELFs, from a module that is lowered to commands."""
