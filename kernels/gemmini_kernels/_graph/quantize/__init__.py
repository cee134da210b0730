"""Quantising a float model: `prepare` it, `plan` what is rounded, `calibrate`, and rewrite it."""

from gemmini_kernels._graph.quantize.approximation import Approximation
from gemmini_kernels._graph.quantize.quantizing import Recipe, float_products, narrow, quantize

__all__ = ["Approximation", "Recipe", "float_products", "narrow", "quantize"]
