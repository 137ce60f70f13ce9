"""Ranked lists as plain arrays, and the shapes in which the library, a terminal and HTTP take them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neuralcf.models.fallback import Source

if TYPE_CHECKING:
    import pandas as pd

SOURCE_NAMES = np.array([source.name.lower() for source in Source], dtype=object)
_FEW_ROWS = 1000  # converting this many texts is quicker than one call to `take`
_SORT_COST = 32  # sorting one index takes as long as passing over this many values


class Texts(NamedTuple):
    """A column of text in which values repeat: row n holds `values[codes[n]]`."""

    values: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, indices: np.ndarray) -> "Texts":
        """Return the column `values[indices]`, without the values that no row has."""
        if len(indices) * _SORT_COST < len(values):
            used, codes = np.unique(indices, return_inverse=True)
            return cls(values[used], codes)
        is_used = np.zeros(len(values), bool)
        is_used[indices] = True
        return cls(values[is_used], (np.cumsum(is_used) - 1)[indices])


class Listing(NamedTuple):
    """The ids that ranked lists refer to, and the names of the columns of their table."""

    subject_column: str
    """The name of the column that says whom or what each list is for, such as `user`."""
    listed_column: str
    ids: np.ndarray
    """The id of everything that could be listed."""
    titles: np.ndarray | None = None


class Ranked(NamedTuple):
    """A ranked list for each of some subjects, who are users or items."""

    listing: Listing
    subjects: np.ndarray
    """Each list's subject, by id. None is a visitor with no id."""
    indices: np.ndarray
    """Subjects x places: indices into `listing.ids`, best first. A short list is padded with -1."""
    scores: np.ndarray
    sources: np.ndarray | None = None
    """For recommendations, each list's `Source`."""
    offset: int = 0
    """How many places were skipped before the first."""

    def row(self, number: int, k: int) -> "Ranked":
        """Return one subject's list, cut to k places."""
        row = slice(number, number + 1)
        sources = None if self.sources is None else self.sources[row]
        lists = self.indices[row, :k], self.scores[row, :k]
        return Ranked(self.listing, self.subjects[row], *lists, sources, self.offset)

    def source(self, row: int) -> str:
        """Return the name of a list's `Source`, such as `popular`."""
        assert self.sources is not None
        return SOURCE_NAMES[self.sources[row]]

    def entries(self, row: int) -> list[tuple[str, float, str | None]]:
        """Return the id, the score and the title of each entry of one list."""
        ids, titles = self.listing.ids, self.listing.titles
        return [
            (ids[index], score, None if titles is None else titles[index])
            for index, score in zip(self.indices[row].tolist(), self.scores[row].tolist(), strict=True)
            if index >= 0
        ]

    def columns(self) -> dict[str, np.ndarray | Texts]:
        """Return the columns of a table that has a row for each entry of each list."""
        rows, places = np.nonzero(self.indices >= 0)
        listing, indices = self.listing, self.indices[rows, places]
        columns: dict[str, np.ndarray | Texts] = {
            listing.subject_column: Texts(self.subjects, rows),
            listing.listed_column: Texts.of(listing.ids, indices),
            "rank": places + self.offset + 1,
            "score": self.scores[rows, places],
        }
        if self.sources is not None:
            columns["source"] = Texts(SOURCE_NAMES, self.sources[rows])
        if listing.titles is not None:
            columns["title"] = Texts.of(listing.titles, indices)
        return columns


def as_frame(columns: Mapping[str, np.ndarray | Texts]) -> "pd.DataFrame":
    """Return the output of `Ranked.columns` as a pandas table."""
    import pandas as pd

    def as_array(texts: Texts) -> Any:
        if len(texts.codes) < _FEW_ROWS:
            return pd.array(texts.values[texts.codes], dtype="str")
        return pd.array(texts.values, dtype="str").take(texts.codes)

    arrays = {name: as_array(one) if isinstance(one, Texts) else one for name, one in columns.items()}
    return pd.DataFrame(arrays, copy=False)


def as_table(parts: Iterable[Ranked]) -> "pd.DataFrame":
    """Return all the lists as one pandas table."""
    import pandas as pd

    frames = [as_frame(part.columns()) for part in parts]
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
