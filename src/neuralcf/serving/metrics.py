"""The Prometheus metrics of GET /metrics. No label holds anything that a client chose."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.04, 0.1, 0.25, 1, 5)


class Metrics:
    """One server's metrics, in a registry of their own. `files` names the files that it watches."""

    def __init__(self, files: Iterable[str]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "neuralcf_requests", "Answers given.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "neuralcf_request_seconds",
            "The time to answer.",
            ["route"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.waiting = Gauge(
            "neuralcf_waiting", "Requests that wait to be scored.", ["lane"], registry=registry
        )
        self._loads = Counter(
            "neuralcf_file_loads", "Files taken up or refused.", ["file", "outcome"], registry=registry
        )
        self._stale = Gauge("neuralcf_file_stale", "1 while a file is refused.", ["file"], registry=registry)
        for file in files:
            self._loads.labels(file, "refused")

    def record_request(self, route: str, status: int, seconds: float) -> None:
        """Count a response, and the time that it took."""
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def record_file_load(self, file: str, outcome: str) -> None:
        """Count an attempt to load a file. The outcome is `taken` or `refused`."""
        self._loads.labels(file, outcome).inc()
        self._stale.labels(file).set(outcome == "refused")
