"""SASRec: self-attention over the sequence of each user's items."""
