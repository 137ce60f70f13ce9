"""The thread that writes a server's lists to the store, off the path of any request."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from neuralcf.core.errors import StoreUnavailable, log
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.state import ServerState
from neuralcf.serving.store_link import StoreLink

WRITE_SECONDS = 0.25


@contextmanager
def recording(link: StoreLink, get_state: Callable[[], ServerState], metrics: Metrics) -> Iterator[None]:
    """Write the waiting lists at short intervals within the block, and the last of them at its end."""
    recorder, stopping = link.store.recorder, threading.Event()
    model_id, dropped, problem = "", 0, ""

    def write() -> None:
        nonlocal model_id, dropped, problem
        state = get_state()
        if model_id != state.model.model_id:
            model_id, schema = state.model.model_id, state.model.data.schema.model_dump_json()
            recorder.begin(schema, *((state.trial.id, asdict(state.trial)) if state.trial else ()))
        recorder.offered = state.followers[0].memory.offered
        lag, now_dropped = max(recorder.lag_seconds, time.monotonic() - link.read_at), recorder.dropped
        metrics.record_store(lag, now_dropped - dropped)
        dropped = now_dropped
        if link.problem is not None and not stopping.is_set():
            return
        try:
            with link.watching():
                recorder.flush()
                if not stopping.is_set():
                    recorder.tidy()
        except StoreUnavailable as error:
            if stopping.is_set():
                log.warning(f"{error} The latest lists were not recorded.")
        except Exception as error:
            if problem != (problem := f"Cannot record the served lists. {error!r}"):
                log.error(problem, exc_info=error)

    def run() -> None:
        while not stopping.wait(WRITE_SECONDS):
            write()

    write()
    thread = threading.Thread(target=run, name="neuralcf-record", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        write()
