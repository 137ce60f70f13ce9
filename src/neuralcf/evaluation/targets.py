"""Full-ranking evaluation: each user's list is scored against their held-out items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from neuralcf.core.resources import require_memory
from neuralcf.core.spelling import option
from neuralcf.data.clocks import week_hours
from neuralcf.data.entries import contains
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.sorting import distinct
from neuralcf.evaluation.metrics import coverage, list_metrics
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import best_items
from neuralcf.ranking.scores import ScoreFunction

_BYTES_PER_PLACE = 32  # a list's item and score, and the working arrays of its metrics


def query_of(test: Interactions, events: np.ndarray, train: Interactions) -> Query:
    """Return a query at the times and contexts of some test events, in the indices of `train`."""
    users = test.user[events]
    if test.users is not train.users:
        users = train.users.indices(test.users.ids)[users]
    time, week_hour = test.time, None
    if not test.schema.is_order:
        week_hour = test.week_hour if time is None else week_hours(time, train.schema.timezone)
    elif test.schema.time_col is None and test.users is not train.users:
        time = None  # another file numbers its own rows, which all come after the training log's
    return Query(test.user, time, week_hour, test.context)[events].with_users(users)


def _requests(test: Interactions) -> tuple[np.ndarray, np.ndarray]:
    """Group events into requests, one for each user and context.

    Returns each event's request, and each request's first event.
    """
    request = test.user
    contexts = {"clock": test.week_hour} if test.clock is not None else {}
    if test.context is not None:
        contexts |= {f"context {name}": column.values for name, column in test.context.columns.items()}
    if contexts:
        import pandas as pd  # it is slow to import, and answering a request needs none of it

        keys = pd.DataFrame({"user": test.user} | contexts)
        request = keys.groupby(list(keys), dropna=False).ngroup().to_numpy()
    order = np.arange(len(test)) if test.time is None else np.argsort(test.time, kind="stable")
    _, firsts, positions = np.unique(request[order], return_index=True, return_inverse=True)
    of_event = np.empty_like(positions)
    of_event[order] = positions
    return of_event, order[firsts]


@dataclass(frozen=True)
class ListMetrics:
    """The metrics of some lists: those that each user has a value of, and catalogue coverage."""

    per_user: dict[str, np.ndarray]
    coverage: dict[str, float]
    lists: np.ndarray | None = None
    """Under full ranking, each row's items."""

    @property
    def means(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self.per_user.items()} | self.coverage


@dataclass(frozen=True)
class Targets:
    """Held-out items in a model's indices, with a row for each request. A user's rows are adjacent."""

    query: Query
    ids: np.ndarray
    items: sparse.csr_array
    """The targets that the model knows."""
    counts: np.ndarray
    """How many targets each row has, with those that the model does not know and so can only miss."""

    @classmethod
    def of(cls, train: Interactions, test: Interactions, seen: str = "exclude") -> Self:
        """Return the positives of `test`. `seen` is the rule for the pairs that `train` has too."""
        request, firsts = _requests(test)
        query = query_of(test, firsts, train)
        users, liked = query.users, test.liked
        row, item = np.divmod(distinct(request[liked] * len(test.items) + test.item[liked]), len(test.items))
        if test.items is not train.items:
            item = train.items.indices(test.items.ids)[item]
        if seen != "include":
            wanted = contains(ItemFilter.of(train, seen).seen_items, users[row], item) == (seen == "only")
            row, item = row[wanted], item[wanted]
        requests, owner, counts = np.unique(row, return_inverse=True, return_counts=True)
        known = item >= 0
        items = sparse.csr_array(
            (np.ones(known.sum(), dtype=bool), (owner[known], item[known])),
            shape=(len(requests), len(train.items)),
        )
        return cls(query[requests], test.users.ids[test.user[firsts[requests]]], items, counts)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.query[rows], self.ids[rows], self.items[rows], self.counts[rows])

    @property
    def firsts(self) -> np.ndarray:
        """The first row of each user."""
        return np.flatnonzero(np.append(len(self) > 0, self.ids[1:] != self.ids[:-1]))

    @property
    def users(self) -> int:
        return len(self.firsts)

    def by_user(self, per_row: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return each user's mean of each metric over their rows."""
        sizes = np.diff(firsts := self.firsts, append=len(self))
        return {name: np.add.reduceat(values, firsts) / sizes for name, values in per_row.items()}

    def evaluate(
        self, score: ScoreFunction, allowed: ItemFilter, ks: list[int], threads: int | None
    ) -> ListMetrics:
        """Rank all allowed items for each row, and return the metrics at each k. A target loses ties."""
        positions = len(self) * min(max(ks), self.items.shape[1])
        require_memory(
            positions * _BYTES_PER_PLACE, f"Evaluating lists of {max(ks):,}", f"Use a lower {option('k')}."
        )
        lists = best_items(score, self.query, max(ks), allowed, tie_losers=self.items, threads=threads).items
        return self.score_lists(lists, ks)

    def score_lists(self, lists: np.ndarray, ks: list[int]) -> ListMetrics:
        """Return the metrics of a list of items for each row, which is padded with -1."""
        hits = contains(self.items, np.arange(len(self))[:, None], lists)
        return ListMetrics(
            self.by_user({name: v for k in ks for name, v in list_metrics(hits, self.counts, k).items()}),
            {f"coverage@{k}": coverage(lists, self.items.shape[1], k) for k in ks},
            lists,
        )
