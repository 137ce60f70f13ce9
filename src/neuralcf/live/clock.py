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

    def first_moved_by(self, times: np.ndarray) -> int | None:
        """Return the real time from which events move on this clock if some sorted times are added, or None.

        That is the end of the first shortened silence that one of them breaks.
        """
        broken = self._silences_at(times)
        return int(self._stops[broken[broken >= 0][0]]) if broken.max(initial=-1) >= 0 else None

    def _silences_at(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the shortened silence in which each time lies, or -1."""
        ended = np.searchsorted(self._stops, times, "right")
        return np.where(np.searchsorted(self._starts, times) > ended, ended, -1)

    def reset(self) -> None:
        """Go back to the end of the log."""
        self.latest, self._skipped = self.start, self._skipped[:1]
        self._starts = self._stops = self._starts[:0]

    def advance(self, times: np.ndarray) -> None:
        """Take note of the sorted times of some events."""
        if self.start == NO_TIME or not len(times):
            return
        breaking = times[self._silences_at(times) >= 0] if len(self._stops) else times[:0]
        chain = np.append(self.latest, times[times > self.latest])
        self.latest = int(chain[-1])
        if len(breaking) or np.diff(chain).max(initial=0) > self.longest_silence:
            starts = np.sort(np.concatenate([self._starts, breaking, chain[:-1]]))
            stops = np.sort(np.concatenate([self._stops, breaking, chain[1:]]))
            is_long = stops - starts > self.longest_silence
            self._starts, self._stops = starts[is_long], stops[is_long]
            self._skipped = np.append(0, np.cumsum(self._stops - self._starts - self.longest_silence))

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
