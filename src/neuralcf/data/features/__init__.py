"""Model inputs derived from a log: encoded attributes, text and trends."""
