"""The blend: a network and some cheap signals, joined by weights that are fitted on validation rows.

**Models as members.** A model gives one feature, its score. The score of any model but the two networks is
first scaled, so that its ten best items stand as far above its median item as a network's do. The feature is
0 for a request that the model cannot answer.

**Weight sets.** A request's weights are the sum of a set that all requests share, a set that grows with the
time since the last event, and a set that is interpolated by the history's length between 1, 4, 16 and 128
items. Cold users have sets of their own. An item that the user already has gets one more set, if the log has
repeats or items that were only viewed.

**The fit** is a softmax regression with a Gaussian prior, on validation rows that no member has learned.

- It uses up to 6,000 requests of known users. With times it adds 1,200 of cold users, each made by cutting a
  validation user's events just before a like.
- Each request brings its 80 best candidates, and a weighted sample that stands for the rest of the catalogue
  at a quarter of its weight. Without that sample, the weights could favour obscure items that no example
  held. Where most targets are no candidate, the sample counts for still less, so that the fit is to the top
  of the list.
- The prior's mean is the default weights, times one fitted factor.
- The prior narrows below 1,000 known validation users, and where many users have the same few targets, as on
  a news site. With few known users, they get the weights that the cold requests have shown.
- The validation score that is printed is cross-fitted: each half of the users is ranked with weights that
  were fitted to the other half.

**Grades.** A grade is a type of event, or a high, middling or low rating. For up to six grades, each
item-to-item table is also summed over the user's events of that grade alone, so the fit learns what each
grade is worth. Likes may be few, so the weights are first fitted to the neutral events too, and then to the
likes under a narrower prior. An item that many take and few like is moved down by the log of its share of
likes. With ratings it is moved further than the fit calls for, since listing an item that the user would hate
is worse than an ordinary miss.

**Live weights.** A live blend has more features: co-occurrence and transitions among the recorded events, and
whether an item is newer than the model. Its weights are fitted to up to 2,000 requests of a replay of the
validation rows, each with its 100 best candidates and 40 random ones. The prior's mean is the frozen weights,
plus fixed amounts for the fast trends and the recorded links. That mean is used as it is if the log has no
dates, or if the validation rows are not the latest. The frozen weights were fitted to the replayed rows, so
the gain that `train` prints is a little low.

The same replay gives a frozen blend one more set of weights, for a request whose `at` is within a day of the
log's end. That set fades out by the third day.

**Updates.** No member has learned an update's rows, so they serve as validation rows first. The weights for
users, for baskets and for live use are each refitted to up to 400 requests, with the old weights as the mean
of a narrow prior, which is narrower still for under 50 users. With dates, only the first 50,000 rows after
the log's end count, and no stray date does. The weights for seen items stay as they were.

**Baskets** have weights of their own, fitted to up to 2,000 held-out baskets, of which 1 to 8 items are
given. Their features are:

- co-occurrence and EASE with each basket as a user, and the usual co-occurrence and text, each summed over
  the given items;
- the nearest past baskets, each of which counts by the cube of its overlap, over its size, with a half-life
  of a sixth of the log's span;
- popularity, trend and age;
- with a user or a history, the score that the blend gives them.
"""
