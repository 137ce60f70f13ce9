"""What every model with a network shares. `learner.py` and `live.py` need PyTorch, and the rest does not."""
