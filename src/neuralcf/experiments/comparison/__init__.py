"""Compare models on one split: the runs, their cache, the significance tests, the tables and the report."""
