"""A model that learns from each event as it comes."""
