"""The blend's own signals, each in a file. members.py lists them.

Several signals sum an item-to-item table over the user's history. With n the number of a user's items or of
an item's users:

- In the table of co-occurrence, each user adds `1 / sqrt(n + 1)` to each pair of their items. Of a user with
  over 1,000 items, a fixed sample counts.
- In the table of `next`, two events of one user that are up to 10 instants apart add
  `0.7^distance / (1 + ln(1 + hours apart))`. Events of one instant have no order among themselves.
- Both tables are divided by `sqrt(n + 3)` for each of the two items.

A table keeps each item's 100 strongest neighbours, in 16 bits. That number falls to 30 as the catalogue grows
from 60,000 items to 200,000. Only EASE needs a dense table while it is solved, which is why it stops at 8,000
items.

An item's affinity is the sum of a table's entries between it and the latest 200 items of the history. With
times there are three such sums: one that counts every item alike, and two that decay with half-lives of 6 and
0.7 instants. Each affinity x gives two features:

```text
x / (the mean of the ten highest x among the items that the history lacks)
ln(1 + max(x, 0) / 0.001)
```

An item that nobody has liked yet has no co-occurrence and no trained embedding. To make up for that, its text
counts extra: the mean of its scaled text affinities is added once more, with a fixed weight.

`trend` is the log of the item's number of users, decayed with half-lives of 1/1000, 1/200, 1/40 and 1/8 of
the log's span. `age` is minus the log of the time since the item was first liked. A log with an order and no
dates has no trend, so `popular` then also counts the users who have the item among their latest events.

`baskets` is a member if a tenth of the events share a session or an instant. Instants do not count if users
usually go on within five minutes, as they do after a page of ratings.
"""
