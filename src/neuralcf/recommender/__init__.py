"""The public `Recommender`: fitting, requests, updates and the model file."""
