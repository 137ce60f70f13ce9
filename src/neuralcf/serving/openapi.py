"""The OpenAPI description of the routes, which FastAPI writes from their schemas."""

from collections.abc import Mapping
from importlib.metadata import version
from inspect import Parameter, Signature
from typing import Any

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse

from neuralcf.serving.routes import ID, Route
from neuralcf.serving.schemas import responses

_ERRORS = {
    400: "The body cannot be read.",
    401: "The API key is missing or wrong.",
    403: "The request is not allowed here.",
    408: "The body came too slowly.",
    409: "The server has no store.",
    413: "The body is too large.",
    422: "A field is wrong, or the model cannot answer this.",
    503: "Too many requests are waiting, or the store is down.",
}
_RESPONSES: dict[str, Any] = {
    "/recommend": responses.Recommendations | responses.BatchRecommendations,
    "/predict": responses.Predictions,
    "/similar": responses.SimilarItems | responses.SimilarUsers,
    "/audience": responses.Audience,
    "/explain": responses.Explanation,
    "/events": responses.RecordedEvents,
    "/items": responses.PutItems,
    f"/items/{ID}": responses.DeletedItem,
    f"/users/{ID}": responses.DeletedUser,
    "/health": responses.Health,
    "/info": responses.Info,
    "/metrics": None,
}
"""The published routes, each with the schema of its answer, or None for plain text."""


def describe(routes: Mapping[str, Route], has_key: bool) -> dict[str, Any]:
    """Return the document of GET /openapi.json."""
    app = FastAPI(
        title="neuralcf",
        version=version("neuralcf"),
        summary="Recommendations from one model file. An id is text; a whole number stands for its digits.",
        generate_unique_id_function=lambda route: route.name,
    )
    for path, schema in _RESPONSES.items():
        _add_route(app, path, routes[path], schema)
    document = app.openapi()
    if has_key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
        document["paths"]["/health"]["get"]["security"] = []
    return document


def _add_route(app: FastAPI, path: str, route: Route, schema: Any) -> None:
    def signature() -> None:
        """FastAPI reads a route's body from the signature of a function, which is never called here."""

    body = [] if route.body is None else [Parameter("body", Parameter.KEYWORD_ONLY, annotation=route.body)]
    if path.endswith(ID):
        body = [Parameter("id", Parameter.KEYWORD_ONLY, annotation=str)]
    signature.__signature__ = Signature(body)  # type: ignore[attr-defined]
    statuses = list(_ERRORS) if body else [403] if route.is_public else [401, 403]
    if body and not path.startswith(("/events", "/items", "/users")):
        statuses.remove(409)
    problem: dict[str, Any] = {"model": responses.Problem}
    answer: dict[str, Any] = {"response_model": schema}
    if schema is None:
        problem = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}
        answer = {"response_class": PlainTextResponse}
    app.add_api_route(
        path,
        signature,
        methods=[route.method],
        name=route.endpoint.__name__,
        description=route.endpoint.__doc__,
        responses={status: problem | {"description": _ERRORS[status]} for status in statuses},
        **answer,
    )
