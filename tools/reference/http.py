"""The reference of the server: its OpenAPI document, and its metrics."""

import json
from functools import cache
from typing import Any

from prometheus_client.metrics import MetricWrapperBase

from neuralcf.recommender.request import fields_of
from neuralcf.serving.access import AccessPolicy
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.openapi import describe
from neuralcf.serving.routes import model_routes, status_routes, write_routes
from reference.markup import code, joined, paragraphs, prose, table

_BOUNDS = {
    "minimum": "at least {:,.0f}",
    "maximum": "at most {:,.0f}",
    "maxItems": "at most {:,} entries",
    "maxProperties": "at most {:,} entries",
}


def routes() -> str:
    """Return a section for each route, with the fields of its body."""
    return joined(
        *(
            _route(f"{method.upper()} {path}", operation)
            for path, methods in document()["paths"].items()
            for method, operation in methods.items()
        )
    )


def schemas() -> str:
    """Return a section for each schema that is not a request's whole body."""
    bodies = {_body_name(one) for methods in document()["paths"].values() for one in methods.values()}
    return joined(
        *(
            joined(f"### {name}", _fields(schema))
            for name, schema in document()["components"]["schemas"].items()
            if name not in bodies
        )
    )


def metrics() -> str:
    """Return the table of the metrics that GET /metrics gives."""
    rows = []
    for metric in vars(Metrics(files=())).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            name = f"{family.name}_total" if family.type == "counter" else family.name
            labels = metric._labelnames  # noqa: SLF001  # the library has no public way to read them
            rows.append([code(name), family.type, code(*labels), prose(family.documentation)])
    return table(["Metric", "Type", "Labels", "Meaning"], rows)


@cache
def document() -> dict[str, Any]:
    """Return what GET /openapi.json gives. No route is called, so none needs a model or a queue."""
    absent: Any = None
    access = AccessPolicy(api_key=None, loopback_host=None, page=False, page_through_proxy=False)
    published = model_routes({}, access) | write_routes(None, access) | status_routes(absent, absent)
    return describe(published, has_key=False)


def _route(title: str, operation: dict[str, Any]) -> str:
    body = _body_name(operation)
    answer = operation["responses"]["200"]["content"].get("application/json")
    return joined(
        f"### {title}",
        paragraphs(operation["description"]),
        _fields(document()["components"]["schemas"][body]) if body else "",
        f"Answer: {_type(answer['schema']) if answer else 'plain text'}.",
    )


def _body_name(operation: dict[str, Any]) -> str | None:
    body = operation.get("requestBody")
    return body and body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]


def _fields(schema: dict[str, Any]) -> str:
    rows = []
    shared = fields_of("recommend")  # these follow a route's own fields, such as `user`
    for name, field in sorted(schema["properties"].items(), key=lambda pair: pair[0] in shared):
        meaning = [prose(field.get("description"))]
        if field.get("default") not in (None, []):
            meaning.append(f"Default: {code(json.dumps(field['default']))}.")
        required = " (required)" if name in schema.get("required", ()) else ""
        rows.append([code(name) + required, _type(field), " ".join(meaning)])
    return joined(paragraphs(schema.get("description")), table(["Field", "Type", "Meaning"], rows))


def _type(schema: dict[str, Any]) -> str:
    """Return a schema's type in words, with its bounds."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(_type(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return " or ".join(code(json.dumps(value)) for value in schema["enum"])
    kind = schema.get("type", "any")
    words = f"list of {_type(schema['items'])}" if kind == "array" else kind
    bounds = [text.format(schema[key]) for key, text in _BOUNDS.items() if key in schema]
    return f"{words} ({', '.join(bounds)})" if bounds else words
