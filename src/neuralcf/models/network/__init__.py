"""What every scorer with a PyTorch network shares: scoring, fold-in, shortlists and gradient training."""
