"""A request as the library, the command line and HTTP all take it, and its translation into indices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from neuralcf.core.access import PUBLIC, Access
from neuralcf.core.errors import NeuralCFError, counted, some, warn
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import option
from neuralcf.data.doubtful_ids import refuse_respelt
from neuralcf.data.features.profiles import item_profiles
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids
from neuralcf.ranking.lists import ItemFilter, seen_mode
from neuralcf.ranking.rules import ListRules
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.history import known_items, resolve_history
from neuralcf.recommender.item_table import ItemTable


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
    blocked: sparse.csr_array | None
    """Rows x items: the pairs to leave out."""
    rules: ListRules

    def item_filter(self, model: FittedModel) -> ItemFilter:
        """Return the filter that this request's lists must pass."""
        candidates = _without(self.only, self.exclude, len(model.data.items))
        return ItemFilter.of(model.data, self.seen, candidates, self.blocked)


@dataclass(frozen=True, kw_only=True)
class Request:
    """Whom to recommend to, when, and from which items, in the caller's ids. See `Recommender.recommend`."""

    user: Any = None
    """One id or several. With no user, no history and no basket, it means every user."""
    history: Any = None
    """A sequence of item ids or of events, oldest first, in which an item may repeat."""
    basket: Any = None
    k: int = 10
    at: Any = None
    context: Mapping[str, Any] | None = None
    seen: str = "exclude"
    only: Any = None
    exclude: Any = None
    filter: str | Iterable[str] | None = None
    max_per: Mapping[str, int] | str | Iterable[str] | None = None
    diversity: float = 0.0
    exclude_pairs: Any = None

    def resolve(self, model: FittedModel, table: ItemTable | None = None) -> ResolvedRequest:
        """Check the request and translate it, with a warning for each part that the model cannot use.

        Filters and caps read `table`, which by default is the model's own.
        """
        k, seen, table = whole_number("k", self.k, 1), seen_mode(self.seen), table or model.item_table
        user_ids, query = self.resolve_query(model)
        only, exclude = self._item_lists(model.data.items, table)
        is_unknown = (query.users == UNKNOWN) & (user_ids != None)  # noqa: E711
        if is_unknown.any() and len(unknown := user_ids[is_unknown & ~model.scores.knows(query)]):
            where = "" if query.context is None else " for that context"
            warn(f"{counted(len(unknown), 'unknown user')} got popular items{where}: {some(unknown)}.")
        blocked = None if self.exclude_pairs is None else _pair_matrix(model, self.exclude_pairs, user_ids)
        return ResolvedRequest(user_ids, query, k, seen, only, exclude, blocked, self.rules(model, table))

    def access(self, data: Interactions) -> Access:
        """Return who may read a file of the lists. Those that hold what people had are histories."""
        return PUBLIC if seen_mode(self.seen) == "exclude" else data.access

    def resolve_query(self, model: FittedModel) -> tuple[np.ndarray, Query]:
        """Return the users' ids, and a query with a row for each."""
        data = model.data
        is_one_person = self.history is not None or self.basket is not None
        if self.user is None and not is_one_person:
            users = np.flatnonzero(~data.is_guest).astype(np.int32)
            return data.users.ids[users], self.situate(model, users)
        user_ids = np.array(list(dict.fromkeys(as_ids(() if self.user is None else self.user))), dtype=object)
        if not is_one_person:
            return user_ids, self.situate(model, data.users.indices(user_ids))

        if len(user_ids) > 1:
            what = "basket" if self.history is None else "history"
            raise NeuralCFError(f"A {what} is one person's. Give it with one user, or with none.")
        users = data.users.indices(user_ids) if len(user_ids) else np.full(1, UNKNOWN, np.int32)
        query = self.situate(model, users)
        if self.history is not None and not (isinstance(self.history, tuple) and not self.history):
            query = replace(query, new_events=resolve_history(data, self.history))
        if len(basket := known_items(data.items, self.basket, "basket")):
            query = replace(query, basket=NewEvents.of([basket]))
        return user_ids if len(user_ids) else np.array([None]), query

    def candidates(self, model: FittedModel, table: ItemTable | None = None) -> np.ndarray | None:
        """Return the sorted indices of the items that `only`, `filter` and `exclude` leave, or None."""
        items = model.data.items
        return _without(*self._item_lists(items, table or model.item_table), len(items))

    def rules(self, model: FittedModel, table: ItemTable | None = None) -> ListRules:
        """Return the caps of `max_per`, with the `diversity`."""
        diversity = 0.0 if self.diversity is None else self.diversity
        if isinstance(diversity, bool) or not isinstance(diversity, Real) or not 0 <= diversity <= 1:
            raise NeuralCFError(f"{option('diversity')} must be from 0 to 1, such as 0.3, not {diversity!r}.")
        caps = () if self.max_per is None else (table or model.item_table).caps(self.max_per)
        return ListRules(caps, float(diversity), item_profiles(model.data) if diversity else None)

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
            if "context" not in used and (users != UNKNOWN).all():
                warn(
                    f"The option {option('context')} changes nothing for a known user, "
                    f"as this {model.name} model does not use context."
                )
        return query

    def _item_lists(self, items: Vocabulary, table: ItemTable) -> tuple[np.ndarray | None, np.ndarray]:
        only = None if self.only is None else np.unique(known_items(items, self.only, "only"))
        if self.filter is not None and not (matches := table.matching(self.filter)).all():
            if not matches.any():
                warn(f"No item meets the {option('filter')}, so there is nothing to list.")
            only = np.flatnonzero(matches) if only is None else only[matches[only]]
        return only, known_items(items, self.exclude, "exclude")


def _without(only: np.ndarray | None, exclude: np.ndarray, catalog_size: int) -> np.ndarray | None:
    if not len(exclude):
        return only
    allowed = np.arange(catalog_size) if only is None else only
    return allowed[~np.isin(allowed, exclude, kind="table")]


def _pair_matrix(model: FittedModel, source: Any, user_ids: np.ndarray) -> sparse.csr_array:
    """Return a users x items matrix of the pairs to leave out. Those of other users are passed over."""
    from neuralcf.io.id_pairs import read_id_pairs

    users, items = read_id_pairs(source, model.data.schema)
    rows, columns = Vocabulary(user_ids).indices(users), model.data.items.indices(items)
    refuse_respelt(users, model.data.users, "user")
    refuse_respelt(items, model.data.items, "item")
    if len(items) and columns.max() == UNKNOWN:
        if (
            model.data.items.indices(users).max() != UNKNOWN
            and model.data.users.indices(items).max() != UNKNOWN
        ):
            raise NeuralCFError(
                f"{option('exclude_pairs')} has users where its items should be, such as {some(items)}, so "
                "nothing would be left out. Put the users first, or name the columns user and item."
            )
        warn(f"{option('exclude_pairs')} holds no item that the model knows: it has {some(items)}.")
    known = (rows != UNKNOWN) & (columns != UNKNOWN)
    cells = np.ones(known.sum(), bool), (rows[known], columns[known])
    return sparse.csr_array(cells, (len(user_ids), len(model.data.items)))
