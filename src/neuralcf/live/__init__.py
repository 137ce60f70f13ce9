"""The events that came after a model was trained, and the counts that follow them at once."""
