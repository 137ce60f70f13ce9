"""Metrics, the protocols that apply them, and validation splits."""
