"""The handlers of the routes that write to the store. A response of 200 follows the commit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from neuralcf.core.errors import NeuralCFError, collect_notices
from neuralcf.data.vocabulary import as_id
from neuralcf.serving.encoding import EncodedResponse, encode_error, encode_exception, encode_result
from neuralcf.serving.schemas.requests import EventsRequest, PutItemsRequest
from neuralcf.serving.state import ServerState

if TYPE_CHECKING:
    from neuralcf.recommender.live.follower import Follower
    from neuralcf.serving.store_link import StoreLink


def _store_of(state: ServerState) -> "tuple[StoreLink, Follower]":
    assert state.link is not None and state.follower is not None
    return state.link, state.follower


def events(state: ServerState, bodies: Sequence[EventsRequest]) -> list[EncodedResponse]:
    """Commit the good batches of all the waiting requests together, as a commit costs more than its rows."""
    from neuralcf.recommender.live.events import BadEvent

    link, follower = _store_of(state)
    responses: dict[int, EncodedResponse] = {}
    good = []
    for number, body in enumerate(bodies):
        try:
            with collect_notices() as notices:
                good.append((number, follower.checked_events(body.events), notices))
        except BadEvent as error:
            responses[number] = encode_error(422, f"Bad events[{error.place}].{error.field}: {error.problem}")
        except Exception as error:
            responses[number] = encode_exception(error)
    try:
        if good:
            with link.watching():
                counts, position = link.store.add_events([batch for _, batch, _ in good])
            link.wrote(position)
            if state.metrics is not None:
                state.metrics.record_events(sum(counts))
            for (number, batch, notices), count in zip(good, counts, strict=True):
                responses[number] = encode_result(
                    {"accepted": count, "duplicates": len(batch) - count}, notices
                )
    except NeuralCFError as error:
        responses |= {number: encode_exception(error) for number, _, _ in good}
    return [responses[number] for number in range(len(bodies))]


def put_items(state: ServerState, body: PutItemsRequest) -> dict[str, Any]:
    """Add items or change their values."""
    link, follower = _store_of(state)
    items = follower.checked_items([{"item": row.item, **(row.model_extra or {})} for row in body.items])
    with link.watching():
        link.wrote(link.store.put_items(items))
    return {"accepted": len(items)}


def delete_item(state: ServerState, item: str) -> dict[str, Any]:
    """Keep an item out of every list."""
    link, follower = _store_of(state)
    with link.watching():
        link.wrote(follower.remove_items([as_id(item)]))
    return {"item": as_id(item)}


def delete_user(state: ServerState, user: str) -> dict[str, Any]:
    """Delete a user's events, and stop serving their history."""
    link, follower = _store_of(state)
    with link.watching():
        count, position = follower.forget_user(as_id(user))
    link.wrote(position)
    return {"user": as_id(user), "events": count}
