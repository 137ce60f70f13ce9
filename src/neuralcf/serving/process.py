"""One process that answers requests: its files, its queues and its HTTP server."""

import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import Fingerprint
from neuralcf.core.spelling import Message, for_shell, option
from neuralcf.core.threads import limit_threads, thread_count
from neuralcf.serving import limits
from neuralcf.store import open_store
from neuralcf.trials.design import Trial

KEY_VARIABLE = "NEURALCF_API_KEY"
DRAIN_SECONDS = 10
_GIL_SWITCH_SECONDS = 0.0005
Controls = tuple[Callable[[], None], Callable[[], None]]
"""A function that answers requests until it is stopped, and one that stops it from another thread."""


class ServingPlan(NamedTuple):
    """What a process serves, as plain values that can be handed to a worker."""

    paths: dict[str, str]
    loopback_host: str | None
    page: bool
    page_through_proxy: bool
    first_exclude_file: Fingerprint
    """The file of excluded items when the server started, which may be long before a worker does."""
    threads: int | None
    image_col: str | None
    from_shell: bool
    """Whether the operator started the server from the command line, and so reads of flags."""
    store: str | None = None
    trial: dict[str, Any] | None = None
    """The fields of a `Trial`."""
    page_records: bool = False
    """Whether a click on the page is an event. That is for the demo, whose users are invented."""
    workers_lock: str | None = None
    """The file by which several workers take turns to load a model that they then share."""


@contextmanager
def answering(plan: ServingPlan, listener: socket.socket) -> Iterator[Controls]:
    """Load and warm the files, and yield the controls of a server on this socket."""
    # These are slow to import and need the extra, so they wait until that has been checked.
    import uvicorn

    from neuralcf.serving.access import AccessPolicy
    from neuralcf.serving.app import App, TimedProtocol
    from neuralcf.serving.metrics import Metrics
    from neuralcf.serving.queues import RequestQueue, WriteQueue
    from neuralcf.serving.reload import Reloader

    with ExitStack() as stack:
        paths, metrics = {name: Path(path) for name, path in plan.paths.items()}, Metrics(plan.paths)
        # Only one thread may limit BLAS, so this one does for all. An idle BLAS thread spins on a whole core.
        threads = thread_count(plan.threads)
        stack.enter_context(limit_threads(1))
        link, trial = None, None if plan.trial is None else Trial(**plan.trial)
        if plan.store is not None:
            store = open_store(plan.store)
            from neuralcf.serving.store_link import StoreLink

            stack.callback((link := StoreLink(store)).stop)
        reloader = Reloader(
            paths,
            plan.page,
            threads,
            metrics,
            plan.image_col,
            plan.first_exclude_file,
            link,
            trial,
            plan.workers_lock,
        )
        stack.callback(reloader.stop)
        reloader.start()
        stack.enter_context(limit_threads(reloader.state.executor.threads))
        if link is not None:
            from neuralcf.serving.recording import recording

            link.start(lambda: reloader.state.followers)
            stack.enter_context(recording(link, lambda: reloader.state, metrics))
        names = [name for name in limits.WAITING if name != "write"]
        queues = {name: RequestQueue(name, lambda: reloader.state, metrics) for name in names}
        if link is not None:
            queues["write"] = WriteQueue(lambda: reloader.state, metrics, list(queues.values()))
        for queue in queues.values():
            stack.callback(queue.stop)
        metrics.watch_queues({name: queue.size for name, queue in queues.items()})
        # Scoring lets go of the GIL at each array operation, and would wait 5 ms for it behind a busy thread.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        access = AccessPolicy(
            read_api_key(),
            plan.loopback_host,
            plan.page,
            plan.page_through_proxy,
            loads_images=bool(plan.image_col),
            page_records=plan.page_records,
            page_option=(for_shell if plan.from_shell else Message)(option("page", True)),
            store_option=(for_shell if plan.from_shell else Message)(option("store", "events.db")),
        )
        config = uvicorn.Config(
            App(reloader, queues, access, metrics),
            http=TimedProtocol,
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=limits.CONNECTIONS,
            timeout_keep_alive=75,  # longer than a proxy's, which would otherwise reuse a closing connection
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        server = uvicorn.Server(config)

        def stop() -> None:
            server.should_exit = True

        yield lambda: server.run([listener]), stop


def read_api_key() -> bytes | None:
    """Return the API key from the environment, or None if it is unset or blank."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise NeuralCFError(
            f"{KEY_VARIABLE} must be plain ASCII on one line, as it travels in an HTTP header."
        )
    return key.encode() or None
