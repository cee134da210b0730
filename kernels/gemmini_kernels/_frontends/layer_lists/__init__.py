"""Lists of separate layers: the built-in ones, and SCALE-Sim topologies."""
