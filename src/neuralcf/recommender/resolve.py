"""Check a request, and translate it from the caller's ids into a model's indices."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, collect_notices, counted, some, warn
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import embedded, option
from neuralcf.data.attributes import Attribute, Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.doubtful_ids import refuse_respelt
from neuralcf.data.entries import places_in
from neuralcf.data.features.profiles import item_profiles
from neuralcf.data.histories import NO_TIME
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids
from neuralcf.io.parse.request_time import parse_moment
from neuralcf.ranking.boosts import LogFactors
from neuralcf.ranking.index import is_large
from neuralcf.ranking.item_filter import ItemFilter, seen_mode
from neuralcf.ranking.rules import NO_RULES, ListRules
from neuralcf.recommender.counts import Counts
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.history import NO_ITEMS, known_items, resolve_history
from neuralcf.recommender.item_table import ItemTable
from neuralcf.recommender.request import Request

T = TypeVar("T")
_REMEMBERED = 16
_OFFSET = option("offset")
SHOWN_FACTOR, _MOST_SHOWN = 0.1, 10
"""With `avoid_shown`, an item's odds are multiplied by this each time it was shown, up to ten times."""


class Resolved(NamedTuple):
    """A request for lists, in one model's indices."""

    user_ids: np.ndarray
    """For each row of the query, the user's id, or None for a visitor who is known by a history alone."""
    query: Query
    k: int
    seen: str
    only: np.ndarray | None
    """The sorted indices of the items to choose among, which are in stock, or None for all."""
    exclude: np.ndarray
    blocked: sparse.csr_array | None
    """Rows x items: the pairs to leave out."""
    rules: ListRules
    log_factors: LogFactors | None = None
    """The logarithm of the factor on each item's odds, or None if there is no boost."""

    def batch_key(self, least_depth: int | None) -> Hashable:
        """Return a key that is equal for requests that can be scored in one call.

        `least_depth` is the length of list beyond which a larger k makes the model retrieve more candidates.
        """
        query, rules = self.query, self.rules
        if len(query) != 1 or self.log_factors is not None:
            return id(self)
        caps = tuple((id(cap.values), cap.most) for cap in rules.caps)
        return (
            self.seen,
            rules.pins,
            rules.offset,
            None if self.only is None else id(self.only) if is_large(len(self.only)) else self.only.tobytes(),
            least_depth and max(least_depth, self.k + rules.offset),
            query.new_events is None,
            query.basket is None,
            query.context is None,
            (self.k, rules.diversity, caps) if caps or rules.diversity else None,  # the rules' pool follows k
        )


@dataclass(frozen=True)
class Resolver:
    """Translates requests for one model.

    A live model adds its events and items by overriding this class. Items are looked up in `catalog` and
    `item_table`, and `query` gathers a visitor's events.
    """

    model: FittedModel
    item_table: ItemTable
    """The table that filters and caps read."""
    stock: np.ndarray | None = None
    """The sorted indices of the items that may be listed at all, or None for every item."""
    _latest: dict[str, tuple[Any, list[str]]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @property
    def catalog(self) -> Catalog:
        """The items that a request may name and a list may hold, with their titles."""
        return self.model.data.catalog

    @property
    def hidden_users(self) -> np.ndarray:
        """The indices of the users whom no answer may name, as they have been deleted."""
        return NO_ITEMS

    def resolve(self, request: Request) -> Resolved:
        """Check a request for lists, with a warning for each part that the model cannot use."""
        k, seen = whole_number("k", request.k, 1), seen_mode(request.seen)
        user_ids, query = self.query(request)
        only, exclude = self._item_lists(request)
        if UNKNOWN in query.users.tolist() and user_ids[0] is not None:
            unknown = user_ids[(query.users == UNKNOWN) & ~self.model.scores.knows(query)]
            if len(unknown):
                where = "" if query.context is None else " for that context"
                warn(f"{counted(len(unknown), 'unknown user')} got popular items{where}: {some(unknown)}.")
        pairs = request.exclude_pairs
        blocked = None if pairs is None else self._pair_matrix(pairs, user_ids)
        log_factors = self._log_factors(request, user_ids)
        return Resolved(user_ids, query, k, seen, only, exclude, blocked, self.rules(request), log_factors)

    def counts(self, query: Query) -> Counts:
        """Return the counts of people that the reasons for a query's one row may state."""
        at = None if query.time is None or query.time[0] == NO_TIME else int(query.time[0])
        return Counts(self.model, at, self.hidden_users)

    def times_shown(self, user: str | None, session: Any) -> Mapping[str, int]:
        """Return how often a visitor was lately shown each item that they ignored."""
        raise NeuralCFError(
            f"{option('avoid_shown')} reads the lists that a store has recorded, so it needs a store. Give "
            f"{option('store')} to the server, the command or the live model."
        )

    def _log_factors(self, request: Request, user_ids: np.ndarray) -> LogFactors | None:
        """Return the logarithm of each item's factor from `boost` and `avoid_shown`, or None if all are 1."""
        if request.boost is None and not request.avoid_shown:
            return None
        factors = self._remembered(self._boosts, () if request.boost is None else request.boost)
        if not request.avoid_shown:
            return factors
        if len(user_ids) != 1:
            raise NeuralCFError(f"{option('avoid_shown')} is for one visitor. Ask about each in turn.")
        shown = self.times_shown(user_ids[0], request.session)
        items, counts = self.catalog.ids.indices(list(shown)), np.array(list(shown.values()))
        if not len(order := np.argsort(items)[(items == UNKNOWN).sum() :]):
            return factors
        factors = factors or LogFactors(np.broadcast_to(0.0, len(self.catalog)), 0.0)
        return factors._replace(
            own_items=items[order], own=np.log(SHOWN_FACTOR) * counts[order].clip(max=_MOST_SHOWN)
        )

    def _boosts(self, boosts: Any) -> LogFactors | None:
        sums = self.item_table.log_factors(boosts)
        return LogFactors(sums, float(sums.max())) if sums.any() else None

    def _remembered(self, compute: Callable[[Any], T], conditions: Any) -> T:
        """Return the result of some conditions, and keep it, as it takes a pass over the catalogue."""
        if not isinstance(conditions, str | list | tuple | dict):
            return compute(conditions)
        if (known := self._latest.get(key := f"{compute.__name__} {conditions!r}")) is None:
            with collect_notices() as notices:
                known = compute(conditions), notices
            if len(self._latest) >= _REMEMBERED:
                self._latest.clear()
            self._latest[key] = known
        for notice in known[1]:
            warn(embedded(notice))
        return known[0]

    def query(self, request: Request) -> tuple[np.ndarray, Query]:
        """Return the users' ids, and a query with a row for each."""
        data, history = self.model.data, request.history
        if request.session is not None:
            warn(
                f"The option {option('session')} changes nothing here, because only a live model or a store "
                "keeps a session's events."
            )
            history = () if history is None else history
        is_one_person = history is not None or request.basket is not None
        if request.user is None and not is_one_person:
            users = np.flatnonzero(~data.is_guest).astype(np.int32)
            return data.users.ids[users], self.situate(request, users)
        ids: list[Any] = [] if request.user is None else list(dict.fromkeys(as_ids(request.user)))
        if is_one_person and len(ids) > 1:
            what = "basket" if history is None else "history"
            raise NeuralCFError(f"A {what} is one person's. Give it with one user, or with none.")
        if is_one_person and not ids:
            ids = [None]
        query = self.situate(request, data.users.indices(ids))
        if history is not None and not (isinstance(history, tuple) and not history):
            query = replace(query, new_events=resolve_history(data, self.catalog.ids, history))
        if len(basket := known_items(self.catalog.ids, request.basket, "basket")):
            query = replace(query, basket=NewEvents.of([basket]))
        return np.array(ids, dtype=object), query

    def query_of_users(self, request: Request, users: list[str]) -> Query:
        """Return a query with a row for each of some users, who may be repeated or unknown."""
        return self.situate(request, self.model.data.users.indices(users))

    def situate(self, request: Request, users: np.ndarray) -> Query:
        """Return a query about these user indices, all at the request's time and in its context."""
        query, model = Query(users), self.model
        if request.at is not None:
            moment, used = parse_moment(request.at, model.data.schema), model.algorithm.query_fields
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
        if request.context is not None and request.context != {}:
            from neuralcf.io.context import context_of

            context = context_of(request.context, model.data.schema)
            query = replace(query, context=context[np.zeros(len(users), int)])
            if "context" not in model.algorithm.query_fields and (users != UNKNOWN).all():
                warn(
                    f"The option {option('context')} changes nothing for a known user, "
                    f"as this {model.name} model does not use context."
                )
        return query

    def rules(self, request: Request) -> ListRules:
        """Return the caps of `max_per`, with the `diversity`, the pins and the `offset`."""
        diversity = 0.0 if request.diversity is None else request.diversity
        if isinstance(diversity, bool) or not isinstance(diversity, float | Real) or not 0 <= diversity <= 1:
            raise NeuralCFError(f"{option('diversity')} must be from 0 to 1, such as 0.3, not {diversity!r}.")
        offset = whole_number(_OFFSET, 0 if request.offset is None else request.offset, 0)
        if request.max_per is None and request.pin is None and not (diversity or offset):
            return NO_RULES
        caps = () if request.max_per is None else self.item_table.caps(request.max_per)
        pins = tuple(dict.fromkeys(known_items(self.catalog.ids, request.pin, "pin").tolist()))
        profiles = item_profiles(self.model.data) if diversity else None
        return ListRules(caps, float(diversity), profiles, pins, offset)

    def candidates(self, request: Request) -> np.ndarray | None:
        """Return the sorted indices of the items that a request may be given, or None for every item."""
        only, exclude = self._item_lists(request)
        if not len(exclude):
            return only
        is_allowed = np.ones(len(self.catalog), bool)
        is_allowed[exclude] = False
        return np.flatnonzero(is_allowed) if only is None else only[is_allowed[only]]

    def item_filter(self, request: Resolved) -> ItemFilter:
        """Return the filter that a request's lists must pass."""
        allowed = ItemFilter.of(self.model.data, request.seen, request.only, request.blocked)
        return replace(allowed, excluded=request.exclude) if len(request.exclude) else allowed

    def stacked(self, requests: Sequence[Resolved]) -> Resolved:
        """Join requests that have the same batch key into one, which has a row for each."""
        if len(requests) == 1:
            return requests[0]
        excluded = [
            one.exclude if one.blocked is None else np.append(one.exclude, one.blocked.indices)
            for one in requests
        ]
        return requests[0]._replace(
            user_ids=np.concatenate([one.user_ids for one in requests]),
            query=_stack_queries([one.query for one in requests]),
            k=max(one.k for one in requests),
            exclude=NO_ITEMS,
            blocked=_indicator_matrix(excluded, len(self.catalog)) if any(map(len, excluded)) else None,
        )

    def _item_lists(self, request: Request) -> tuple[np.ndarray | None, np.ndarray]:
        """Return the items in stock that `only` and `filter` allow, or None for all, and then `exclude`."""
        items = self.catalog.ids
        only = None if request.only is None else np.unique(known_items(items, request.only, "only"))
        allowed = (
            self.stock
            if request.filter is None
            else self._remembered(self._in_stock_matching, request.filter)
        )
        if only is not None:
            allowed = only if allowed is None else only[places_in(allowed, only) >= 0]
        return allowed, known_items(items, request.exclude, "exclude")

    def _in_stock_matching(self, conditions: Any) -> np.ndarray | None:
        if (matches := self.item_table.matching(conditions)).all():
            return self.stock
        return (
            np.flatnonzero(matches).astype(np.int32)
            if self.stock is None
            else self.stock[matches[self.stock]]
        )

    def _pair_matrix(self, source: Any, user_ids: np.ndarray) -> sparse.csr_array:
        """Return a users x items matrix of the pairs to leave out. Other users' pairs are ignored."""
        from neuralcf.io.id_lists import read_id_pairs

        known_users, catalog = self.model.data.users, self.catalog.ids
        users, items = read_id_pairs(source, self.model.data.schema)
        rows, columns = Vocabulary(user_ids).indices(users), catalog.indices(items)
        refuse_respelt(users, known_users, "user")
        refuse_respelt(items, catalog, "item")
        if len(items) and columns.max() == UNKNOWN:
            if catalog.indices(users).max() != UNKNOWN and known_users.indices(items).max() != UNKNOWN:
                raise NeuralCFError(
                    f"{option('exclude_pairs')} has users where its items should be, such as {some(items)}, "
                    "so nothing would be left out. Put the users first, or name the columns user and item."
                )
            warn(f"{option('exclude_pairs')} holds no item that the model knows: it has {some(items)}.")
        known = (rows != UNKNOWN) & (columns != UNKNOWN)
        cells = np.ones(known.sum(), bool), (rows[known], columns[known])
        return sparse.csr_array(cells, (len(user_ids), len(catalog)))


def _stack_queries(queries: Sequence[Query]) -> Query:
    """Join queries of one row each. They must all have or all lack a context, a history and a basket."""
    contexts = [query.context for query in queries if query.context is not None]
    return Query(
        users=np.concatenate([query.users for query in queries]),
        time=_stack_optional([query.time for query in queries], NO_TIME),
        week_hour=_stack_optional([query.week_hour for query in queries], -1),
        context=_stack_contexts(contexts) if contexts else None,
        new_events=NewEvents.stacked([query.new_events for query in queries]),
        basket=NewEvents.stacked([query.basket for query in queries]),
    )


def _stack_optional(values: Sequence[np.ndarray | None], missing: int) -> np.ndarray | None:
    """Join arrays of one element, with `missing` in place of None. Return None if all are None."""
    if all(value is None for value in values):
        return None
    return np.array([missing if value is None else value[0] for value in values], np.int64)


def _stack_contexts(rows: Sequence[Attributes]) -> Attributes:
    """Join contexts of one row each. Each has its own vocabulary of labels, so labels are encoded again."""
    columns = {}
    for name, first in rows[0].columns.items():
        cells = [row.columns[name] for row in rows]
        if first.kind == "number":
            columns[name] = Attribute("number", np.concatenate([cell.values for cell in cells]))
        else:
            labels = ["" if cell.values[0] == UNKNOWN else cell.labels.ids[cell.values[0]] for cell in cells]
            columns[name] = Attribute.of_labels(first.kind, labels)
    return Attributes(columns, len(rows))


def _indicator_matrix(rows: Sequence[np.ndarray], width: int) -> sparse.csr_array:
    """Return a boolean matrix whose rows are true at the given column indices."""
    indices = np.concatenate(rows)
    indptr = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(indices), bool), indices, indptr), (len(rows), width))
