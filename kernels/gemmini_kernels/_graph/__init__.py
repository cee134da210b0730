"""The graph that front ends produce, and its assembly into one module."""
