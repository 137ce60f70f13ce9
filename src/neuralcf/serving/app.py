"""The FastAPI app. Its routes hand their work to a queue, so the event loop only reads and writes."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from neuralcf.core.spelling import option
from neuralcf.serving import handlers, limits, page_handlers
from neuralcf.serving.encoding import EncodedResponse, encode_error, encode_result
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.middleware import AccessPolicy, RequestMiddleware
from neuralcf.serving.queues import RequestQueue, as_batch_handler, queue_for_predict, queue_for_recommend
from neuralcf.serving.reload import Reloader
from neuralcf.serving.schemas import requests, responses

_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page/page.css": ("page.css", "text/css"),
} | {
    f"/page/{module}.js": (f"{module}.js", "text/javascript")
    for module in ("page", "api", "controls", "dom", "finder", "list", "panel", "reasons", "state", "subject")
}
_PUBLIC_ROUTES = {"/health", "/openapi.json", *_PAGE_FILES}
_ERROR_DESCRIPTIONS = {
    400: "The body cannot be read.",
    401: "The API key is missing or wrong.",
    403: "The request is not allowed here.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    422: "A field is wrong, or the model cannot answer this.",
    503: "Too many requests are waiting.",
}


def create_app(
    reloader: Reloader, queues: Mapping[str, RequestQueue], access: AccessPolicy, metrics: Metrics
) -> ASGIApp:
    """Return the app with all its routes, wrapped in the middleware."""
    # Only the operator can turn the page on, so that remedy is spelt as they started the server.
    page_option = option("page", True)
    app = FastAPI(
        title="neuralcf",
        version=version("neuralcf"),
        summary="Recommendations from one model file. An id is text; a whole number stands for its digits.",
        docs_url=None,  # both of these pages load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=limits.BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            RequestValidationError: _on_validation_error,
            HTTPException: partial(_on_http_error, page_option),
        },
    )
    _add_model_routes(app, access, queues, page_option)
    _add_status_routes(app, reloader, metrics)
    if access.page:
        _add_page_routes(app, reloader, access, queues["medium"])
    openapi = app.openapi()  # FastAPI caches this dictionary, so changes to it are served
    if access.api_key:
        openapi["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        openapi["security"] = [{"key": []}]
        openapi["paths"]["/health"]["get"]["security"] = []
    routes = {getattr(route, "path", "") for route in app.routes}
    return RequestMiddleware(app, access, routes, _PUBLIC_ROUTES, metrics)


def _add_model_routes(
    app: FastAPI, access: AccessPolicy, queues: Mapping[str, RequestQueue], page_option: str
) -> None:
    """Add the routes that query the model. Their docstrings appear in the OpenAPI description."""
    predict_batch = as_batch_handler(handlers.predict)
    similar_batch = as_batch_handler(handlers.similar)
    explain_batches = {
        exposes: as_batch_handler(partial(handlers.explain, exposes_users=exposes))
        for exposes in (False, True)
    }
    audience_batch = as_batch_handler(handlers.audience)
    errors = _error_schemas(*_ERROR_DESCRIPTIONS)

    @app.post(
        "/recommend",
        response_model=responses.Recommendations | responses.BatchRecommendations,
        responses=errors,
    )
    async def recommend(body: requests.RecommendRequest) -> Response:
        """The best items for a user, a history or a basket. An unknown user gets popular items."""
        if body.users is not None:
            return _to_response(
                await queues[queue_for_predict(len(body.users))].submit(handlers.recommend, body)
            )
        filter_ids = len(body.only or ()) + len(body.exclude or ()) + len(body.exclude_pairs or ())
        queue = queues[queue_for_recommend(len(body.history or ()) + len(body.basket or ()), filter_ids)]
        return _to_response(await queue.submit(handlers.recommend, body))

    @app.post("/predict", response_model=responses.Predictions, responses=errors)
    async def predict(body: requests.PredictRequest) -> Response:
        """Score pairs of a user and an item, in order."""
        queue = queues[queue_for_predict(len(body.pairs))]
        return _to_response(await queue.submit(predict_batch, body))

    @app.post("/similar", response_model=responses.SimilarItems | responses.SimilarUsers, responses=errors)
    async def similar(body: requests.SimilarRequest, request: Request) -> Response:
        """The items most like an item, or the users most like a user."""
        if body.user is not None and not access.exposes_users(request.scope):
            message = f"Asking by user lists other people, so it needs a server run with {page_option}."
            return _to_response(encode_error(403, message))
        return _to_response(await queues["medium"].submit(similar_batch, body))

    @app.post("/audience", response_model=responses.Audience, responses=errors)
    async def audience(body: requests.AudienceRequest, request: Request) -> Response:
        """The users who are most likely to take an item."""
        if not access.exposes_users(request.scope):
            return _to_response(
                encode_error(403, f"An audience lists people, so it needs a server run with {page_option}.")
            )
        return _to_response(await queues["slow"].submit(audience_batch, body))

    @app.post("/explain", response_model=responses.Explanation, responses=errors)
    async def explain(body: requests.ExplainRequest, request: Request) -> Response:
        """Which items of a history lifted an item's score, and what else did."""
        explain_batch = explain_batches[access.exposes_users(request.scope)]
        return _to_response(await queues["slow"].submit(explain_batch, body))


def _add_status_routes(app: FastAPI, reloader: Reloader, collected: Metrics) -> None:
    """Add the routes that report on the server. They are answered on the event loop."""

    @app.get("/health", response_model=responses.Health, responses=_error_schemas(403))
    async def health() -> Response:
        """Answers once a model is ready. It needs no key."""
        return _to_response(encode_result({"status": "stale" if reloader.problems else "ok"}))

    @app.get("/info", response_model=responses.Info, responses=_error_schemas(401, 403))
    async def info() -> Response:
        """The model in use, the limits, and any file that was refused."""
        return _to_response(encode_result(reloader.info()))

    as_json = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    errors: Any = {
        status: {"description": _ERROR_DESCRIPTIONS[status], "content": as_json} for status in (401, 403)
    }

    @app.get("/metrics", response_class=PlainTextResponse, responses=errors)
    async def metrics() -> Response:
        """Counts and timings, for Prometheus."""
        return Response(collected.exposition(), media_type=CONTENT_TYPE_LATEST)


def _add_page_routes(app: FastAPI, reloader: Reloader, access: AccessPolicy, queue: RequestQueue) -> None:
    """Add the page and its routes. They may change with it, so the OpenAPI description leaves them out."""
    search_batch = as_batch_handler(page_handlers.search)
    history_batch = as_batch_handler(page_handlers.history)
    items_batch = as_batch_handler(page_handlers.items)

    async def require_access(request: Request) -> None:
        if not access.exposes_users(request.scope):
            raise HTTPException(404)

    guarded: dict[str, Any] = {"include_in_schema": False, "dependencies": [Depends(require_access)]}
    for path, (name, media_type) in _PAGE_FILES.items():
        app.get(path, **guarded)(_static_route(name, media_type))

    @app.get("/page/about", **guarded)
    async def about() -> Response:
        return _to_response(encode_result(page_handlers.about(reloader.state, reloader.info()["serving"])))

    @app.post("/page/search", **guarded)
    async def search(body: requests.SearchRequest) -> Response:
        return _to_response(await queue.submit(search_batch, body))

    @app.post("/page/items", **guarded)
    async def items(body: requests.ItemsRequest) -> Response:
        return _to_response(await queue.submit(items_batch, body))

    @app.post("/page/history", **guarded)
    async def history(body: requests.HistoryRequest) -> Response:
        return _to_response(await queue.submit(history_batch, body))


def _static_route(name: str, media_type: str) -> Callable[[], Awaitable[Response]]:
    """Return a route that sends one of the page's files, which is read now."""
    content = (files("neuralcf.serving") / "page" / name).read_bytes()

    async def send() -> Response:
        return Response(content, media_type=media_type)

    return send


def _error_schemas(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI entries for these error statuses."""
    return {
        status: {"model": responses.Problem, "description": _ERROR_DESCRIPTIONS[status]}
        for status in statuses
    }


def _to_response(encoded: EncodedResponse, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encoded.body, encoded.status, headers, "application/json")


async def _on_validation_error(request: Request, error: RequestValidationError) -> Response:
    return _to_response(encode_error(422, requests.describe_validation_error(error.errors())))


async def _on_http_error(page_option: str, request: Request, error: HTTPException) -> Response:
    """Replace Starlette's own errors with messages that give the remedy."""
    messages = {
        400: "The body cannot be read as JSON. Send UTF-8, with no very deep nesting or very long number.",
        404: "No such route. GET /openapi.json lists them.",
        405: f"This route does not take {request.method}. GET /openapi.json describes it.",
    }
    if error.status_code == 404 and request.scope["path"] == "/":
        messages[404] = (
            f"The page shows people's histories, and is off here. Run the server with {page_option}."
        )
    message = messages.get(error.status_code, error.detail)
    return _to_response(encode_error(error.status_code, message), error.headers)
