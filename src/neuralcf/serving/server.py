"""Open the port, load the files, and answer until told to stop."""

import errno
import ipaddress
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from neuralcf.core.errors import NeuralCFError, log, missing_extra, warn
from neuralcf.core.run import whole_number
from neuralcf.core.threads import limit_threads
from neuralcf.serving import limits

_EXTRA = ("fastapi", "uvicorn", "httptools", "prometheus_client")
_SWITCH_SECONDS = 0.0005
_DRAIN_SECONDS = 10


class Server(NamedTuple):
    url: str
    page: bool
    run: Callable[[], None]
    """Answers until a signal comes, or `stop` is called from another thread."""
    stop: Callable[[], None]


def serve(
    model: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    only_file: str | Path | None = None,
    exclude_file: str | Path | None = None,
    page: bool | None = None,
    threads: int | None = None,
) -> None:
    """Answer HTTP requests from a model file, until interrupted. A replaced file is taken up as it runs.

    `only_file` and `exclude_file` list item ids, one on each line. `page` says whether to serve the page, and
    all else that shows people's ids; by default, on loopback alone. If the environment has NEURALCF_API_KEY,
    requests must carry it.
    """
    with prepared(model, host, port, only_file, exclude_file, page, threads) as server:
        server.run()


@contextmanager
def prepared(
    model: str | Path,
    host: str,
    port: int,
    only_file: str | Path | None,
    exclude_file: str | Path | None,
    page: bool | None,
    threads: int | None,
) -> Iterator[Server]:
    """A server that listens and has a warm model. Requests wait until it is run."""
    if not all(map(find_spec, _EXTRA)):
        raise missing_extra("serve", "Serving")
    if not isinstance(model, str | Path):
        raise NeuralCFError("Give the path of a model file to serve. model.save(path) writes one.")
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))

        import uvicorn

        from neuralcf.serving.app import make_app
        from neuralcf.serving.guard import KEY_VARIABLE, Access
        from neuralcf.serving.lanes import Lane
        from neuralcf.serving.metrics import Metrics
        from neuralcf.serving.watcher import Watcher

        address, port = listener.getsockname()[:2]
        is_local = _is_loopback(address)
        access = Access(_key(KEY_VARIABLE), host if is_local else None)
        page = is_local if page is None else page
        given = {"model": model, "only_file": only_file, "exclude_file": exclude_file}
        paths = {name: Path(path) for name, path in given.items() if path is not None}

        metrics = Metrics(paths)
        watcher = Watcher(paths, page, stack.enter_context(limit_threads(threads)), metrics)
        stack.callback(watcher.stop)
        watcher.start()
        lanes = {name: Lane(name, lambda: watcher.served) for name in limits.WAITING}
        for name, lane in lanes.items():
            stack.callback(lane.stop)
            metrics.waiting.labels(name).set_function(lane.waiting)
        # Scoring lets go of the GIL at each array operation, and would wait 5 ms for it behind a busy thread.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)

        config = uvicorn.Config(
            make_app(watcher, lanes, access, metrics),
            loop="asyncio",
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=limits.CONNECTIONS,
            timeout_keep_alive=75,  # longer than a proxy's, which would otherwise reuse a closing connection
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        running = uvicorn.Server(config)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if not is_local and not access.key:
            warn(f"Anyone who can reach {url} can read any user's lists and history. Set {KEY_VARIABLE}.")
        log.info(f"Serving {model} at {url}{', with its page' * page}. Ctrl-C stops it.")
        yield Server(
            url, page, lambda: running.run([listener]), lambda: setattr(running, "should_exit", True)
        )


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _key(variable: str) -> bytes | None:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise NeuralCFError(f"{variable} must be plain ASCII on one line, as it travels in an HTTP header.")
    return key.encode() or None


@contextmanager
def _listen(host: str, port: int) -> Iterator[socket.socket]:
    if whole_number("port", port, 0) > 65535:
        raise NeuralCFError(f"port must be at most 65535, not {port}.")
    with ExitStack() as stack:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
            family, kind, protocol, _, address = min(found, key=lambda one: one[0] != socket.AF_INET)
            # asyncio turns off Nagle's delay only where the socket names its protocol.
            listener = stack.enter_context(socket.socket(family, kind, protocol))
            if os.name == "posix":
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen(limits.CONNECTIONS)
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise NeuralCFError(
                    f"Port {port} is in use. Stop what uses it, or give another --port."
                ) from None
            cause = getattr(error, "strerror", None) or "it is not a host name"
            raise NeuralCFError(
                f"Cannot listen on {host!r}, port {port}: {cause}. Check --host and --port."
            ) from None
        yield listener
