"""Parse times and numbers as people write them."""
