"""The PyTorch parts that every network shares: the interface, sparse products and losses."""
