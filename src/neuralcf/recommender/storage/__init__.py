"""The model file: its format, the migrations from earlier formats, and a model's form within it.

**The header.** The metadata key `neuralcf` holds JSON with these keys:

- `format_version`: 3. A release opens every earlier version, and refuses a later one.
- `model_id`: sixteen hexadecimal digits of a hash of the model's content.
- `model`, `preset`: the model's name, and the preset that it started from.
- `requested`: the settings that the user gave. A new `fit` of the loaded model starts from these.
- `members`: the scorers by role, which are `model`, for ratings also `biases`, and for a blend its members.
  Each has its `scorer`, which is a registered name and never code, and all its resolved `settings`.
- `columns`: the log's column names, `time_format` (`order` for a log with no dates), time zone and
  `text_cols`. It also has the rule for likes: `rating_scale`, `event_meanings`, `min_rating`, `targets`,
  `dislikes` and `all_likes`, among others.
- `training`: the seed, the half-life of `trending`, the validation scores, each epoch's loss, and whether
  Ctrl-C cut the run short. Timings are not kept.
- `training.update`: null, or the latest update's `number`, `new_events`, `repeated_events`, `new_users`,
  `new_items` and `forgotten_users`.
- `training.lineage`: the `release` that wrote the file, the `fit_options`, and `updated_from`, which is a
  `model_id`. For the `training` and the latest `update`, it has the `source`, with no password, and the
  reading `options`.
- `training.store`: null, or the `store_id`, the `position` that the model has learned to, and the last `time`
  of the exports that it has learned.
- `training.forgotten`: null, or a `salt` and `times`, which maps the salted SHA-256 of each forgotten id, cut
  to 32 hexadecimal digits, to the time of the forgetting.

**The log's tensors.** Times are microseconds since 1970 UTC. An optional tensor is there only if the log has
that column.

- `users.utf8` (uint8), `users.offsets` (int64): user n's id is the bytes from `offsets[n]` to
  `offsets[n + 1]`. `items.*`, `titles.*`, `descriptions.*` and `sessions.*` have the same form. A guest's
  session is stored as a user whose id starts with a space.
- `item_vectors` (float32): a row for each item, which is all zeros where the item has no vector.
- `events.user`, `events.item` (int32, or 16 bits where they fit): each event's indices into those ids.
- `events.time` (int64): times, or positions. `events.clock` (int16): for times with no date, the minutes
  since Monday 00:00.
- `events.rating`, `events.weight`, `events.quantity` (float32).
- `events.outcome` (int8): 0 for done, 1 for skipped, 2 for rejected or returned, and 3 for cancelled.
- `events.session` (int32), `events.event` (int8): indices into the sessions' ids and `columns.event_types`,
  or -1.
- `context.*`, `item_features.*`, `user_features.*`: the columns' names and kinds. Column n has `n.values`,
  which holds float32 numbers or int32 indices into `n.labels`. A table's numbers and dates also have
  `n.exact` (float64), which filters read. `item_table.*` has the same form, and holds the table that an
  update brought.
- `n.spellings`, for column n of categories: each label followed by the way that the table usually wrote it,
  such as `usa`, `USA`. It is optional, and is only for display.

**The model's tensors.**

- `members.model.*`: a network's parameters, under the names that its `file_names` fix, or a solved model's
  tables. A sparse table has `.starts` (int64), `.columns` (uint16, or int32 past 65,536 items) and `.values`
  (float16 where that loses nothing, and otherwise float32). `members.NAME.*` holds the same for each model in
  a blend.
- `members.model.ranker.weights`: a blend's weights, with a row for each name in `ranker.sets.*` and a column
  for each name in `ranker.features.*`. A missing set or feature gets 0, and an unknown one is refused.
  `members.model.basket_ranker.*` holds the same for baskets.
- `members.model.model_scales`: the factor on each model's score in a blend, in the order of `members`.
  `members.model.grades.*`: the names of the grades that the blend has weights for.
- `members.model.encoder.*`: the known labels, or the knots, of each column that `context-ncf` reads.
- `members.model.cache.users`, `members.model.cache.items`: a graph model's final vectors, whose dot product
  is the score. `members.model.cache.items.1` and so on hold its item vectors in each layer, before any
  normalising.
- `members.biases.*`: for ratings, the biases of the `users` and the `items`, and `scale`, which holds the
  mean, the residuals' standard deviation, and the lowest and highest rating.
- `indexes.lists.*`, `indexes.similar.*`: a large catalogue's vector indexes, each with `projection`,
  `centres`, `starts`, `items`, `codes` and `probes`. They are optional, and no part of the `model_id`.
- `checksum` (int64): the CRC-32 of the JSON, and then of each other tensor's name and bytes, in order of
  name.

**Loading** allocates only the bytes that the file really has, whatever its header claims. It checks the
checksum, that every number is finite, that every index is in range, and that each tensor's shape fits the
settings. The checksum finds damage, and is not a signature.

**Earlier formats** are migrated in memory, and the file is not changed. Such a model keeps its `model_id`,
and takes every row for a like, in updates too. Saving it again writes format 3.

- Format 2 holds a blend's weights by position, and the migration names them. Its tables keep their 300
  neighbours and 32 bits, so its lists stay the same.
- Format 1 has no `members`: its header has `settings`, and its tensors are named `model.*` and
  `model.ratings.*`. Its `model_id` is computed on loading.
- Format 1 does not record which settings the user gave. Before a new `fit` or an update, each is therefore
  taken as given, unless the file's own log would lead to that value anyway. So three kinds of derived value
  count as given: one that an updated, larger log would now change; an input that validation switched off; and
  a default that has changed since, as for `cmn`, `convncf`, `lrml` and `hoprec`. To get today's defaults,
  train a new model.
"""
