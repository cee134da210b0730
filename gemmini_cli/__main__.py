"""`python -m gemmini_cli`."""

from gemmini_cli import main

main()
