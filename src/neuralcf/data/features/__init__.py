"""Model inputs derived from a log: encoded attributes, histories and trends."""
