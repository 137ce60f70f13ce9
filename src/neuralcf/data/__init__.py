"""The containers of a log (`Interactions`, `Catalog`, `Vocabulary`), and its splits.

Every command imports this package, so it stays cheap to import. pandas, which brings Arrow's compute library
with it, is imported by the functions that use it.
"""
