"""The scorers, the registry that names them, and the wrappers that compose them."""
