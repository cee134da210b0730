"""A package, so that the one of this name that xdsl installs does not hide it."""
