"""Gradient training, shared by every network: the trainer and its loop, losses, samplers and optimisers.

A fit is a sequence of stages: any pre-training, then `train`, and then `finish`. The model's `Learner` plans
them, and `loop.train_stage` runs each. That calls `Trainer.train_epoch` for every epoch, and leaves early
stopping, checkpoints, progress and pruning to callbacks.

**Validation.** A tenth of the log is held out. A large log gives about 50,000 rows, or 1% if that is more. To
keep validation near 15% of the work, each epoch is scored on a seeded sample of at least 500 users and, for a
large catalogue, against a sample of at least 5,000 items. Under `schedule=linear` later epochs are steadier,
so a later one counts as the best if it is within a standard error of the top score. With under 100 validation
users, `context-ncf` allows three standard errors in ranking.

**Finishing.** Training goes on from the best epoch at a quarter of the rates, with one pass for every four
epochs up to that one, rounded up. A pass has all the held-out rows and a fresh sample of the others, so that
finishing takes about a quarter as many examples as those epochs did. Ids that occur only in held-out rows
start at the mean of the other embeddings.

`context-ncf` and `sasrec` depend most on the latest rows. When those were held out, they finish at half the
rates, or at a quarter if early stopping went back to an earlier epoch. In ranking they make three passes over
the whole log for every ten epochs, since rows that are repeated more than others are overfitted. For ratings
they make one smaller pass for each epoch.

**The compiled step.** On a CPU, `mf`, `gmf`, `mlp` and `neumf` get their gradients from Numba loops. PyTorch
takes over for `fusion=additive`, `mf` on cosines, `bsl`, `logq`, shared pools, samplers that choose by score,
and ratings. NGCF's layer is compiled too, on graphs of 512 nodes or more. `context-ncf` encodes a request
once for up to four rows of a basket, except for ratings, for another loss than the softmax, and for negatives
that are not shared or are `unconsumed`.
"""
