"""Generalised matrix factorisation, the multi-layer perceptron, and their fusion.

The defaults that follow the log, and their reasons:

- `factors` is the power of two nearest to 1.8 times the square root of the number of items, from 32 to 128,
  since a larger catalogue needs more directions. It is lowered, down to 32, where the tables would pass 2^26
  numbers, since they are most of the memory.
- `layers` is `64-32-16-8`, or has an input of twice `factors` with shared embeddings. The tower is paid for
  on every pair that is scored, so the width goes to the product.
- `epochs` is 12 million over the number of distinct pairs, from 4 to 20, so logs of middling size get about
  the same amount of work.
- `negatives` is 8, since the user's half of the work is done once for all of them. It is 1 for a sampler that
  chooses by score.

`preset="paper"` follows the authors' code: Adam at a constant rate, no weight decay and no pre-training.
`factors` and `layers` are separate, so change both to widen `neumf`.

With `pretrain=true`, a GMF and an MLP are trained and then joined to score `alpha s_GMF + (1 - alpha) s_MLP`.
Training goes on at `finetune_learning_rate`, with plain SGD as in the paper, or with
`finetune_optimizer=adam` as in its authors' example. Each stage runs for up to `epochs`. If no fine-tuned
epoch validates as well as the joined start, that start is kept.
"""
