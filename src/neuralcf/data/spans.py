"""The usual span of a log: its first and last time, apart from far-off dates such as 2099 or 1970.

Those far-off dates are called stray. They are judged by the users and the visits that they come from, and not
by their number of rows. A visit is a user's day, or a session within it. A stray date always lies beyond a
gap of over a week, and of over three of the log's usual gaps.

- Take dates that come from one user, or from up to 20 who make at most 1% of the users or of the visits. Late
  ones are stray after any such gap. Early ones are stray if the gap is longer than the rest of the log.
- Dates that come from up to 5% of the users or of the visits are stray if the gap is three times as long as
  the rest of the log.

Stray dates are stored as they were given, and are judged again at each update.
"""

import numpy as np

_DAY = 86_400_000_000
_FEW_USERS, _FEW_SHARE, _MOST_SHARE = 20, 0.01, 0.05
_FEWEST_VISITS = 10
_LEAST_GAP_DAYS, _USUAL_GAPS, _FAR_SPANS = 7, 3, 3


def usual_span(time: np.ndarray, user: np.ndarray, session: np.ndarray | None) -> tuple[int, int]:
    """Return the first and the last time that are not stray."""
    day = time // _DAY
    day -= day.min()
    days = np.flatnonzero(np.bincount(day))
    if np.diff(days).max(initial=0) > _LEAST_GAP_DAYS:
        rank, visitor = np.searchsorted(days, day), user.astype(np.int64)
        if session is not None:
            visitor = np.unique(visitor * (int(session.max()) + 2) + session, return_inverse=True)[1]
        visits = np.bincount(np.unique(visitor * len(days) + rank) % len(days))
        if visits.sum() >= _FEWEST_VISITS:
            early = _stray_days(days, visits, rank, user, near_spans=1)
            late = _stray_days(-days[::-1], visits[::-1], len(days) - 1 - rank, user, near_spans=0)
            time = time[(rank >= early) & (rank < len(days) - late)]
    return int(time.min()), int(time.max())


def _stray_days(
    days: np.ndarray, visits: np.ndarray, rank: np.ndarray, user: np.ndarray, near_spans: float
) -> int:
    """Return how many of a log's first days are stray. `rank` is each event's index in `days`."""
    first = np.full(user.max() + 1, len(days))
    np.minimum.at(first, user, rank)
    users = np.cumsum(np.bincount(first, minlength=len(days) + 1)[:-1])  # up to and including each day
    visit_share = np.cumsum(visits) / visits.sum()
    share = np.minimum(users / users[-1], visit_share)
    is_few = (users == 1) | ((users <= _FEW_USERS) & (share <= _FEW_SHARE))

    # The rest is measured without either end, as both may have stray days.
    margin = max(_MOST_SHARE, 1.5 / visits.sum())
    start, end = np.searchsorted(visit_share, [margin + 1e-9, 1 - margin - 1e-9])
    gaps, span = np.diff(days), days[end] - days[start]
    usual_gap = np.quantile(gaps[start:end], 0.95, method="higher") if end > start else 0
    spans = np.where(is_few, near_spans, _FAR_SPANS)[:-1]
    is_far = gaps > np.maximum(spans * span, max(_LEAST_GAP_DAYS, _USUAL_GAPS * usual_gap))
    is_stray = is_far & ((is_few | (share <= _MOST_SHARE)) & (visit_share < 0.5))[:-1]
    return int(np.flatnonzero(is_stray).max(initial=-1)) + 1
