"""Public data sets that can be read by name."""
