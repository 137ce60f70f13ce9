"""Errors, run options, files and settings, on which every other package depends."""
