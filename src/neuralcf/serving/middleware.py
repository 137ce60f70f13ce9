"""The ASGI middleware that every request passes first."""

import asyncio
import hashlib
import hmac
import ipaddress
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from neuralcf.core.spelling import command_line_spelling
from neuralcf.serving import limits
from neuralcf.serving.encoding import EncodedResponse, encode_error
from neuralcf.serving.metrics import Metrics

_CONTENT_SECURITY_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:%s; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
_HEADERS_BY_STATUS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}
_JSON_HEADER = (b"content-type", b"application/json")
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-", b"x-real-ip", b"via")
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[^:]+?)\.?)(?::\d*)?")
_TOO_LARGE = encode_error(413, f"The body is over the limit of {limits.BODY_BYTES:,} bytes.")


@dataclass(frozen=True)
class AccessPolicy:
    """Who may call the server."""

    api_key: bytes | None
    loopback_host: str | None
    """The host name that a server on loopback was given, or None if other machines can reach the server."""
    page: bool
    """Whether the server has the page, and all else that shows the ids of users."""
    page_through_proxy: bool
    """Whether a request that a proxy has forwarded may see those ids too."""
    loads_images: bool = False
    """Whether the page may load pictures from other sites."""

    def exposes_users(self, scope: Scope) -> bool:
        """Return whether the answer to a request may hold the id of a user whom the request did not name."""
        is_forwarded = any(name.startswith(_PROXY_HEADERS) for name, _ in scope["headers"])
        return self.page and (self.page_through_proxy or not is_forwarded)


class RequestMiddleware:
    """Checks a request's host and API key, adds security headers, and counts and times the response.

    `routes` are the paths that the metrics may name. `public_routes` need no key, as they show nothing of
    the model.
    """

    def __init__(
        self,
        app: ASGIApp,
        access: AccessPolicy,
        routes: Collection[str],
        public_routes: Collection[str],
        metrics: Metrics,
    ) -> None:
        self._app = app
        self._routes = routes
        self._public_routes = public_routes
        self._metrics = metrics
        self._loopback_host = access.loopback_host
        policy = _CONTENT_SECURITY_POLICY % (b" https: http:" if access.loads_images else b"")
        self._headers = [(b"content-security-policy", policy), *_SECURITY_HEADERS]
        self._key_digest = access.api_key and _digest(access.api_key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        route = scope["path"] if scope["path"] in self._routes else "other"

        async def respond(message: Message) -> None:
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [*self._headers, *_HEADERS_BY_STATUS.get(status, ())]
                message["headers"] = [*message["headers"], *added]
                self._metrics.record_request(route, status, time.perf_counter() - started)
            await send(message)

        if error := self._check_headers(scope, dict(scope["headers"])):
            await _send_response(error, respond)
            return
        # Every body is JSON, whatever `curl -d` calls it.
        scope["headers"] = [_JSON_HEADER, *(pair for pair in scope["headers"] if pair[0] != b"content-type")]
        # The event loop inherits the context of `neuralcf serve`, but a client has fields and no flags.
        with command_line_spelling(False):
            await self._app(scope, _with_deadline(receive), _with_json_413(respond))

    def _check_headers(self, scope: Scope, headers: Mapping[bytes, bytes]) -> EncodedResponse | None:
        """Return the error for a request that its headers alone rule out, or else None."""
        # DNS rebinding: a web page can point a name of its own at 127.0.0.1, and then read the responses.
        host = headers.get(b"host", b"localhost")[:300]
        if self._loopback_host and not _names_loopback(host, self._loopback_host):
            message = "This server is on loopback, so the Host header must be localhost or 127.0.0.1."
            return encode_error(403, message)
        if scope["method"] == "POST" and headers.get(b"sec-fetch-site") == b"cross-site":
            return encode_error(403, "Pages of other sites may not call this server.")
        if self._key_digest and scope["path"] not in self._public_routes:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            key = headers.get(b"x-api-key") or (token if scheme.lower() == b"bearer" else b"")
            if not hmac.compare_digest(_digest(key.strip()), self._key_digest):
                message = "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'."
                return encode_error(401, message)
        return None


def _digest(key: bytes) -> bytes:
    """Hash a key. All digests have one length, so comparing them does not give away the key's length."""
    return hashlib.sha256(key).digest()


@lru_cache(maxsize=16)
def _names_loopback(host_header: bytes, own_name: str) -> bool:
    """Return whether a Host header names a loopback address, `localhost` or the server's own name."""
    match = _HOST_HEADER.fullmatch(host_header.decode("latin-1").lower())
    if not match:
        return False
    name = match["ipv6"] or match["name"]
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name in ("localhost", own_name.lower())


def _with_deadline(receive: Receive) -> Receive:
    """Return a `receive` that raises the error 408 if the body has not all arrived within the time limit."""
    deadline = asyncio.get_running_loop().time() + limits.BODY_SECONDS

    async def receive_in_time() -> Message:
        try:
            async with asyncio.timeout_at(deadline):
                return await receive()
        except TimeoutError:
            message = f"The body did not arrive within {limits.BODY_SECONDS} seconds."
            raise HTTPException(408, message) from None

    return receive_in_time


def _with_json_413(send: Send) -> Send:
    """Return a `send` that states the body limit in JSON, where FastAPI's own refusal is plain text."""
    replaced = False

    async def send_or_replace(message: Message) -> None:
        nonlocal replaced
        if message.get("status") == 413:
            replaced = True
            await _send_response(_TOO_LARGE, send)
        elif not replaced:
            await send(message)

    return send_or_replace


async def _send_response(response: EncodedResponse, send: Send) -> None:
    headers = [_JSON_HEADER, (b"content-length", b"%d" % len(response.body))]
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    await send({"type": "http.response.body", "body": response.body})
