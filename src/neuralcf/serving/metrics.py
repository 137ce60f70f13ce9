"""The Prometheus metrics of GET /metrics. No label holds anything that a client chose."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.04, 0.1, 0.25, 1, 5)


class Metrics:
    """One process's metrics, in a registry of their own. `files` names the files that it watches.

    A worker keeps its values in files that all share, and any of them reports the sum.
    """

    def __init__(self, files: Iterable[str]) -> None:
        self._registry = registry = CollectorRegistry()
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(self._registry)
            registry = CollectorRegistry()
        else:
            ProcessCollector(registry=registry)
        self._requests = Counter(
            "neuralcf_requests", "Answers given.", ["route", "status"], registry=registry
        )
        self._answers = Counter(
            "neuralcf_model_answers", "Answers from each model.", ["model_id"], registry=registry
        )
        self._seconds = Histogram(
            "neuralcf_request_seconds",
            "The time to answer.",
            ["route"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._loads = Counter(
            "neuralcf_file_loads", "Files taken up or refused.", ["file", "outcome"], registry=registry
        )
        self._lists = Counter("neuralcf_lists", "Lists given to visitors.", registry=registry)
        self._fallbacks = Counter(
            "neuralcf_fallbacks", "Lists that fell back to popular items.", registry=registry
        )
        self._events = Counter("neuralcf_events", "New events that were stored.", registry=registry)
        self._dropped = Counter(
            "neuralcf_lists_dropped",
            "Lists that were never recorded, as the store was down.",
            registry=registry,
        )
        summed: dict[str, Any] = {"registry": registry, "multiprocess_mode": "livesum"}
        highest: dict[str, Any] = summed | {"multiprocess_mode": "livemax"}
        apart: dict[str, Any] = summed | {"multiprocess_mode": "liveall"}
        self._waiting = Gauge("neuralcf_waiting", "Requests that wait to be scored.", ["lane"], **summed)
        self._models = Gauge(
            "neuralcf_model", "How many workers answer from each model.", ["model_id"], **summed
        )
        self._stale = Gauge("neuralcf_file_stale", "1 while a file is refused.", ["file"], **highest)
        self._last_event = Gauge(
            "neuralcf_last_event_seconds", "The Unix time of the model's last event.", **highest
        )
        self._store_lag = Gauge(
            "neuralcf_store_lag_seconds",
            "How far a worker is behind in reading or writing the store.",
            **highest,
        )
        self._memory = Gauge("neuralcf_resident_bytes", "Each worker's memory.", **apart)
        self._count_of, self._seconds_of = cache(self._requests.labels), cache(self._seconds.labels)
        self._queue_sizes: dict[str, Callable[[], int]] = {}
        self._model_id: str | None = None
        for file in files:
            self._loads.labels(file, "refused")

    def watch_queues(self, sizes: dict[str, Callable[[], int]]) -> None:
        """Report these queues' sizes from now on."""
        self._queue_sizes = sizes

    def refresh(self) -> None:
        """Read the values that change by themselves."""
        for name, size in self._queue_sizes.items():
            self._waiting.labels(name).set(size())
        self._memory.set(psutil.Process().memory_info().rss)

    def exposition(self) -> bytes:
        """Return the text that Prometheus reads."""
        self.refresh()
        return generate_latest(self._registry)

    def record_request(self, route: str, status: int, seconds: float) -> None:
        """Count a response, and the time that it took."""
        self._count_of(route, status).inc()
        self._seconds_of(route).observe(seconds)

    def record_answers(self, model_id: str, count: int) -> None:
        """Count the answers that a model gave."""
        self._answers.labels(model_id).inc(count)

    def record_lists(self, sources: list[str]) -> None:
        """Count the lists that visitors were given, and those of them that fell back to popular items."""
        self._lists.inc(len(sources))
        if fallbacks := sources.count("popular"):
            self._fallbacks.inc(fallbacks)

    def record_events(self, count: int) -> None:
        """Count the events that were stored."""
        self._events.inc(count)

    def record_store(self, lag_seconds: float, dropped_lists: int) -> None:
        """Note the store's lag, and count the lists that have been dropped since the last call."""
        self._store_lag.set(lag_seconds)
        self._dropped.inc(dropped_lists)

    def record_model(self, model_id: str, last_event: float) -> None:
        """Note the model that now answers."""
        if self._model_id is not None:
            self._models.labels(self._model_id).set(0)
        self._model_id = model_id
        self._models.labels(model_id).set(1)
        self._last_event.set(last_event)

    def record_file_load(self, file: str, outcome: str) -> None:
        """Count an attempt to load a file. The outcome is `taken` or `refused`."""
        self._loads.labels(file, outcome).inc()
        self._stale.labels(file).set(outcome == "refused")
