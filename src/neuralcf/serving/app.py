"""The ASGI application: it checks a request, reads its body, calls its route, and sends the response.

A web framework's own handling of a request would take longer than the model takes to make a list.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote_to_bytes

from pydantic import ValidationError
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from neuralcf.serving import limits
from neuralcf.serving.access import AccessPolicy, Headers
from neuralcf.serving.encoding import EncodedResponse, encode_error, encode_exception, encode_result
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.queues import RequestQueue
from neuralcf.serving.reload import Reloader
from neuralcf.serving.routes import ID, Route, model_routes, page_routes, status_routes, write_routes
from neuralcf.serving.schemas.requests import RequestBody, describe_validation_error

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

_CONTENT_SECURITY_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:%s; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
_HEADERS_BY_STATUS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}
_TOO_LARGE = f"The body is over the limit of {limits.BODY_BYTES:,} bytes."


class _Refusal(Exception):
    """A request's body cannot be used. The arguments are the status and the message."""


class App:
    """Answers HTTP requests from the table of routes, and counts and times the responses."""

    def __init__(
        self, reloader: Reloader, queues: Mapping[str, RequestQueue], access: AccessPolicy, metrics: Metrics
    ) -> None:
        self._access, self._metrics = access, metrics
        self._routes = model_routes(queues, access) | status_routes(reloader, metrics)
        self._routes |= write_routes(queues.get("write"), access)
        self._routes["/openapi.json"] = _openapi_route(self._routes, has_key=bool(access.api_key))
        if access.page:
            self._routes |= page_routes(reloader, queues["medium"], access.page_records)
        policy = _CONTENT_SECURITY_POLICY % (b" https: http:" if access.loads_images else b"")
        self._headers = [(b"content-security-policy", policy), *_SECURITY_HEADERS]
        self._page_is_off = encode_error(
            404,
            f"The page shows people's histories, and is off here. Run the server with {access.page_option}.",
        )

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        started, path = time.perf_counter(), scope["path"]
        if path not in self._routes and path.count("/") > 1:  # the id may hold slashes
            path = f"/{path.split('/')[1]}/{ID}"
        route = self._routes.get(path)
        try:
            status, body, media_type = await self._answer(path, route, scope, receive)
        except _Refusal as refusal:
            status, body, media_type = encode_error(*refusal.args)
        except Exception as error:
            status, body, media_type = encode_exception(error)
        headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(body)), *self._headers]
        headers += _HEADERS_BY_STATUS.get(status, ())
        if route and status == 405:
            headers.append((b"allow", route.method.encode()))
        self._metrics.record_request(path if route else "other", status, time.perf_counter() - started)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, path: str, route: Route | None, scope: Any, receive: Receive) -> EncodedResponse:
        method, headers = scope["method"], dict(scope["headers"])
        if refusal := self._access.refusal(method, headers, needs_key=not (route and route.is_public)):
            return refusal
        if route is None or (route.is_of_page and not self._access.exposes_users(headers)):
            if scope["path"] == "/":
                return self._page_is_off
            return encode_error(404, "No such route. GET /openapi.json lists them.")
        if method != route.method and (method, route.method) != ("HEAD", "GET"):
            return encode_error(405, f"This route does not take {method}. GET /openapi.json describes it.")
        if path.endswith(ID):
            return await route.endpoint(_id_in(scope["raw_path"]), headers)
        body = None if route.body is None else _parse_body(await _read_body(headers, receive), route.body)
        return await route.endpoint(body, headers)


def _openapi_route(routes: Mapping[str, Route], has_key: bool) -> Route:
    """Return the route of the description. It is written when first asked for, as that is slow."""

    @cache
    def document() -> EncodedResponse:
        from neuralcf.serving.openapi import describe

        return encode_result(describe(routes, has_key))

    return Route(lambda body, headers: asyncio.to_thread(document), is_public=True)


def _id_in(raw_path: bytes) -> str:
    """Return all of a path after its first part, with its percent-encoding undone."""
    try:
        return unquote_to_bytes(raw_path).split(b"/", 2)[2].decode()
    except UnicodeDecodeError:
        raise _Refusal(422, "The id in the path is not UTF-8 text.") from None


async def _read_body(headers: Headers, receive: Receive) -> bytes:
    """Return a request's body, unless it passes the limit on its size or on the time to arrive."""
    if int(headers.get(b"content-length", 0)) > limits.BODY_BYTES:
        raise _Refusal(413, _TOO_LARGE)
    body = bytearray()
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            while True:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise _Refusal(400, "The connection closed before the body had arrived.")
                body += message["body"]
                if len(body) > limits.BODY_BYTES:
                    raise _Refusal(413, _TOO_LARGE)
                if not message["more_body"]:
                    return bytes(body)
    except TimeoutError:
        raise _Refusal(408, f"The body did not arrive within {limits.BODY_SECONDS} seconds.") from None


def _parse_body(body: bytes, schema: type[RequestBody]) -> RequestBody:
    """Read a body as JSON, whatever `curl -d` calls it, and validate it."""
    try:
        given = json.loads(body) if body else None
    except json.JSONDecodeError as error:
        raise _Refusal(422, f"The body is not valid JSON: {error.msg}, at character {error.pos}.") from None
    except (ValueError, RecursionError):
        raise _Refusal(
            400, "The body cannot be read as JSON. Send UTF-8, with no very deep nesting or very long number."
        ) from None
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        raise _Refusal(422, describe_validation_error(error.errors(include_url=False), schema)) from None


class TimedProtocol(HttpToolsProtocol):
    """Uvicorn's protocol, but it closes a connection that sends no whole header within the time limit."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._expect_headers()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is None or self.cycle.response_complete:  # what came was no whole request
            self._expect_headers()

    def on_headers_complete(self) -> None:
        self._cancel_deadline()
        super().on_headers_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        super().connection_lost(exc)

    def _expect_headers(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(limits.HEADER_SECONDS, self.transport.close)

    def _cancel_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline = None
