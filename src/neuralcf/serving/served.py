"""The handler of visitors' requests for lists: it chooses the arm that answers, and records each list."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.doubtful_ids import is_nobody
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import GUEST_PREFIX, as_id, as_ids
from neuralcf.recommender.executor import Answer
from neuralcf.recommender.live.model import NOTHING_AVOIDED
from neuralcf.recommender.request import Request
from neuralcf.recommender.resolve import Resolver
from neuralcf.serving import handlers
from neuralcf.serving.encoding import EncodedResponse, encode_exception, encode_result
from neuralcf.serving.schemas.requests import RecommendRequest
from neuralcf.serving.state import ServerState
from neuralcf.store.rows import AGAINST, ARMS, MODEL, storable
from neuralcf.trials.design import team_draft

Document = dict[str, Any]
_DEPTH_UNDER_CAPS = 3
"""Each arm offers this many times the items, as the other's picks may use up a cap."""


def recommend(state: ServerState, bodies: Sequence[RecommendRequest]) -> list[EncodedResponse]:
    """Return a response to each body, as `handlers.recommend` does, with each list's id and arm."""
    state.fields_asked.update(*(body.model_fields_set for body in bodies))
    questions: list[_Question] = []
    refusals = {}
    for number, body in enumerate(bodies):
        try:
            questions.append(_Question(state, body))
        except NeuralCFError as error:
            refusals[number] = encode_exception(error)
    for arm, own in zip(ARMS, (state, state.opponent), strict=True):
        if own is not None and (asking := [one for one in questions if arm in one.requests]):
            answers = own.executor.recommend_each([one.requests[arm] for one in asking])
            for one, answer in zip(asking, answers, strict=True):
                one.answers[arm] = answer
    responses = [one.response() for one in questions]
    for number, refusal in refusals.items():
        responses.insert(number, refusal)
    if state.metrics is not None:
        state.metrics.record_lists([source for one in questions for source in one.sources])
    return responses


class _Question:
    """One body: what each arm is asked, and the response that their answers make."""

    def __init__(self, state: ServerState, body: RecommendRequest) -> None:
        self._state, self._body = state, body
        self._session = None if body.session is None else storable(as_id(body.session))
        one_user = None if body.user is None else as_id(body.user)
        if one_user is not None and is_nobody(one_user, state.model.data.schema):
            one_user = None  # or every visitor who is not logged in would be one user, in one arm
        self._users: list[Any] = [one_user] if body.users is None else list(dict.fromkeys(as_ids(body.users)))
        self._arms = [self._arms_of(user) for user in self._users]
        self.answers: dict[str, Answer] = {}
        self.sources: list[str] = []
        self.requests: dict[str, Request] = {}
        request, self._notices = handlers.request_for_lists(body), []
        if (
            body.avoid_shown and state.link is not None and state.link.problem
        ):  # it might make every request wait
            request, self._notices = replace(request, avoid_shown=False), [NOTHING_AVOIDED]
        for arm in ARMS:
            users = [user for user, arms in zip(self._users, self._arms, strict=True) if arm in arms]
            if users or (arm == MODEL and not self._users):
                self.requests[arm] = request if users == self._users else replace(request, user=users)
        if body.context and state.opponent is not None:
            schemas = state.model.data.schema, state.opponent.model.data.schema
            for arm, own, other in zip(ARMS, schemas, schemas[::-1], strict=True):
                if arm in self.requests:
                    self.requests[arm] = replace(
                        self.requests[arm], context=_context_for(body.context, own, other)
                    )
        self._is_drafted = ARMS in self._arms
        if self._is_drafted:
            depth = (body.offset + body.k) * (_DEPTH_UNDER_CAPS if body.max_per else 1)
            self.requests[MODEL] = replace(self.requests[MODEL], k=depth, offset=0)
            self.requests[AGAINST] = replace(self.requests[AGAINST], k=depth, offset=0, pin=None)

    def _visitor(self, user: str | None) -> str | None:
        return storable(user) or (self._session and GUEST_PREFIX + self._session)

    def _arms_of(self, user: str | None) -> tuple[str, ...]:
        """Return the arms that make a visitor's list. One who has no id is outside the trial."""
        if (trial := self._state.trial) is None or (visitor := self._visitor(user)) is None:
            return (MODEL,)
        return ARMS if trial.interleave else (trial.arm(visitor),)

    def response(self) -> EncodedResponse:
        """Record the lists, and return the response that holds them."""
        for answer in self.answers.values():
            if answer.error is not None:
                return encode_exception(answer.error)
        notices = self._notices + [notice for answer in self.answers.values() for notice in answer.notices]
        rows = {arm: iter(handlers.list_documents(answer)) for arm, answer in self.answers.items()}
        documents = [
            self._served(user, arms, [next(rows[arm]) for arm in arms])
            for user, arms in zip(self._users, self._arms, strict=True)
        ]
        if self._body.users is None:
            whole = documents[0]
        else:
            whole = {
                "lists": [{"user": user} | one for user, one in zip(self._users, documents, strict=True)]
            }
        model_id = self._model_id(self._arms[0][0] if self._body.users is None else MODEL)
        return encode_result(whole | {"model_id": model_id}, list(dict.fromkeys(notices)))

    def _model_id(self, arm: str) -> str:
        return (
            self._state.opponent if arm == AGAINST and self._state.opponent else self._state
        ).model.model_id

    def _served(self, user: str | None, arms: tuple[str, ...], lists: list[Document]) -> Document:
        """Return the list that a visitor gets from their arms' lists, once it is queued for the store."""
        state, body, visitor = self._state, self._body, self._visitor(user)
        document, arm, picked_by = lists[0], arms[0], None
        if self._is_drafted:
            entries = document["items"]
            if visitor is not None:
                arm, entries = self._drafted(visitor, [one["items"] for one in lists])
            page = list(enumerate(entries, 1))[body.offset : body.offset + body.k]
            document = document | {"items": [entry | {"rank": rank} for rank, entry in page]}
            if visitor is not None:
                picked_by = "".join(str(ARMS.index(one["arm"])) if one["arm"] else "-" for _, one in page)
        self.sources.append(document["source"])
        if state.link is None:
            return document
        list_id = state.link.store.recorder.add(
            user,
            self._session,
            body.placement,
            state.trial.id if state.trial and visitor else "",
            arm,
            " ".join(map(self._model_id, arms)),
            " ".join(one["source"] for one in lists),
            [entry["item"] for entry in document["items"]],
            picked_by,
        )
        return document | {"list_id": list_id} | ({"arm": arm} if state.trial else {})

    def _drafted(self, visitor: str, lists: list[list[Document]]) -> tuple[str, list[Document]]:
        """Return the arm that picks first, and the interleaved entries. Pins come first, and are no arm's."""
        assert self._state.trial is not None
        body, pins = self._body, set(as_ids(self._body.pin or ()))
        count = body.offset + body.k
        pinned: list[Document] = [one | {"arm": None} for one in lists[0][:count] if one["item"] in pins]
        fits = _cap_check(self._state.executor.resolver, body.max_per, [entry["item"] for entry in pinned])
        coins, ids = (
            self._state.trial.coins(visitor, count),
            [[entry["item"] for entry in one] for one in lists],
        )
        picks = team_draft(ids, count - len(pinned), coins, lambda item: item not in pins and fits(item))
        return ARMS[coins[0]], pinned + [lists[team][place] | {"arm": ARMS[team]} for team, place in picks]


def _context_for(context: Document, own: Schema, other: Schema) -> Document:
    """Return a context without the names that only the other arm has columns for."""
    from neuralcf.io.names import match_column  # the readers are slow to import

    return {
        name: value
        for name, value in context.items()
        if match_column(name, list(own.context)) or not match_column(name, list(other.context))
    }


def _cap_check(resolver: Resolver, max_per: Any, first: list[str]) -> Callable[[str], bool]:
    """Return a function that adds an item to a list that starts with `first`, if the caps allow it."""
    if not max_per:
        return lambda item: True
    caps, counts = resolver.item_table.caps(max_per), Counter[tuple[int, int]]()

    def values_of(item: str) -> list[tuple[int, int]]:
        if (index := resolver.catalog.ids.indices([item])[0]) < 0:
            return []
        rows = [cap.values.indices[slice(*cap.values.indptr[index : index + 2])] for cap in caps]
        return [(number, value) for number, row in enumerate(rows) for value in row.tolist()]

    def add(item: str) -> bool:
        values = values_of(item)
        if fits := all(counts[value] < caps[value[0]].most for value in values):
            counts.update(values)
        return fits

    counts.update(value for item in first for value in values_of(item))
    return add
