"""Encode a handler's result, or its failure, as an HTTP status and a JSON body."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from neuralcf.core.errors import NeuralCFError, StoreUnavailable, collect_notices, log
from neuralcf.core.spelling import Message


class EncodedResponse(NamedTuple):
    """A response that is ready to send. Worker threads make it, so the event loop encodes nothing large."""

    status: int
    body: bytes
    media_type: bytes = b"application/json"


def encode_result(document: Mapping[str, Any], notices: Sequence[str] = ()) -> EncodedResponse:
    """Return a 200 response. It has the key `notices` only if there are any."""
    if notices:
        document = {**document, "notices": [escape_surrogates(notice) for notice in notices]}
    return EncodedResponse(200, to_json(document, inf_nan_mode="null"))


def encode_error(status: int, message: str) -> EncodedResponse:
    """Return an error response with the message as its `detail`."""
    return EncodedResponse(status, to_json({"detail": escape_surrogates(message)}))


def encode_exception(error: Exception) -> EncodedResponse:
    """Return 422 for bad input, and 503 if the store is down. Log any other exception, and return 500."""
    if isinstance(error, StoreUnavailable):  # its message names the database, which is not a client's concern
        return encode_error(503, "The store cannot be written to just now. Send this again soon.")
    if isinstance(error, NeuralCFError):
        return encode_error(422, str(error))
    log.error(f"A request failed. {type(error).__name__}: {str(error)[:200]}", exc_info=error)
    return encode_error(500, "The server failed to answer this request. Its log has the cause.")


def call_and_encode(handler: Callable[..., Mapping[str, Any]], *arguments: object) -> EncodedResponse:
    """Call a handler, and encode either its result and warnings or the exception that it raised."""
    try:
        with collect_notices() as notices:
            return encode_result(handler(*arguments), notices)
    except Exception as error:
        return encode_exception(error)


def escape_surrogates(text: str) -> str:
    """Escape lone surrogates, which JSON and file names may hold but UTF-8 cannot encode."""
    return Message(text).encode(errors="backslashreplace").decode()
