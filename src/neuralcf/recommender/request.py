"""A request as the library, the command line and HTTP all take it, and its translation into indices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, some, warn
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import option
from neuralcf.data.query import Histories, Query
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids
from neuralcf.ranking.lists import ItemFilter, seen_mode
from neuralcf.recommender.fitted import FittedModel


@dataclass(frozen=True)
class ResolvedRequest:
    """A request in one model's indices."""

    user_ids: np.ndarray
    """For each row of the query, the user's id, or None for a visitor who is known by a history alone."""
    query: Query
    k: int
    seen: str
    only: np.ndarray | None
    """The sorted indices of the items to choose among, or None for all."""
    exclude: np.ndarray

    def item_filter(self, model: FittedModel) -> ItemFilter:
        """Return the filter that this request's lists must pass."""
        return ItemFilter(
            model.data.seen, self.seen, _without(self.only, self.exclude, len(model.data.items))
        )


@dataclass(frozen=True, kw_only=True)
class Request:
    """Whom to recommend to, when, and from which items, in the caller's ids. See `Recommender.recommend`."""

    user: Any = None
    """One id or several. With no user and no history, it means every user."""
    history: Any = None
    """A sequence of item ids, oldest first, in which an item may repeat."""
    k: int = 10
    at: Any = None
    context: Mapping[str, Any] | None = None
    seen: str = "exclude"
    only: Any = None
    exclude: Any = None

    def resolve(self, model: FittedModel) -> ResolvedRequest:
        """Check the request and translate it, with a warning for each part that the model cannot use."""
        k, seen, items = whole_number("k", self.k, 1), seen_mode(self.seen), model.data.items
        user_ids, query = self.resolve_query(model)
        only, exclude = self._item_lists(items)
        unknown = user_ids[(query.users == UNKNOWN) & ~model.scores.knows(query)]
        if len(unknown) and unknown[0] is not None:
            warn(f"{counted(len(unknown), 'unknown user')} got popular items: {some(unknown)}.")
        return ResolvedRequest(user_ids, query, k, seen, only, exclude)

    def resolve_query(self, model: FittedModel) -> tuple[np.ndarray, Query]:
        """Return the users' ids, and a query with a row for each."""
        users, items = model.data.users, model.data.items
        if self.user is None and self.history is None:
            return users.ids, self.situate(model, np.arange(len(users), dtype=np.int32))
        user_ids = np.array(list(dict.fromkeys(as_ids(() if self.user is None else self.user))), dtype=object)
        if self.history is None:
            return user_ids, self.situate(model, users.indices(user_ids))

        if len(user_ids) > 1:
            raise NeuralCFError("A history is one person's. Give it with one user, or with none.")
        query = self.situate(
            model, users.indices(user_ids) if len(user_ids) else np.full(1, UNKNOWN, np.int32)
        )
        if len(history := _item_indices(items, self.history, "history")):
            query = replace(query, history=Histories.of([history], len(items)))
        return user_ids if len(user_ids) else np.array([None]), query

    def candidates(self, items: Vocabulary) -> np.ndarray | None:
        """Return the sorted indices of the items that `only` and `exclude` leave, or None for all."""
        return _without(*self._item_lists(items), len(items))

    def situate(self, model: FittedModel, users: np.ndarray) -> Query:
        """Return a query about these user indices, all at this request's time and in its context."""
        query, schema, used = Query(users), model.data.schema, model.algorithm.query_fields
        if self.at is not None:
            from neuralcf.io.parse.moments import parse_moment  # the parsers are slow to import

            moment = parse_moment(self.at, schema)
            time = None if moment.time is None else np.full(len(users), moment.time)
            query = replace(query, time=time, week_hour=np.full(len(users), moment.week_hour))
            if not used & {"time", "week_hour"}:
                warn(
                    f"The option {option('at')} changes no score of this {model.name} model, "
                    "which does not use times."
                )
            elif "week_hour" not in used and time is None:
                warn(
                    f"The option {option('at')} changes nothing without a date, "
                    f"as this {model.name} model uses no weekday or hour."
                )
        if self.context is not None and self.context != {}:
            from neuralcf.io.context import context_of

            query = replace(query, context=context_of(self.context, schema)[np.zeros(len(users), int)])
            if "context" not in used:
                warn(
                    f"The option {option('context')} changes nothing, "
                    f"as this {model.name} model does not use context."
                )
        return query

    def _item_lists(self, items: Vocabulary) -> tuple[np.ndarray | None, np.ndarray]:
        only = None if self.only is None else np.unique(_item_indices(items, self.only, "only"))
        return only, _item_indices(items, () if self.exclude is None else self.exclude, "exclude")


def _without(only: np.ndarray | None, exclude: np.ndarray, catalog_size: int) -> np.ndarray | None:
    if not len(exclude):
        return only
    allowed = np.arange(catalog_size) if only is None else only
    return allowed[~np.isin(allowed, exclude, kind="table")]


def _item_indices(items: Vocabulary, given: Any, name: str) -> np.ndarray:
    """Return the indices of the ids in one field of a request, in order, and warn of those that have none."""
    ids = as_ids(given)
    if not ids:
        return np.empty(0, np.int32)
    indices = items.indices(ids)
    if unknown := list(dict.fromkeys(ids[position] for position in np.flatnonzero(indices == UNKNOWN))):
        warn(f"Skipped {counted(len(unknown), 'unknown item')} in {option(name)}: {some(unknown)}.")
    return indices[indices != UNKNOWN]
