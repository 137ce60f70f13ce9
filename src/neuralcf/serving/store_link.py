"""A server's link to its store: it follows the store in the background, and knows when that is down."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from neuralcf.core.errors import StoreUnavailable, log
from neuralcf.recommender.live.follower import Follower
from neuralcf.store.store import Store

POLL_SECONDS = 0.1
_RETRY_SECONDS = 0.5
_MOST_WAIT_SECONDS = 1
_CALM_SECONDS = 2
"""How long no write must have failed before an empty one, which a full disk may take, shows a recovery."""


class StoreLink:
    """One process's connection to the store, which outlasts every swap of the model."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.problem: str | None = None
        """Why the store cannot be used, until a write has succeeded again."""
        self.read_at = time.monotonic()
        """When the followers last had all that was in the store."""
        self._failed_at = 0.0
        self._written = 0
        """The position of this process's latest write."""
        self._wake, self._has_read = threading.Event(), threading.Condition()
        self._stopping = False
        self._thread: threading.Thread | None = None

    def start(self, get_followers: Callable[[], list[Follower]]) -> None:
        """Start to keep the followers that are in use up to date."""
        self._thread = threading.Thread(
            target=self._poll, args=[get_followers], name="neuralcf-store", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        if self._thread is not None:
            self._thread.join(_MOST_WAIT_SECONDS)
        self.store.close()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note a failure of the store within the block, and raise it."""
        try:
            yield
        except StoreUnavailable as error:
            if self.problem is None:
                log.warning(f"{error} Lists come from memory, and writes are refused until it is back.")
            self.problem, self._failed_at = str(error), time.monotonic()
            raise

    def wrote(self, position: int) -> None:
        """Note a committed change, which this process's next request must see."""
        self._written = max(self._written, position)
        self._recover()

    def _recover(self) -> None:
        if self.problem is not None:
            self.problem = None
            log.warning(f"The store {self.store.name} is back.")

    def catch_up(self, follower: Follower) -> None:
        """Bring a follower up to date for a request, if the store allows.

        A SQLite file is read each time. Across a network, a request waits only for this process's own writes.
        """
        if self.store.database.file is not None:
            with suppress(StoreUnavailable), self.watching():
                follower.catch_up()
        elif follower.position < (written := self._written) and self.problem is None:
            self._wake.set()
            with self._has_read:
                if not self._has_read.wait_for(
                    lambda: follower.position >= written or self.problem, _MOST_WAIT_SECONDS
                ):
                    self._written = 0  # a store that hangs must not hold up every request

    def _poll(self, get_followers: Callable[[], list[Follower]]) -> None:
        while not self._stopping:
            self._wake.clear()
            try:
                with self.watching():
                    for follower in get_followers():
                        follower.catch_up()
                    self.read_at = time.monotonic()
                    if self.problem is not None and time.monotonic() > self._failed_at + _CALM_SECONDS:
                        self.store.check_writable()
                        self._recover()
            except StoreUnavailable:
                pass
            except Exception as error:
                if self.problem != (problem := f"Cannot follow the store. {error!r}"):
                    log.error(problem, exc_info=error)
                self.problem = problem
            with self._has_read:
                self._has_read.notify_all()
            self._wake.wait(POLL_SECONDS if self.problem is None else _RETRY_SECONDS)
