"""The loop IR: immutable expressions and statements, and their text."""
