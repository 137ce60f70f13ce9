"""Bounded request queues, each with a worker thread, so that slow requests wait only for each other.

The queues are named `quick`, `medium` and `slow`, and with a store `write`. The metrics give that name in
the label `lane`.

- `quick` takes lists with no history and up to 200 ids in `only` and `exclude`. Up to 512 wait, and up to 64
  are scored together.
- `medium` takes lists with a history of up to 100 and up to 5,000 such ids, `/similar`, up to 200 `pairs`,
  and the page's searches. Up to 128 wait, and up to 32 are scored together.
- `slow` takes `/explain`, `/audience` and anything larger. Up to 32 wait, and they are scored one at a time.
- `write` holds up to 256 writes, of which up to 64 share one commit. While lists are being asked for and
  several clients write, commits are 25 ms apart.

Waiting lists share one call to the model if they have the same `seen`, `only` and list rules. No request
waits for others to arrive, and no answer is cached. A score's last digit can depend on which requests were
scored together, so a near tie may fall either way.

A queue uses one core, or `threads` of them from 100,000 items up. The queues share Python's interpreter lock,
so a stream of very large requests still slows the others.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from neuralcf.core.threads import pin_thread_limits
from neuralcf.serving import limits
from neuralcf.serving.encoding import EncodedResponse, call_and_encode, encode_error, encode_exception
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.state import ServerState

BatchHandler = Callable[[ServerState, Sequence[Any]], list[EncodedResponse]]
"""A function that returns a response for each of several request bodies."""

_MAX_BATCH_SIZE = {"quick": 64, "medium": 32, "slow": 1, "write": 64}
_MAX_QUICK_FILTER_IDS = 200
_MAX_MEDIUM_FILTER_IDS = 5000
_MAX_MEDIUM_HISTORY = 100
_MAX_MEDIUM_PAIRS = 200
_BUSY_COMMIT_SECONDS = 0.025


def queue_for_recommend(history_length: int, filter_ids: int) -> str:
    """Name the queue for a list, from the length of its history and the number of ids in its filters."""
    if history_length > _MAX_MEDIUM_HISTORY or filter_ids > _MAX_MEDIUM_FILTER_IDS:
        return "slow"
    return "medium" if history_length or filter_ids > _MAX_QUICK_FILTER_IDS else "quick"


def queue_for_predict(pairs: int) -> str:
    """Name the queue for a request about this many pairs or users."""
    return "slow" if pairs > _MAX_MEDIUM_PAIRS else "medium"


def as_batch_handler(handler: Callable[[ServerState, Any], Mapping[str, Any]]) -> BatchHandler:
    """Wrap a handler of one request, so that it answers the requests of a batch in turn."""

    def answer(state: ServerState, body: Any) -> Mapping[str, Any]:
        return {**handler(state, body), "model_id": state.model.model_id}

    return lambda state, bodies: [call_and_encode(answer, state, body) for body in bodies]


class _Job(NamedTuple):
    handler: BatchHandler
    body: Any
    response: asyncio.Future[EncodedResponse]


class RequestQueue:
    """A bounded queue, and the thread that answers its requests in order, in batches where it can."""

    def __init__(self, name: str, get_state: Callable[[], ServerState], metrics: Metrics) -> None:
        self._metrics = metrics
        self.last_worked = 0.0
        """When the thread last took a batch, by the monotonic clock."""
        self._get_state = get_state
        self._capacity = limits.WAITING[name]
        self._max_batch_size = _MAX_BATCH_SIZE[name]
        self._jobs: deque[_Job] = deque()
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._is_waking = False
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name=f"neuralcf-{name}", daemon=True)
        self._thread.start()

    def size(self) -> int:
        """Return the number of requests that are waiting."""
        return len(self._jobs)

    async def submit(self, handler: BatchHandler, body: Any) -> EncodedResponse:
        """Queue a request and wait for its response. If the queue is full, return 503 at once."""
        if self.size() >= self._capacity:
            message = f"The server is busy: {self._capacity} such requests are waiting. Try again soon."
            return encode_error(503, message)
        loop = asyncio.get_running_loop()
        self._jobs.append(job := _Job(handler, body, loop.create_future()))
        if not self._is_waking:
            # The thread is woken after the other requests that have been read, so that they share its call.
            self._is_waking = True
            loop.call_soon(self._wake)
        return await job.response

    def _wake(self) -> None:
        self._is_waking = False
        self._wake_ups.put(None)

    def stop(self) -> None:
        """Stop the thread, and wait for it to finish its current batch."""
        self._stopping = True
        self._wake_ups.put(None)
        self._thread.join()

    def _work(self) -> None:
        while jobs := self._next_batch():
            self.last_worked = time.monotonic()
            responses = self._answer(jobs)
            with suppress(RuntimeError):  # the event loop has closed
                jobs[0].response.get_loop().call_soon_threadsafe(_set_results, jobs, responses)

    def _next_batch(self) -> list[_Job]:
        """Wait for a job, and take it with those straight behind it that have the same handler.

        An empty list means that the queue is stopping.
        """
        while not (self._jobs or self._stopping):
            self._wake_ups.get()
        if self._stopping:
            return []
        self._gather()
        batch = [self._jobs.popleft()]
        while self._jobs and len(batch) < self._max_batch_size and self._jobs[0].handler is batch[0].handler:
            batch.append(self._jobs.popleft())
        return batch

    def _gather(self) -> None:
        """Give more jobs the time to join a batch. A request for a list never waits for others."""

    def _answer(self, jobs: Sequence[_Job]) -> list[EncodedResponse]:
        try:
            state = self._get_state()
            handler, bodies = jobs[0].handler, [job.body for job in jobs]
            pin_thread_limits(state.executor.threads or 1)
            with state.current() as current:
                responses = handler(current, bodies)
            self._metrics.record_answers(state.model.model_id, sum(one.status == 200 for one in responses))
            return responses
        except Exception as error:
            return [encode_exception(error)] * len(jobs)


class WriteQueue(RequestQueue):
    """The queue of writes to the store. They wait for the disk, so they do not hold the live state."""

    def __init__(
        self, get_state: Callable[[], ServerState], metrics: Metrics, readers: Sequence[RequestQueue]
    ) -> None:
        self._readers, self._last_size = readers, 0
        super().__init__("write", get_state, metrics)

    def _gather(self) -> None:
        """Space the commits of several writers while lists are asked for, as each costs about two lists."""
        since = time.monotonic() - 2 * _BUSY_COMMIT_SECONDS
        is_busy = any(queue.size() or queue.last_worked > since for queue in self._readers)
        if is_busy and max(self.size(), self._last_size) > 1:
            time.sleep(max(self.last_worked + _BUSY_COMMIT_SECONDS - time.monotonic(), 0))

    def _answer(self, jobs: Sequence[_Job]) -> list[EncodedResponse]:
        self._last_size = len(jobs)
        try:
            return jobs[0].handler(self._get_state(), [job.body for job in jobs])
        except Exception as error:
            return [encode_exception(error)] * len(jobs)


def _set_results(jobs: Sequence[_Job], responses: Sequence[EncodedResponse]) -> None:
    """On the event loop, complete the futures that have not been cancelled."""
    for job, response in zip(jobs, responses, strict=True):
        if not job.response.done():
            job.response.set_result(response)
