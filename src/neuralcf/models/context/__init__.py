"""Context-aware NCF: what it reads from a log, its two networks, and the model.

The network is in network.py:

```text
who   = the user's embedding + those of their features
v     = who + situation + gains * history + MLP([who ; situation ; history])
score = v . (the item's embedding + those of its features) + the item's bias + w(v) trend + f(repeats)
```

The product and the MLP are joined on the user's side. So scoring a catalogue is one matrix product, and
training can use a softmax over a shared pool of negatives. Training hides the user's id, parts of the
history, the situation and the item's id at random. That teaches the network to do without each: for a cold
user, a request with no time, and a new item. It runs 3 to 10 epochs, of about 6 million events in all, or 4
million for ratings. A log of baskets gets fewer, since a basket's rows share one history.

The inputs:

- `weekday` and `hour` give the day, whether it is the weekend, the hour and the part of the day.
- `history` gives the last `history_length` items, summed three times with half-lives of 1.5, 6 and 30 events,
  their number, and the time since the last. For ratings, it also says how far above the biases the user has
  been rating lately.
- `trend` gives the item's number of users, decayed at three `half_lives`: by default 1/128, 1/24 and 1/3 of
  the log's span. It is kept at 128 times that cut the log into equal shares, and stays as it is after the
  log's end.
- `repeats` gives how often and how lately the user took the item, among their last 5,000 events.

A training row's history, trend and repeats come from strictly earlier rows, and never from held-out ones.
Rows of one instant count as equally recent.

After training, each input that the user left open is hidden in turn, and is switched off if validation is
clearly better without it. That takes at least 100 users, at least 30 changed scores, and a mean that is
better by 2.5 standard errors and by 2%. The weekday and the hour stay if they clearly help for rows at the
very time asked about, and item features stay if some item has nothing else.

The published form, `preset="paper"`, is

```text
y      = alpha h.(p * q) + (1 - alpha) MLP([p ; q ; weekday ; hour])
rating = lowest + (highest - lowest) y
```

The weekday (Monday is 1) and the hour are plain numbers, and a request without them gets the log's mean.
`factors` is 16 for under 5,000 users and items together, 32 for up to 100,000, and 64 beyond.
"""
