"""The blend: a network and some cheap signals, joined by weights that are fitted on validation rows."""
