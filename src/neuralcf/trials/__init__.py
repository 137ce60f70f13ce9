"""Trials of two models on real visitors: their arms, their statistics and their results.

- A visitor is the request's `user`, or else its `session`. Their arm follows from a hash of that id, so it is
  the same on every worker and after a restart. A guest who signs in is a new visitor. A request with neither
  id gets the model's list, outside the trial.
- Both arms get the same events, stock lists, item table and list rules. Each holds its own copy of the live
  events in memory.
- Interleaving is a team draft. In each round a coin says which arm picks first, and each picks its best item
  that is still free. Each item has an `arm`, and the answer's `arm` is the one that picked first. A pinned
  item belongs to neither arm, and its clicks are not counted.
- Only `POST /recommend` takes part. The page's own requests get the model's lists, and are not recorded.
- Days are in UTC, and an event counts on its list's day. An interleaved list is in the rows of both arms,
  each with its own picks.
- A placement has up to 64 characters. A worker records 100 names in a day, and any more as `(other)`.
- While the store is down, lists wait in memory, up to 2 million items in each worker.

The results have these keys:

- `lists`, `clicks`, `click_rate`, `fallbacks` and `event_types` are totals over all days. A fallback is a
  list of popular items, for a visitor of whom the model knew nothing.
- `days` has rows with `day`, `placement`, `trial`, `arm`, `lists`, `visitors`, `clicks`, `click_rate`,
  `event_rates` (for the 20 commonest types), `fallbacks`, `items_shown` and `coverage`, which is the share of
  the items on offer that were shown.
- `experiment` is the trial that was served last, or null, and `earlier_experiments` lists the others.

An experiment has these keys:

- `winner` is `model`, `against` or null, and `verdict` is the sentence.
- `lift` is the model's figure over the opponent's, less 1, and `interval` has its two bounds. A value that is
  infinite or unknown is null.
- `visitors` is the number so far, and `visitors_needed` the forecast of more. `sizes_fit` says whether the
  arms' sizes fit the share.
- `arms` has each arm's `lists`, `visitors` and `successes`, which are the visitors who clicked or who
  favoured it.
- `id`, `against`, `share`, `interleave`, `event`, `first_day` and `last_day` give the design and its dates.
"""
