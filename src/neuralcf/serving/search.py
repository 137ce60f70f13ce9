"""The page's text search over user ids, and over item ids and titles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import Vocabulary, as_id

_MAX_MATCHES = 8
_MAX_WORDS = 8


@dataclass(frozen=True)
class SearchIndex:
    """The searchable text of every user, or of every item."""

    vocabulary: Vocabulary
    texts: pa.Array
    """Each one's id and title, normalised."""
    counts: np.ndarray
    """Each one's number of interactions, by which matches are ordered."""

    def search(self, text: str) -> tuple[list[int], int]:
        """Return the id that equals `text`, then the most active that hold its words; and how many match."""
        has_words = np.ones(len(self.counts), bool)
        for word in text.split()[:_MAX_WORDS]:
            pattern = _normalise(pa.scalar(word)).as_py()
            has_words &= pc.match_substring(self.texts, pattern).to_numpy(zero_copy_only=False)
        matches = np.flatnonzero(has_words)
        most_active = matches[np.argsort(-self.counts[matches], kind="stable")[:_MAX_MATCHES]]
        exact = self.vocabulary.indices([as_id(text)])
        return list(dict.fromkeys([*exact[exact >= 0], *most_active]))[:_MAX_MATCHES], len(matches)


def build_search_indexes(data: Interactions) -> dict[str, SearchIndex]:
    """Return an index of the users and one of the items, under the keys `user` and `item`."""
    item_texts = data.items.ids if data.titles is None else data.items.ids + " " + data.titles
    users = Vocabulary(data.users.ids[~data.is_guest])
    return {
        "user": _build_index(users, users.ids, np.diff(data.seen.indptr)[~data.is_guest]),
        "item": _build_index(data.items, item_texts, data.popularity),
    }


def _build_index(vocabulary: Vocabulary, texts: np.ndarray, counts: np.ndarray) -> SearchIndex:
    return SearchIndex(vocabulary, _normalise(pa.array(texts, pa.large_string())), counts)


def _normalise(texts: Any) -> Any:
    """Return an Arrow array or scalar of text in lower case, and with no accents."""
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(texts, "NFKD")), r"\p{Mn}", "")
