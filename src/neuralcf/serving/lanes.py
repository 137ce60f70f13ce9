"""Scoring happens on threads, each with a bounded queue, so that slow requests wait only for each other."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from neuralcf.core.threads import hold_threads
from neuralcf.serving import limits
from neuralcf.serving.replies import Reply, attempt, failed, refused
from neuralcf.serving.served import Served

Work = Callable[[Served, Sequence[Any]], list[Reply]]
"""Gives a reply for each of some bodies."""

_TOGETHER = {"quick": 64, "medium": 8, "slow": 1}
_QUICK_IDS, _MEDIUM_IDS, _MEDIUM_HISTORY = 200, 5000, 100


def lane_for(history: int, ids: int) -> str:
    """The lane of a list with so long a history, and so many ids in its filters."""
    if history > _MEDIUM_HISTORY or ids > _MEDIUM_IDS:
        return "slow"
    return "medium" if history or ids > _QUICK_IDS else "quick"


def one_by_one(job: Callable[[Served, Any], Mapping[str, Any]]) -> Work:
    return lambda served, bodies: [attempt(job, served, body) for body in bodies]


class _Job(NamedTuple):
    work: Work
    body: Any
    reply: asyncio.Future[Reply]


class Lane:
    def __init__(self, name: str, current: Callable[[], Served]) -> None:
        self._current, self._room, self._together = current, limits.WAITING[name], _TOGETHER[name]
        self._waiting: deque[_Job] = deque()
        self._changed, self._stopping = threading.Condition(), False
        self._thread = threading.Thread(target=self._serve, name=f"neuralcf-{name}", daemon=True)
        self._thread.start()

    def waiting(self) -> int:
        return len(self._waiting)

    async def ask(self, work: Work, body: Any) -> Reply:
        if self.waiting() >= self._room:
            return refused(
                503, f"The server is busy: {self._room} such requests are waiting. Try again soon."
            )
        job = _Job(work, body, asyncio.get_running_loop().create_future())
        with self._changed:
            self._waiting.append(job)
            self._changed.notify()
        return await job.reply

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _serve(self) -> None:
        while jobs := self._next():
            with suppress(RuntimeError):  # the loop has closed
                jobs[0].reply.get_loop().call_soon_threadsafe(_deliver, jobs, self._answer(jobs))

    def _next(self) -> list[_Job]:
        """The first in the queue, with those straight behind it that want the same work."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._stopping)
            if self._stopping:
                return []
            jobs = [self._waiting.popleft()]
            while self._waiting and len(jobs) < self._together and self._waiting[0].work is jobs[0].work:
                jobs.append(self._waiting.popleft())
            return jobs

    def _answer(self, jobs: Sequence[_Job]) -> list[Reply]:
        try:
            served = self._current()
            hold_threads(served.threads)
            return jobs[0].work(served, [job.body for job in jobs])
        except Exception as error:
            return [failed(error)] * len(jobs)


def _deliver(jobs: Sequence[_Job], replies: Sequence[Reply]) -> None:
    for job, reply in zip(jobs, replies, strict=True):
        if not job.reply.done():
            job.reply.set_result(reply)
