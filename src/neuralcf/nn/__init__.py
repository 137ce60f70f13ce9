"""The PyTorch parts that inference needs: the network interface, sparse products and losses."""
