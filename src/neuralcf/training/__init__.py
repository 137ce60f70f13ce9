"""Gradient training, shared by every network: the trainer and its loop, losses, samplers and optimisers."""
