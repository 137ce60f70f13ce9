"""The command line, which parses arguments, calls the library and prints the result.

A command imports the library inside its function, so that `--help` loads nothing heavy.
"""

from neuralcf.cli.entry import main

__all__ = ["main"]
