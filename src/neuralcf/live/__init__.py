"""The events that came after a model was trained, and the counts that follow them at once.

- An event counts as of its own time, so the order and the batches in which events arrive change no list. If
  the model's log has only an order, events count in the order in which they arrive.
- A request with no `at` sees every recorded event. A past `at` cuts the user's history there, but does not
  rewind the counts.
- The latest 1,000,000 events are kept. Older ones leave the histories and the counts.
- A visitor's history is their latest 2,000 recorded events, after those in the model's log. A user's latest
  20 guest sessions count.
- A visitor counts once for an item, at their latest event, so one robot cannot make a trend.
- An item keeps its 50 strongest links. They come from its latest 100 visitors, and from their events within
  20 places of it.
- The clock stops during a gap that is longer than an hour and than 99% of the log's gaps. So a quiet weekend,
  or a model of old data, keeps its trends.
"""
