"""Negative sampling, and the mining of hard negatives."""
