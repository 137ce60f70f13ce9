"""Hyperparameter search: the search space, the sampler, the objective, and the study that records trials."""
