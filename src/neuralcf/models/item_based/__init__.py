"""Models whose scores are a linear function of the user's history."""
