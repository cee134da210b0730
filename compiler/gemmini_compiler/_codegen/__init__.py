"""From a function of loops and commands to code that runs."""
