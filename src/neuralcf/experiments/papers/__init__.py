"""The studies of the NCF and NGCF papers as saved comparisons, with the published figures.

The NCF studies are decided by `hr@10`, against the authors' negatives where a set has them and otherwise
against 99 drawn ones. The NGCF studies are decided by `recall@20` over every item. A log with no official
split holds out each user's last item for NCF, and a random 20% of each user's items for NGCF.

An MLP for f factors is 4f-2f-f, as in the NCF paper's text, so `mlp` is set beside the published MLP-2. The
authors' code, which the preset `paper` follows in `train` and `tune`, has one layer more.

Where a study compares MF with NGCF, it has five runs, so that the graph's gain can be told from the loss's.
`bpr` is the paper's MF, and `mf` is `ngcf` with `depth=0`. Those two and `ngcf` use the paper's loss, BPR.
`mf loss=softmax` and `ngcf loss=softmax` use the loss that `train` uses.

Published figures appear for the official splits of `ml-1m-ncf`, `pinterest`, `gowalla`, `yelp2018` and
`amazon-book`, when no reading option is given. The two papers' figures are as other works quote them.
"""
