"""The table of routes. A route hands its work to a queue, so the event loop only reads and writes."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST

from neuralcf.serving import handlers, page_handlers, page_history, served, writes
from neuralcf.serving.access import AccessPolicy, Headers
from neuralcf.serving.encoding import EncodedResponse, call_and_encode, encode_error, encode_result
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.queues import RequestQueue, as_batch_handler, queue_for_predict, queue_for_recommend
from neuralcf.serving.reload import Reloader
from neuralcf.serving.schemas import requests
from neuralcf.serving.state import ServerState

_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page/page.css": ("page.css", "text/css"),
} | {
    f"/page/{module}.js": (f"{module}.js", "text/javascript")
    for module in ("page", "api", "controls", "dom", "finder", "list", "panel", "reasons", "state", "subject")
}

_PAGE_FILES |= {
    f"/page/{name}": (name, "text/css" if name.endswith(".css") else "text/javascript")
    for name in ("results.js", "results-view.js", "uplot/uPlot.iife.min.js", "uplot/uPlot.min.css")
}
_PAGE_HEADER = b"x-neuralcf-page"
"""It marks the page's own requests, which are neither recorded nor part of a trial."""

ID = "{id}"

Endpoint = Callable[[Any, Headers], Awaitable[EncodedResponse]]
"""Answers a request, given its validated body (or None) and its headers. Its docstring is published."""


class Route(NamedTuple):
    """How one path is answered. If the path ends in `ID`, the endpoint gets that id in place of a body."""

    endpoint: Endpoint
    body: type[requests.RequestBody] | None = None
    is_public: bool = False
    """Whether it needs no key, as it shows nothing of the model."""
    is_of_page: bool = False
    """Whether it belongs to the page, and so is hidden from a client who may not see users' ids."""
    verb: str | None = None
    """The HTTP method. By default it is POST for a route with a body, and GET for any other."""

    @property
    def method(self) -> str:
        return self.verb or ("GET" if self.body is None else "POST")


def model_routes(queues: Mapping[str, RequestQueue], access: AccessPolicy) -> dict[str, Route]:
    """Return the routes that query the model."""
    needs_page = f"so it needs a server run with {access.page_option}."
    predict_batch = as_batch_handler(handlers.predict)
    similar_batch = as_batch_handler(handlers.similar)
    audience_batch = as_batch_handler(handlers.audience)
    explain_batches = {
        exposes: as_batch_handler(partial(handlers.explain, exposes_users=exposes))
        for exposes in (False, True)
    }

    async def recommend(body: requests.RecommendRequest, headers: Headers) -> EncodedResponse:
        """The best items for a user, a history or a basket. An unknown user gets popular items."""
        if body.users is not None:
            queue = queue_for_predict(len(body.users))
        else:
            filter_ids = len(body.only or ()) + len(body.exclude or ()) + len(body.exclude_pairs or ())
            queue = queue_for_recommend(len(body.history or ()) + len(body.basket or ()), filter_ids)
        return await queues[queue].submit(
            handlers.recommend if _PAGE_HEADER in headers else served.recommend, body
        )

    async def predict(body: requests.PredictRequest, headers: Headers) -> EncodedResponse:
        """Score pairs of a user and an item, in order."""
        return await queues[queue_for_predict(len(body.pairs))].submit(predict_batch, body)

    async def similar(body: requests.SimilarRequest, headers: Headers) -> EncodedResponse:
        """The items most like an item, or the users most like a user."""
        if body.user is not None and not access.exposes_users(headers):
            return encode_error(403, f"Asking by user lists other people, {needs_page}")
        return await queues["medium"].submit(similar_batch, body)

    async def audience(body: requests.AudienceRequest, headers: Headers) -> EncodedResponse:
        """The users who are most likely to take an item."""
        if not access.exposes_users(headers):
            return encode_error(403, f"An audience lists people, {needs_page}")
        return await queues["slow"].submit(audience_batch, body)

    async def explain(body: requests.ExplainRequest, headers: Headers) -> EncodedResponse:
        """Which items of a history lifted an item's score, and what else did."""
        return await queues["slow"].submit(explain_batches[access.exposes_users(headers)], body)

    return {
        "/recommend": Route(recommend, requests.RecommendRequest),
        "/predict": Route(predict, requests.PredictRequest),
        "/similar": Route(similar, requests.SimilarRequest),
        "/audience": Route(audience, requests.AudienceRequest),
        "/explain": Route(explain, requests.ExplainRequest),
    }


def write_routes(queue: RequestQueue | None, access: AccessPolicy) -> dict[str, Route]:
    """Return the routes that write to the store. `queue` is None for a server that has none."""
    no_store = encode_error(
        409,
        f"This server has no store to write to. Run it with {access.store_option}.",
    )

    async def submit(handler: Any, body: Any) -> EncodedResponse:
        return no_store if queue is None else await queue.submit(handler, body)

    def one_by_one(handler: Callable[..., Mapping[str, Any]]) -> Any:
        return lambda state, bodies: [call_and_encode(handler, state, body) for body in bodies]

    async def events(body: requests.EventsRequest, headers: Headers) -> EncodedResponse:
        """Record what visitors have done. The next request sees it. It needs a store."""
        return await submit(writes.events, body)

    async def put_items(body: requests.PutItemsRequest, headers: Headers) -> EncodedResponse:
        """Add items, or change their titles and columns. It needs a store."""
        return await submit(one_by_one(writes.put_items), body)

    async def delete_item(item: str, headers: Headers) -> EncodedResponse:
        """Keep an item out of every list, until it is put again. It needs a store."""
        return await submit(one_by_one(writes.delete_item), item)

    async def delete_user(user: str, headers: Headers) -> EncodedResponse:
        """Delete a user's events, and stop using their history. It needs a store."""
        return await submit(one_by_one(writes.delete_user), user)

    return {
        "/events": Route(events, requests.EventsRequest),
        "/items": Route(put_items, requests.PutItemsRequest, verb="PUT"),
        f"/items/{ID}": Route(delete_item, verb="DELETE"),
        f"/users/{ID}": Route(delete_user, verb="DELETE"),
    }


def status_routes(reloader: Reloader, collected: Metrics) -> dict[str, Route]:
    """Return the routes that report on the server. They are answered on the event loop."""

    async def health(body: None, headers: Headers) -> EncodedResponse:
        """Answers once a model is ready. It needs no key."""
        status, link = "stale" if reloader.problems else "ok", reloader.state.link
        if link is None:
            return encode_result({"status": status})
        return encode_result(
            {"status": "degraded", "store": "down"} if link.problem else {"status": status, "store": "ok"}
        )

    async def info(body: None, headers: Headers) -> EncodedResponse:
        """The model in use, the limits, and any file that was refused."""
        return encode_result(reloader.info())

    async def metrics(body: None, headers: Headers) -> EncodedResponse:
        """Counts and timings, for Prometheus."""
        return EncodedResponse(200, collected.exposition(), CONTENT_TYPE_LATEST.encode())

    return {"/health": Route(health, is_public=True), "/info": Route(info), "/metrics": Route(metrics)}


def page_routes(reloader: Reloader, queue: RequestQueue, records: bool) -> dict[str, Route]:
    """Return the page's files and routes. They may change with it, so /openapi.json leaves them out."""

    def about(state: ServerState, body: None) -> Mapping[str, Any]:
        return page_handlers.about(state, reloader.info()["serving"], records)

    def queued(handler: Callable[..., Mapping[str, Any]]) -> Endpoint:
        batch_handler = as_batch_handler(handler)
        return lambda body, headers: queue.submit(batch_handler, body)

    one_at_a_time = asyncio.Lock()

    async def results(body: requests.ResultsRequest, headers: Headers) -> EncodedResponse:
        async with one_at_a_time:  # this may take seconds, so it holds up no queue
            return await asyncio.to_thread(call_and_encode, page_handlers.results, reloader.state, body)

    routes = {path: Route(_static_file(*file), is_public=True) for path, file in _PAGE_FILES.items()} | {
        "/page/about": Route(queued(about)),
        "/page/results": Route(results, requests.ResultsRequest),
        "/page/search": Route(queued(page_handlers.search), requests.SearchRequest),
        "/page/items": Route(queued(page_handlers.items), requests.ItemsRequest),
        "/page/history": Route(queued(page_history.history), requests.HistoryRequest),
    }
    return {path: route._replace(is_of_page=True) for path, route in routes.items()}


def _static_file(name: str, media_type: str) -> Endpoint:
    """Return an endpoint that sends one of the page's files, which is read now."""
    content = (files("neuralcf.serving") / "page" / name).read_bytes()

    async def send(body: None, headers: Headers) -> EncodedResponse:
        return EncodedResponse(200, content, f"{media_type}; charset=utf-8".encode())

    return send
