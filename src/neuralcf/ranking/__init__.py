"""The `Scorer` interface, and the way from scores to filtered top-k lists."""
