"""Times and numbers, as people write them."""
