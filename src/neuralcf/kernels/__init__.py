"""Loops compiled by Numba. Each is tested against a slow, plain version of the same formula.

Numba is slow to import. `constants`, `shards` and `repeats` can be imported without it; the others cannot.
"""
