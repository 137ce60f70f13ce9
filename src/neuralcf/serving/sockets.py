"""Open the sockets on which a server listens."""

import errno
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import option
from neuralcf.serving import limits

_SOCKET_PER_WORKER = sys.platform == "linux"
"""Linux shares connections evenly among several sockets on one port. Elsewhere the workers share one."""


def resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    """Return the family and the socket address of a host: an IPv4 one, if it has one."""
    if whole_number(option("port"), port, 0) > 65535:
        raise NeuralCFError(f"{option('port')} must be at most 65535, not {port}.")
    with _explaining_errors(host, port):
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    family, *_, address = min(addresses, key=lambda info: info[0] != socket.AF_INET)
    return family, address


def open_port(family: socket.AddressFamily, address: Any, for_workers: bool) -> socket.socket:
    """Return a listening socket, or for workers the socket that `worker_socket` takes."""
    with _explaining_errors(*address[:2]):
        first = _bind(family, address, shared=False)  # this fails if another server has the port
        if for_workers and _SOCKET_PER_WORKER:
            with first:
                address = first.getsockname()
            return _bind(family, address, shared=True)  # it keeps the port, and gets no connections
        first.listen(limits.CONNECTIONS)
        return first


def worker_socket(port: socket.socket) -> socket.socket:
    """Return a socket for one worker. On Linux it gets no connections until `listen` is called on it."""
    return _bind(port.family, port.getsockname(), shared=True) if _SOCKET_PER_WORKER else port.dup()


def _bind(family: socket.AddressFamily, address: Any, shared: bool) -> socket.socket:
    with ExitStack() as on_failure:
        # asyncio turns off Nagle's delay only where the socket names its protocol.
        bound = on_failure.enter_context(socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP))
        if os.name == "posix":
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if shared:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        bound.bind(address)
        on_failure.pop_all()
    return bound


@contextmanager
def _explaining_errors(host: str, port: int) -> Iterator[None]:
    """Turn the system's errors about an address into messages that give the remedy."""
    try:
        yield
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise NeuralCFError(
                f"Port {port} is in use. Stop what uses it, or give another {option('port')}."
            ) from None
        cause = getattr(error, "strerror", None) or "it is not a host name"
        raise NeuralCFError(
            f"Cannot listen on {host!r}, port {port}: {cause}. Check {option('host')} and {option('port')}."
        ) from None
