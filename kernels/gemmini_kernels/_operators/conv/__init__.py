"""The 2-D convolution."""
