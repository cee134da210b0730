"""Translating users' files to a network: ONNX, MLIR and layer lists."""
