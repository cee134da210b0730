"""The instruction set: encodings, decoding and the rules that a command must keep."""
