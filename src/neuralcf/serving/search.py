"""The page's text search over user ids, item ids and titles, and the values of the context."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import Vocabulary, as_id
from neuralcf.recommender.column_values import label_counts

_MAX_MATCHES = 8
_MAX_WORDS = 8


@dataclass(frozen=True)
class SearchIndex:
    """The searchable text of every user, every item, or every value of a column."""

    vocabulary: Vocabulary
    titles: np.ndarray | None
    counts: np.ndarray
    """Each one's number of interactions, by which matches are ordered."""

    @cached_property
    def _texts(self) -> list[str]:
        """Each one's id and title, normalised. They take memory, so they wait for the first search."""
        ids = self.vocabulary.ids
        return [*map(_normalise, ids if self.titles is None else ids + " " + self.titles)]

    def search(self, text: str, hidden: Collection[int] = ()) -> tuple[list[int], int]:
        """Return the id that equals `text`, then the most active that hold its words; and how many match."""
        texts, found = self._texts, np.setdiff1d(np.arange(len(self.counts)), list(hidden)).tolist()
        for word in map(_normalise, text.split()[:_MAX_WORDS]):
            found = [index for index in found if word in texts[index]]
        matches = np.array(found, np.int64)
        most_active = matches[np.argsort(-self.counts[matches], kind="stable")[:_MAX_MATCHES]]
        exact = self.vocabulary.indices([as_id(text)])
        return list(dict.fromkeys([*exact[np.isin(exact, matches)], *most_active]))[:_MAX_MATCHES], len(
            matches
        )


def build_search_indexes(data: Interactions) -> dict[str, SearchIndex]:
    """Return the indexes `user` and `item`, and `context.NAME` for each context column of categories."""
    users = Vocabulary(data.users.ids[~data.is_guest])
    indexes = {
        "user": SearchIndex(users, None, np.diff(data.seen.indptr)[~data.is_guest]),
        "item": SearchIndex(data.items, data.titles, data.popularity),
    }
    for name, column in ({} if data.context is None else data.context.columns).items():
        if column.kind != "number":
            counts = label_counts(column)
            values = Vocabulary([*map(column.spelt, counts)])
            indexes[f"context.{name}"] = SearchIndex(values, None, np.array([*counts.values()], np.int64))
    return indexes


def _normalise(text: str) -> str:
    """Return a text in lower case, and with no accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(letter for letter in decomposed if unicodedata.category(letter) != "Mn")
