"""Models that propagate embeddings over the user-item graph.

Users and items are the nodes, with an edge for each liked pair. E holds a vector for each node, and each of
`depth` layers makes a new E from the last. A score is the dot product of two nodes' combined layers. With A
the adjacency matrix, D the degrees, and LReLU of slope 0.2, the next E is:

```text
S = D^-1/2 A D^-1/2        T = (D + I)^-1 (A + I)

lightgcn             S E
ngcf                 LReLU((S + I) E W1 + (S E * E) W2)
equations=code       LReLU(T E W1 + b1) + LReLU((T E * E) W2 + b2), scaled to length 1 when combined
layer_type=svdpp     S E, with the layers summed
layer_type=gcmc      LReLU(T E W + b); a second affine map of each layer is combined, without the embeddings
layer_type=pinsage   ReLU([E ; D^-1 A ReLU(E Wn + bn)] W + b), scaled to length 1
```

`message_dropout` drops whole messages under the paper's NGCF equations, and single numbers of a layer's
output otherwise. `node_dropout` is drawn again in each layer. `edge_dropout` drops each direction of an edge
separately, once for all the layers of a step.

The defaults that follow the log, and their reasons:

- `epochs` is the square root of the number of pairs over 45, from 10 to 20. An epoch has the same number of
  steps at any size, and a larger graph needs more.
- `depth` is the number of `widths`, or else 1 for NGCF's layer as the paper writes it, and 3 for other
  layers. Under the default loss, one NGCF layer is as good as three, and quicker.
- `combine` is `mean`, which keeps the vector at one layer's width, so the loss and the ranking stay cheap. It
  is `sum` for `svdpp`, and must be `concat` for unequal widths.
- `negatives` is a shared pool of 256, or 512 beyond 20,000 items, drawn by popularity with `logq`. Hundreds
  of shared negatives cost one matrix product.
- `cosine` is on only for `loss=bsl`, which has no lower bound on dot products.

`preset="paper"` follows each paper's code, and takes hundreds of epochs. NGCF's has the rate and epochs for
Gowalla, and does not start from MF. Both draw one negative, so with `loss=softmax` give `negatives=auto` too.

`preset="softmax"` is the sampled softmax of Wu et al., ICDE 2024, with their values for LightGCN on Gowalla:
one layer, cosines at a temperature of 0.12, in-batch negatives and no logQ correction. Its batch is four
times theirs, at twice the rate, with 1,024 negatives and no L2 penalty.

Without logQ, training demotes popular items. In LightGCN an item's vector grows with its degree, so ranking
by dot products gives popularity back. NGCF's self-connection prevents that. NGCF's form of the preset
therefore draws negatives by a power of popularity, which demotes less, and has two layers, weight decay and a
falling rate. Those were chosen on a split of Gowalla's training part. It runs only 14 epochs, since two
layers cost more than one.
"""
