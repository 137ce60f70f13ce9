"""The one object that answers requests, for the library, the command line and HTTP alike."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neuralcf.core.access import PUBLIC, Access
from neuralcf.core.errors import NeuralCFError, collect_notices, counted, some, warn
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import option
from neuralcf.core.threads import limit_threads
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_ids
from neuralcf.ranking.boosts import Boosted
from neuralcf.ranking.item_filter import ItemFilter, seen_mode
from neuralcf.ranking.lists import LEAST_SEARCH
from neuralcf.ranking.protocols import Side
from neuralcf.recommender.audience import best_users
from neuralcf.recommender.explain import Explanation, explanation
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.item_table import ItemTable
from neuralcf.recommender.ranked import Listing, Ranked
from neuralcf.recommender.request import Request, fields_of
from neuralcf.recommender.resolve import Resolved, Resolver
from neuralcf.recommender.similar import neighbour_search

ENTRIES_PER_PART = 2**20
"""The most entries in one part of a long answer, which bounds its memory."""


@dataclass
class Answer:
    """The outcome of one request in a batch: its lists, or the error that it raised."""

    lists: Ranked | None = None
    error: Exception | None = None
    notices: list[str] = field(default_factory=list)


class Executor:
    """Answers requests from a fitted model, with plain arrays. Many threads may call it at once.

    Args:
        model: The model to answer from.
        threads: The most threads that one call may use. By default, one for each CPU.
        device: Where to rank the lists of users who bring no history or basket.
        stock: The sorted indices of the only items that may be listed.
        item_table: A table for filters and caps to read, in place of the model's own.
    """

    def __init__(
        self,
        model: FittedModel,
        threads: int | None = None,
        device: str = "cpu",
        *,
        stock: np.ndarray | None = None,
        item_table: ItemTable | None = None,
    ) -> None:
        self.model, self.threads, self.device = model, threads, device
        self.resolver = Resolver(model, item_table or model.item_table, stock)

    def recommend(self, request: Request) -> Iterator[Ranked]:
        """Yield a list for each of a request's users, in one or more parts of bounded size."""
        resolved = self.resolver.resolve(request)
        depth = resolved.k + resolved.rules.offset + len(resolved.rules.pins)
        yield from self._rank(resolved, _parts(len(resolved.query), depth, len(self.resolver.catalog)))

    def recommend_each(self, requests: Sequence[Request]) -> list[Answer]:
        """Answer each request as if it had come alone. Those that can share a call to the model do so.

        One call to a network costs far more than one more row in that call.
        """
        answers, least_depth = [], LEAST_SEARCH if self.model.indexes else self.model.shortlist
        batches: dict[Hashable, list[tuple[Resolved, Answer]]] = defaultdict(list)
        for request in requests:
            with collect_notices() as notices:
                answers.append(answer := Answer(notices=notices))
                try:
                    resolved = self.resolver.resolve(request)
                    batches[resolved.batch_key(least_depth)].append((resolved, answer))
                except Exception as error:
                    answer.error = error
        for batch in batches.values():
            self._answer_batch(batch)
        return answers

    def similar(self, side: Side, ids: Any, request: Request) -> Iterator[Ranked]:
        """Yield the neighbours of some users or items, in parts of bounded size. None means every id."""
        k, search = whole_number("k", request.k, 1), neighbour_search(self.model, side)
        if side == "user" and len(hidden := self.resolver.hidden_users):
            search = replace(search, allowed=search.among(np.setdiff1d(search.indices(None), hidden)))
        indices, allowed = search.indices(ids), search.allowed
        listing = Listing(side, "similar", search.vocabulary.ids)
        if side == "item":
            allowed = search.among(self.resolver.candidates(request))
            listing = listing._replace(titles=self.resolver.catalog.titles)
        elif given := [name for name in fields_of("similar") if getattr(request, name) is not None]:
            raise NeuralCFError(
                f"{option(given[0])} applies to items, so it cannot be used when listing similar users."
            )
        rules = self.resolver.rules(request)
        for rows in _parts(len(indices), k, len(listing.ids)):
            lists = rules.lists(search.score, Query(indices[rows]), k, allowed, self.threads)
            search.warn_of_fillers(indices[rows], lists.scores)
            yield Ranked(listing, listing.ids[indices[rows]], *lists)

    def audience(self, items: Any, request: Request) -> Iterator[Ranked]:
        """Yield the users who are most likely to want each of some items, an item at a time."""
        data, k, seen = self.model.data, whole_number("k", request.k, 1), seen_mode(request.seen)
        ids = np.array(list(dict.fromkeys(as_ids(() if items is None else items))), dtype=object)
        if not len(ids):
            raise NeuralCFError(f"Give the item whose audience to find, with {option('item')}.")
        if len(unknown := ids[(indices := self.resolver.catalog.ids.indices(ids)) < 0]):
            raise NeuralCFError(
                f"Unknown item {some(unknown)}. To add a new one, update the default model with an item "
                f"table that describes it ({option('item_features')})."
            )
        users = np.flatnonzero((self.model.learned.activity > 0) & ~data.is_guest).astype(np.int32)
        users = users[~np.isin(users, self.resolver.hidden_users)]
        query, listing = self.resolver.situate(request, users), Listing("item", "user", data.users.ids)
        found = best_users(self.model, query, indices, k, ItemFilter.of(data, seen), self.threads)
        for number, lists in enumerate(found):
            yield Ranked(listing, ids[number : number + 1], *lists)

    def predict(self, query: Query, items: Sequence[str] | np.ndarray) -> np.ndarray:
        """Return a score, or a predicted rating, of each row of a query for the item with that row's id."""
        indices = self.resolver.catalog.ids.indices(items)
        return self.model.task.predict(self.model.scores, query, indices, self.threads)

    def explain(self, item: Any, request: Request) -> Explanation:
        """Explain one item's score for the request's one user, history or basket, with up to k reasons."""
        k = whole_number("k", request.k, 1)
        if request.user is not None and len(as_ids(request.user)) != 1:
            raise NeuralCFError("An explanation is for one user. Ask about each in turn.")
        if item is None or (
            all(one is None for one in (request.user, request.session, request.history, request.basket))
        ):
            raise NeuralCFError("Say which item to explain, and for which user or history.")
        with limit_threads(self.threads):
            (user,), query = self.resolver.query(request)
            found = explanation(self.model, user, query, item, k, self.resolver.counts(query))
        hidden = set(self.model.data.users.ids[self.resolver.hidden_users])
        return replace(found, paths=[path for path in found.paths if path["user"] not in hidden])

    def access(self, request: Request) -> Access:
        """Return who may read a file of a request's lists. Lists that hold seen items reveal histories."""
        return PUBLIC if seen_mode(request.seen) == "exclude" else self.model.data.access

    def _answer_batch(self, batch: Sequence[tuple[Resolved, Answer]]) -> None:
        """Answer a batch in one call. After an error or a warning, answer singly to find its request."""
        lists = error = None
        with collect_notices() as notices:
            try:
                (lists,) = self._rank(self.resolver.stacked([one for one, _ in batch]), [slice(None)])
            except Exception as caught:
                error = caught
        if len(batch) == 1:
            answer = batch[0][1]
            answer.lists, answer.error, answer.notices = lists, error, answer.notices + notices
        elif lists is None or notices:
            for one in batch:
                self._answer_batch([one])
        else:
            for row, (request, answer) in enumerate(batch):
                answer.lists = lists.row(row, request.k)

    def _rank(self, request: Resolved, parts: Sequence[slice]) -> Iterator[Ranked]:
        """Yield the lists of each slice of a request's rows."""
        model, catalog, query = self.model, self.resolver.catalog, request.query
        allowed = self.resolver.item_filter(request)
        device = self.device if query.new_events is None and query.basket is None else "cpu"
        score = model.for_lists(device, len(query))
        if request.log_factors is not None:
            score = Boosted(request.log_factors, model.scores.scales)(score)
        listing = Listing("user", "item", catalog.ids.ids, catalog.titles)
        rules, skipped = request.rules, dict[int, None]()
        for rows in parts:
            part, own = query[rows], allowed.for_rows(rows)
            items, scores = rules.lists(score, part, request.k, own, self.threads)
            if rules.pins:
                skipped |= dict.fromkeys(rules.skipped_pins(part, own))
            shown, sources = model.task.shown(scores), model.scores.sources(part)
            yield Ranked(listing, request.user_ids[rows], items, shown, sources, rules.offset)
        if skipped:
            whose = "for some users" if len(query) > 1 else "for this list"
            warn(
                f"Skipped {counted(len(skipped), 'item')} in {option('pin')} {whose}. A pinned item is not "
                "listed if it is excluded, filtered out or already seen: "
                f"{some(catalog.ids.ids[list(skipped)])}."
            )


def _parts(rows: int, k: int, candidates: int) -> list[slice]:
    """Return slices of the rows whose lists have a bounded number of entries. There is at least one."""
    step = max(ENTRIES_PER_PART // min(k, candidates), 1)
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]
