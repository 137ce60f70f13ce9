"""The clock by which a live model measures time. It stops during a long silence."""

import numpy as np

from neuralcf.data.histories import NO_TIME
from neuralcf.data.interactions import Interactions

_HOUR = 3_600_000_000
_USUAL_SILENCES, _SAMPLE = 0.99, 200_000


class ActivityClock:
    """Turns a real time into a model's time, in which no silence is longer than the log's usual ones.

    So a quiet weekend, or the years between an old log and today's first event, do not wipe out the trends.
    """

    def __init__(self, data: Interactions) -> None:
        self.start = self.latest = NO_TIME
        """The real times of the log's last event, and of the last event of all."""
        self.longest_silence = np.iinfo(np.int64).max
        if data.time is not None and data.has_dates:
            instants = np.unique(np.partition(data.time, -min(len(data), _SAMPLE))[-_SAMPLE:])
            self.start = self.latest = int(instants[-1])
            usual = np.quantile(np.diff(instants), _USUAL_SILENCES) if len(instants) > 1 else 0
            self.longest_silence = max(int(usual), _HOUR)
        self._starts, self._stops = np.empty(0, np.int64), np.empty(0, np.int64)
        self._skipped = np.zeros(1, np.int64)

    @property
    def now(self) -> int:
        """The model's time of the last event."""
        return self.latest - int(self._skipped[-1])

    def is_in_silence(self, times: np.ndarray) -> bool:
        """Return whether any of some times lies within a silence that has been shortened."""
        return bool(
            (np.searchsorted(self._starts, times) > np.searchsorted(self._stops, times, "right")).any()
        )

    def reset(self) -> None:
        """Go back to the end of the log."""
        self.latest, self._skipped = self.start, self._skipped[:1]
        self._starts = self._stops = self._starts[:0]

    def advance(self, times: np.ndarray) -> None:
        """Take note of the sorted times of some events, none of which is in a shortened silence."""
        if self.start == NO_TIME or not len(times) or times[-1] <= self.latest:
            return
        chain = np.append(self.latest, times[times > self.latest])
        self.latest, gaps = int(chain[-1]), np.diff(chain)
        if len(long := np.flatnonzero(gaps > self.longest_silence)):
            self._starts, self._stops = (
                np.append(self._starts, chain[long]),
                np.append(self._stops, chain[long + 1]),
            )
            skipped = self._skipped[-1] + np.cumsum(gaps[long] - self.longest_silence)
            self._skipped = np.append(self._skipped, skipped)

    def model_times(self, times: np.ndarray) -> np.ndarray:
        """Return the model's time for each real time up to the last event. NO_TIME stays as it is."""
        if not len(self._stops):
            return times
        silences = np.searchsorted(self._stops, times, "right")
        ends = np.append(self._stops - self._skipped[1:] - 1, np.iinfo(np.int64).max)
        return np.minimum(times - self._skipped[silences], ends[silences])

    def request_times(self, times: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
        """Return the model's times for the real ones of `count` requests, which may be after the last event.

        The silence from the last event to each request's first later time is shortened like any other.
        """
        translated, is_later = self.model_times(times), times > self.latest
        if self.start == NO_TIME or not is_later.any():
            return translated
        first_later = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(first_later, rows[is_later], times[is_later])
        return translated - is_later * np.maximum(first_later[rows] - self.latest - self.longest_silence, 0)
