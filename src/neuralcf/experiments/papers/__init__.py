"""The studies of the NCF and NGCF papers as saved comparisons, with the published figures."""
