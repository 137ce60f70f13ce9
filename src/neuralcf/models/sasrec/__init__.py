"""SASRec: self-attention over the sequence of each user's items.

Blocks of causal self-attention read a user's last `history_length` events, and an item's score is the dot
product of the last state with its embedding. A user has no embedding of their own. Events that share an
instant are shuffled. It differs from the paper in these ways:

- The loss is a softmax at every position. It covers the whole catalogue up to 1,000 items, and beyond that
  256 `negatives` drawn by popularity, with the logQ correction.
- Where under 1% of the events are repeats, a user's earlier items are left out of that softmax, so their
  scores mean little. `mask_seen=false` keeps them in.
- Each head's attention falls with distance, as in ALiBi, unless `recency_bias=false`.
- An epoch learns every event, and not only each user's latest. `history_length` is 16 to 64 by default, as
  the users' sequences need.
- Attention weights have no dropout, and the feed-forward layer is twice `factors` wide. By default `dropout`
  falls from 0.5 at 20 events for each item to 0.05 at 300.
"""
