"""Open the port, load the files, and answer requests until told to stop."""

import errno
import ipaddress
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from neuralcf.core.errors import NeuralCFError, log, missing_extra, warn
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import option
from neuralcf.core.threads import limit_threads
from neuralcf.serving import limits

if TYPE_CHECKING:
    import uvicorn
    from starlette.types import ASGIApp

_KEY_VARIABLE = "NEURALCF_API_KEY"
_REQUIRED_MODULES = ("fastapi", "uvicorn", "httptools", "prometheus_client")
_GIL_SWITCH_SECONDS = 0.0005
_DRAIN_SECONDS = 10


class Server(NamedTuple):
    """A handle on a server that is ready to run."""

    url: str
    page: bool
    run: Callable[[], None]
    """Answer requests until a signal comes, or `stop` is called from another thread."""
    stop: Callable[[], None]


def serve(
    model: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    only_file: str | Path | None = None,
    exclude_file: str | Path | None = None,
    item_features: str | Path | None = None,
    page: bool | None = None,
    threads: int | None = None,
) -> None:
    """Answer HTTP requests from a model file until interrupted, and reload the file when it is replaced.

    This needs the `serve` extra. If NEURALCF_API_KEY is set in the environment, requests must carry that key.

    Args:
        model: The path of a saved model.
        host: The address to listen on. "0.0.0.0" lets other machines in.
        port: The port to listen on. 0 takes any free port.
        only_file: A file of item ids, one on each line. Lists hold these items alone. It is reloaded too.
        exclude_file: A file of the same form, with items that no list may hold.
        item_features: An item table for filters and caps to read, in place of the model's. It is reloaded
            too.
        page: Whether to serve the page, and everything else that shows users' ids. By default they are served
            on loopback alone.
        threads: The most threads to score with. The default is one for each CPU.

    Raises:
        NeuralCFError: If the port cannot be opened, or a file cannot be loaded at the start.

    Example:
        >>> neuralcf.serve("shop.ncf", port=8080, only_file="in-stock.txt")
    """
    with open_server(model, host, port, only_file, exclude_file, page, threads, item_features) as server:
        server.run()


@contextmanager
def open_server(
    model: str | Path,
    host: str,
    port: int,
    only_file: str | Path | None,
    exclude_file: str | Path | None,
    page: bool | None,
    threads: int | None,
    item_features: str | Path | None = None,
) -> Iterator[Server]:
    """Yield a server that is listening and has a warm model. Requests wait until its `run` is called."""
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise missing_extra("serve", "Serving")
    if not isinstance(model, str | Path):
        raise NeuralCFError("Give the path of a model file to serve. model.save(path) writes one.")
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))

        # These are slow to import and need the extra, so they come after the checks above.
        from neuralcf.serving.app import create_app
        from neuralcf.serving.metrics import Metrics
        from neuralcf.serving.middleware import AccessPolicy
        from neuralcf.serving.queues import RequestQueue
        from neuralcf.serving.reload import Reloader

        address, port = listener.getsockname()[:2]
        is_loopback = _is_loopback(address)
        access = AccessPolicy(_read_api_key(), host if is_loopback else None)
        page = is_loopback if page is None else page
        files = {
            "model": model,
            "only_file": only_file,
            "exclude_file": exclude_file,
            "item_features": item_features,
        }
        paths = {name: Path(path) for name, path in files.items() if path is not None}

        metrics = Metrics(paths)
        reloader = Reloader(paths, page, stack.enter_context(limit_threads(threads)), metrics)
        stack.callback(reloader.stop)
        reloader.start()
        queues = {name: RequestQueue(name, lambda: reloader.state) for name in limits.WAITING}
        for name, queue in queues.items():
            stack.callback(queue.stop)
            metrics.waiting.labels(name).set_function(queue.size)
        # Scoring lets go of the GIL at each array operation, and would wait 5 ms for it behind a busy thread.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)

        http_server = _create_uvicorn(create_app(reloader, queues, access, metrics))
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if not is_loopback and not access.api_key:
            warn(f"Anyone who can reach {url} can read any user's lists and history. Set {_KEY_VARIABLE}.")
        log.info(f"Serving {model} at {url}{', with its page' if page else ''}. Ctrl-C stops it.")

        def stop() -> None:
            http_server.should_exit = True

        yield Server(url, page, lambda: http_server.run([listener]), stop)


def _create_uvicorn(app: "ASGIApp") -> "uvicorn.Server":
    import uvicorn

    config = uvicorn.Config(
        app,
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
    return uvicorn.Server(config)


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _read_api_key() -> bytes | None:
    """Return the API key from the environment, or None if it is unset or blank."""
    key = os.environ.get(_KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise NeuralCFError(
            f"{_KEY_VARIABLE} must be plain ASCII on one line, as it travels in an HTTP header."
        )
    return key.encode() or None


@contextmanager
def _listen(host: str, port: int) -> Iterator[socket.socket]:
    """Yield a listening socket, on an IPv4 address of the host if it has one."""
    if whole_number(option("port"), port, 0) > 65535:
        raise NeuralCFError(f"{option('port')} must be at most 65535, not {port}.")
    with ExitStack() as stack:
        try:
            addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
            family, kind, protocol, _, address = min(addresses, key=lambda info: info[0] != socket.AF_INET)
            # asyncio turns off Nagle's delay only where the socket names its protocol.
            listener = stack.enter_context(socket.socket(family, kind, protocol))
            if os.name == "posix":
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen(limits.CONNECTIONS)
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise NeuralCFError(
                    f"Port {port} is in use. Stop what uses it, or give another {option('port')}."
                ) from None
            cause = getattr(error, "strerror", None) or "it is not a host name"
            raise NeuralCFError(
                f"Cannot listen on {host!r}, port {port}: {cause}. "
                f"Check {option('host')} and {option('port')}."
            ) from None
        yield listener
