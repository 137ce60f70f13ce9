"""Trials of two models on real visitors: their arms, their statistics and their results."""
