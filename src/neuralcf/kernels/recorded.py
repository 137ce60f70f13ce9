"""Linked lists of recorded events, by visitor and by item, and the item-to-item links that they show.

`events` is (owner, item, time, is_counted). `by_owner` and `by_item` are each (last, earlier, later): every
list's latest event, and each event's two neighbours in its list, with -1 for none.
"""

import math

import numpy as np

from neuralcf.kernels.compiler import kernel

_HOUR = 3_600e6


@kernel(inline="always")
def _insert(lists: tuple, number: int, event: int, time: np.ndarray, tie: np.ndarray, depth: int) -> None:
    """Put an event into a list in order of time and then of `tie`, at most `depth` events from its end."""
    last, earlier, later = lists
    before, after = last[number], -1
    for _ in range(depth):
        if before < 0 or (time[before], tie[before]) <= (time[event], tie[event]):
            break
        before, after = earlier[before], before
    earlier[event], later[event] = before, after
    if before >= 0:
        later[before] = event
    if after >= 0:
        earlier[after] = event
    else:
        last[number] = event


@kernel(inline="always")
def _remove(lists: tuple, number: int, event: int) -> None:
    last, earlier, later = lists
    before, after = earlier[event], later[event]
    if before >= 0:
        later[before] = after
    if after >= 0:
        earlier[after] = before
    else:
        last[number] = before


@kernel()
def link(
    events: tuple,
    by_owner: tuple,
    by_item: tuple,
    first: int,
    replaced: np.ndarray,
    depth: int,
    window: int,
    is_stale: np.ndarray,
) -> None:
    """Link the events from `first` on, and mark the items within `window` events of each as stale.

    `replaced` has, for each, the event whose place in its item's list it takes: -1 for none, and itself if it
    is to stay out of that list.
    """
    owner, item, time, _ = events
    for event in range(first, first + len(replaced)):
        _insert(by_owner, owner[event], event, time, item, depth)
        old = replaced[event - first]
        if old != event:
            if old >= 0:
                _remove(by_item, item[event], old)
            _insert(by_item, item[event], event, time, owner, depth)
        for step in (by_owner[1], by_owner[2]):
            other = event
            for _ in range(window + 1):
                if other < 0:
                    break
                is_stale[item[other]], other = True, step[other]


@kernel()
def latest_events(by_owner: tuple, owners: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `depth` of each owner's latest events, oldest first, and where each owner's start."""
    last, earlier, _ = by_owner
    starts = np.zeros(len(owners) + 1, np.int64)
    for row, owner in enumerate(owners):
        count, event = 0, last[owner] if owner >= 0 else -1
        while event >= 0 and count < depth:
            count, event = count + 1, earlier[event]
        starts[row + 1] = starts[row] + count
    found = np.empty(starts[-1], np.int64)
    for row, owner in enumerate(owners):
        event = last[owner] if owner >= 0 else -1
        for place in range(starts[row + 1] - 1, starts[row] - 1, -1):
            found[place], event = event, earlier[event]
    return found, starts


@kernel()
def _store(table: tuple, row: int, sums: np.ndarray, touched: np.ndarray, divisor: float, width: int) -> None:
    """Write the largest sums, but for the row's own, to a row of a table, and reset `sums`."""
    firsts, stops, columns, values = table
    sums[row] = 0
    keys, bits = np.empty(len(touched), np.int64), sums.view(np.int32)
    for n, item in enumerate(touched):  # a positive float sorts as its bits do, and the lower item wins a tie
        keys[n] = -(np.int64(bits[item]) << 32) + item
    if len(keys) > width:
        keys = np.partition(keys, width)[:width]
    stops[row] = firsts[row]
    for key in keys:
        if key < 0:
            item = key & 0xFFFFFFFF
            columns[stops[row]], values[stops[row]] = item, sums[item] / divisor
            stops[row] += 1
    for item in touched:
        sums[item] = 0


@kernel()
def refresh(
    events: tuple,
    by_owner: tuple,
    by_item: tuple,
    items: np.ndarray,
    is_stale: np.ndarray,
    recipe: tuple,
    together: tuple,
    following: tuple,
) -> None:
    """Compute the rows of some items in two tables, if they are stale.

    A row reads the item's latest `visitors`, each weighted by how much earlier than the latest they came.
    Within `window` events, `together` counts what they took either side of the item, and `following` what
    they took later, by decay^(events apart) / (1 + ln(1 + hours apart)). Both are divided by the visitors'
    weight + `shrink`.
    """
    _, item, time, is_counted = events
    visitors, window, half_life, decay, shrink, width = recipe
    near, after = np.zeros(len(is_stale), np.float32), np.zeros(len(is_stale), np.float32)
    near_items, after_items = np.empty(2 * window * visitors, np.int32), np.empty(window * visitors, np.int32)
    for row in items:
        if not is_stale[row]:
            continue
        is_stale[row], near_count, after_count, total = False, 0, 0, 0.0
        event = latest = by_item[0][row]
        for _ in range(visitors):
            if event < 0:
                break
            weight = max(2.0 ** ((time[event] - time[latest]) / half_life), 1e-6)
            for step in (by_owner[1], by_owner[2]):
                other, factor = step[event], weight
                for _ in range(window):
                    if other < 0:
                        break
                    if is_counted[other]:
                        near_items[near_count] = item[other]
                        near_count += near[item[other]] == 0
                        near[item[other]] += weight
                        if time[other] > time[event]:
                            factor *= decay
                            after_items[after_count] = item[other]
                            after_count += after[item[other]] == 0
                            after[item[other]] += factor / (
                                1 + math.log1p((time[other] - time[event]) / _HOUR)
                            )
                    other = step[other]
            total, event = total + weight, by_item[1][event]
        _store(together, row, near, near_items[:near_count], total + shrink, width)
        _store(following, row, after, after_items[:after_count], total + shrink, width)
