"""Negative sampling, and the mining of hard negatives.

Negatives are drawn again in each epoch. A user with nothing to draw is skipped, and it is an error if that is
every user.

`hard`, `mixgcf` and `dens` choose each negative among 4, 8 and 6 `candidates` by default. The last two choose
in each layer. The gates of `dens` are trained by a disentangling loss. Its choice turns from hard items to
irrelevant ones over `warmup` epochs, or over twice `epochs` if that is fewer, so a short run ends before it
favours easy items.

With `shared_negatives`, every 1,024 rows share one pool. That is the default of the graph family and
`context-ncf` under the `softmax` and `bsl` losses, except with those three samplers. Pools, `mixgcf` and
`dens` need scores that are dot products, so `mlp`, `neumf` and `mf` with biases refuse them.
"""
