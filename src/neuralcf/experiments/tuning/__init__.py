"""Hyperparameter search: the search space, the sampler, the objective, and the study that records trials.

**Scoring.** Every trial is scored on the validation rows and the sample of users that `train` would use with
the defaults. The metric is `rmse` for ratings, `stop_on` for a model that has it, and otherwise `ndcg@10`. A
trial stops early as training does, and skips the finishing passes. A log with under 100 usable validation
rows is refused. For a solved model that chooses a setting by itself, such as `ease`, trial 1 runs that search
too, and every later trial is one solve.

**Sampling.** After the defaults come five random draws, and then Optuna's TPE sampler chooses. A relative
range is taken around the value that the data and the trial's other settings lead to. `epochs` and
`batch_size` are searched only in a grid. A grid with no budget is run whole and in order, and under a budget
the sampler chooses among its points. Settings that move together, such as the `factors` and `layers` of
`neumf`, leave a grid together when one is fixed.

A setting that would have no effect is left out of a trial. A combination that the model refuses, or that was
tried before, is skipped and not counted. If the loss diverges or memory runs out, that trial fails and the
search goes on.

**Pruning.** Once four trials are complete, a trial is pruned when its best score trails their median at the
same epoch. That starts at half the epochs of the first complete trial, because a high rate or decay pays off
late. A pruned trial cannot win, and nothing is pruned when `epochs` is varied. Each trial has the `state`
`complete`, `pruned`, `failed` or `stopped`.

**Budgets.** `trials` counts the defaults, and trials that are pruned or fail. At the end of `minutes`, a
running trial stops at its next step or sweep. Trial 1 always runs to its end. Reading the log and training
the winner are outside the budget.

**Resuming.** An unfinished trial is run again, and is marked as failed if the process dies in it twice. A
study is refused if the data, model, preset, fixed settings, grid, ranges, seed or way of validating has
changed, or if another search is using it. A study of an earlier release resumes under the defaults that it
recorded, and with `auto`, under the model that it recorded.
"""
