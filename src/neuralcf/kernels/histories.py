"""Turn requests' histories into weights on items. These loops are run through `plain.quickest`.

A request's events are those from `first[row]` up to `stop[row]`, oldest first.
"""

import math

import numpy as np

MOST_EVENTS, MOST_ITEMS = 2000, 200
"""How many of a history's latest likes are read, and how many of its latest items get a weight."""
STATISTICS = (
    "seen",
    "count",
    "share",
    "recent count",
    "last count",
    "slow count",
    "instants ago",
    "time ago",
)
"""What `by_recency` says of each item. All but the first are logarithms."""

_NEGLIGIBLE, _COUNT_FLOOR = 0.02, 0.1
_PLACE_BITS = 11  # enough for MOST_EVENTS


def by_recency(
    first: np.ndarray,
    stop: np.ndarray,
    now: np.ndarray,
    events: tuple,
    gap: float,
    decays: np.ndarray,
    weightings: int,
) -> tuple:
    """Return each request's distinct items in order, with their weights and their statistics.

    Args:
        first, stop: Each request's likes.
        now: Each request's time.
        events: The likes' items, instants and times, and a mask of those whose times are real. An empty mask
            says that all are.
        gap: The usual time between two instants, or infinity if the times are only an order.
        decays: [4, MOST_EVENTS]: the weight of a like by how many instants ago it was, for four half-lives.
        weightings: How many of those half-lives, from the first, give the items a weight.

    Returns:
        The requests' starts, the items, their weights [weightings, items], their STATISTICS [8, items], and
        for each request ln(1 + the gaps since its last like).
    """
    (event_items, instants, times, has_time), most = events, 0
    for row in range(len(stop)):
        most += min(stop[row] - first[row], MOST_EVENTS)
    starts, items, idle = np.zeros(len(stop) + 1, np.int64), np.empty(most, np.int32), np.zeros(len(stop))
    weights, statistics = np.zeros((weightings, most), np.float32), np.ones((8, most), np.float32)
    ago_of, sums, count = np.empty(most, np.int64), np.zeros(len(decays)), 0
    for row in range(len(stop)):
        oldest, last = max(first[row], stop[row] - MOST_EVENTS), stop[row] - 1
        keys, at_age = np.empty(stop[row] - oldest, np.int64), np.zeros(stop[row] - oldest, np.int64)
        for place in range(len(keys)):
            keys[place] = (np.int64(event_items[oldest + place]) << _PLACE_BITS) + place
        keys.sort()
        for place in range(len(keys)):
            event = oldest + (keys[place] & (2**_PLACE_BITS - 1))
            ago = instants[last] - instants[event]
            for half_life in range(len(decays)):
                sums[half_life] += decays[half_life, ago]
            if place + 1 < len(keys) and keys[place + 1] >> _PLACE_BITS == event_items[event]:
                continue
            is_timed = not len(has_time) or has_time[event]
            waited = math.log1p((float(now[row]) - float(times[event])) / gap) if is_timed else 0.0
            idle[row] = waited if event == last else idle[row]
            statistics[1, count] = math.log(sums[0])
            statistics[2, count] = math.log(sums[0] / (instants[last] - instants[oldest] + 2))
            for half_life in range(1, len(decays)):
                statistics[2 + half_life, count] = math.log(sums[half_life] + _COUNT_FLOOR)
            statistics[6, count], statistics[7, count] = math.log1p(ago), waited
            items[count], ago_of[count], sums[:] = event_items[event], ago, 0
            at_age[ago] += 1
            count += 1
        starts[row + 1], room = count, MOST_ITEMS
        for ago in range(len(at_age)):  # the latest items get the places, and the lower item wins a tie
            at_age[ago] = min(at_age[ago], room)
            room -= at_age[ago]
        for entry in range(starts[row], count):
            ago = ago_of[entry]
            for way in range(weightings if at_age[ago] > 0 else 0):
                weights[way, entry] = decays[way, ago] if decays[way, ago] >= _NEGLIGIBLE else 0
            at_age[ago] -= 1
    return starts, items[:count], weights[:, :count], statistics[:, :count], idle


def by_grade(first: np.ndarray, stop: np.ndarray, events: tuple, grades: np.ndarray, seen: tuple) -> tuple:
    """Return the distinct items among each request's MOST_ITEMS latest events of each of some grades.

    Args:
        first, stop: Each request's events.
        events: The events' items, instants and grades. Copies within an instant count once.
        grades: The G grades.
        seen: Each request's liked items in order, as (starts, items).

    Returns:
        The starts and the items of a sparse matrix whose row g * B + b is for grade g and request b, and
        ln(1 + the count) of each grade for each of the seen items [G, seen items].
    """
    (event_items, instants, event_grades), (seen_starts, seen_items), requests = events, seen, len(stop)
    starts = np.zeros(len(grades) * requests + 1, np.int64)
    items = np.empty(len(grades) * requests * MOST_ITEMS, np.int32)
    log_counts, count = np.zeros((len(grades), len(seen_items)), np.float32), 0
    found = np.empty(MOST_ITEMS, np.int64)
    for number in range(len(grades)):
        for row in range(requests):
            length, event, later = 0, stop[row] - 1, -1
            while event >= first[row] and length < MOST_ITEMS:
                if event_grades[event] == grades[number]:
                    if (
                        later < 0
                        or event_items[event] != event_items[later]
                        or instants[event] != instants[later]
                    ):
                        found[length] = event_items[event]
                        length += 1
                    later = event
                event -= 1
            found[:length].sort()
            own, copies = seen_starts[row], 0
            for place in range(length):
                copies += 1
                if place + 1 < length and found[place + 1] == found[place]:
                    continue
                while own < seen_starts[row + 1] and seen_items[own] < found[place]:
                    own += 1
                if own < seen_starts[row + 1] and seen_items[own] == found[place]:
                    log_counts[number, own] = math.log1p(copies)
                items[count], count, copies = found[place], count + 1, 0
            starts[number * requests + row + 1] = count
    return starts, items[:count], log_counts
