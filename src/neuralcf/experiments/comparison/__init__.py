"""Compare models on one split: the runs, their cache, the significance tests, the tables and the report.

**The split.** With a given test part, validation rows are held out in the way that the test rows seem to have
been: by `time` if they all follow the training rows, by `last` if each user's follow that user's, and
otherwise at `random`.

**The models.** With no model named, these run in order, as far as they suit the log:

- For ranking: `trending`, `graph-filter`, `itemknn`, `ials`, `ease`, `blend`, `bpr`, `context-ncf`, `neumf`,
  `lightgcn`, `ngcf`. `ease` needs its table to fit in memory, and at most 25,000 items, since its time grows
  with their cube.
- For ratings: `mf`, `svdpp`, `neumf`, `context-ncf`, `lightgcn`, `gcmc`.

The budget of 400 s counts training and scoring, and a reused run counts for the time that it first took. A
model starts only if the time left is at least twice that of the slowest model so far, or if no personalised
model has finished yet. It then runs to its end, so a model that is far slower than those before it overruns
the budget.

A setting or a preset applies to the models that have it. It is an error if none has the setting, or if one
refuses its value. In a replay, `trending` gets the half-life that suits live use unless one is given, and a
blend's members are not ablated.

**The tests.** A model's interval is Student's, over users. The interval of its difference from the best comes
from 2,000 bootstrap samples of users. The difference is tested with a two-sided paired test, under Holm's
correction. That is an exact binomial test if all the users' differences that are not 0 have one size, an
exact sign-flip test if 12 users or fewer differ, and otherwise a t-test. The verdict names a winner only if
every p is below 0.05 and at least 30 users were scored, and calls it clear only below 0.01. Among tied runs
it advises the best, and offers any that trains in under half the time.

**The costs.** Training time covers validation and any search, but not start-up or compiling. The time for a
list is that of a batch of up to 256 lists of 10, divided by their number.

**The cache.** A run is reused if all these are unchanged: the data, the way of validating, the model, its
settings, the seed, the protocol, and the package's source apart from its commands, report and studies.
Threads do not count, so a reused run shows the times that it first had. The files hold no user's id and no
weights.

**The result.** `data` has `name`, the sizes of `train` and `test`, `test_source` (`split`, `official` or
`given`), `by` and `description`. Each of `groups` has `users`, `fewest` and `most`. Each row of `models` has
these keys:

- `label`, `model`, `preset`, `varied` and `settings` say what was run.
- `metrics` and `intervals` are by metric, and `by_k` has every metric at every k of the plot.
- `against_best` has `difference`, `interval`, `p`, `p_uncorrected` and `test`. It is null for the best run.
- `shortlist`, `parameters`, `train_seconds`, `list_seconds`, `threads` and `reused` give the costs.
- `by_activity` has the `metrics` of each group, and the `interval` of the deciding one.
- `epochs` and `validation` are as in the JSON of `train`.
- `embeddings` has the map's share of the `variance`, and `closeness`, the mean cosine of a user and their
  training items.
- `ablations` has, for each member of a blend, the `difference` in NDCG@10 on up to 1,000 test users with its
  weights at 0, and its `standard_error`.
- `published` has the published `metrics` and their `source`. Only `reproduce` fills it in.
"""
