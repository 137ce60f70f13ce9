"""The code that all models with a network share. Only `learner.py` and `live.py` need PyTorch."""
