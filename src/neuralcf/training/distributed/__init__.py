"""Data-parallel training across processes and machines."""
