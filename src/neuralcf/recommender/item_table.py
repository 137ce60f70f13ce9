"""The item table as filters, boosts and caps read it."""

import math
import operator
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, some, warn
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import option
from neuralcf.data.attributes import LIST_SEPARATOR, Attribute
from neuralcf.data.catalog import Catalog
from neuralcf.data.schema import ColumnFormat
from neuralcf.ranking.rules import Cap
from neuralcf.recommender.column_values import cell_text, commonest_hint, label_counts, range_hint, suggestion
from neuralcf.recommender.conditions import Comparison, parse_condition

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUTHS = dict.fromkeys(("1", "true", "t", "yes", "y"), "1") | dict.fromkeys(
    ("0", "false", "f", "no", "n"), "0"
)
_REMEMBERED = 64
_MOST_HINTS = 3
_LARGEST_FACTOR = 1e15
"""Boosts are cut to this and to its inverse, so that a boosted count fits in 32 bits."""


class _Matches(NamedTuple):
    """The items that meet a condition, and sentences about what may be wrong with it."""

    mask: np.ndarray
    misspellings: list[str]
    """These are said even if some items meet the condition."""
    hints: list[str]
    """These are said only if no item meets it."""


class ItemTable:
    """The columns of one catalogue. It caches the latest conditions, which a server sees again and again."""

    def __init__(self, catalog: Catalog, formats: Mapping[str, ColumnFormat]) -> None:
        """`formats` says how each column was written, and so how to read a value that is compared with it."""
        self._catalog, self._formats = catalog, formats
        self._meets = lru_cache(_REMEMBERED)(self._evaluate)
        self._values = lru_cache(_REMEMBERED)(self._value_matrix)
        self._counts = lru_cache(_REMEMBERED)(lambda name: label_counts(self.columns[name]))

    @cached_property
    def columns(self) -> dict[str, Attribute]:
        """The typed columns, and the titles."""
        from neuralcf.io.kinds import normalize_label  # the parsers are slow to import

        catalog = self._catalog
        table = catalog.features if catalog.latest_table is None else catalog.latest_table
        columns = {} if table is None else dict(table.columns)
        if catalog.titles is not None and "title" not in columns:
            labels = [*map(normalize_label, catalog.titles)]
            spellings = dict(zip(labels, catalog.titles, strict=True))
            columns["title"] = replace(Attribute.of_labels("category", labels), spellings=spellings)
        return columns

    @cached_property
    def checksum(self) -> int:
        """A number that changes when a cell or a title does."""
        total = 0
        for name, column in self.columns.items():
            total = zlib.crc32("\n".join([name, *column.labels.ids]).encode(errors="replace"), total)
            total = zlib.crc32(_comparable(column).tobytes(), total)
        return total

    def cells(self, item: int) -> dict[str, str]:
        """Return an item's known cells as text, by the name of their column."""
        return {
            name: cell_text(column, item, self._formats.get(name) == "date")
            for name, column in self.columns.items()
            if column.known[item]
        }

    def matching(self, conditions: str | Iterable[str]) -> np.ndarray:
        """Return a mask of the items that meet every condition. An item with no value meets none."""
        found = [self._meets(condition, "filter") for condition in _as_texts(conditions, "filter", "price<5")]
        mask = np.ones(len(self._catalog), bool)
        for matches in found:
            mask &= matches.mask
        _warn_about(found, mask, f"No item meets the {option('filter')}, so there is nothing to list.")
        return mask

    def log_factors(self, boosts: Mapping[str, float] | str | Iterable[str]) -> np.ndarray:
        """Return the logarithm of each item's factor. An item that meets several boosts gets them all."""
        if isinstance(boosts, Mapping):
            boosts = [f"{condition}:{factor}" for condition, factor in boosts.items()]
        sums = np.zeros(len(self._catalog))
        for condition, factor in map(_parse_boost, _as_texts(boosts, "boost", "category=news:2")):
            matches = self._meets(condition, "boost")
            if_none = f"No item meets {condition[:60]!r}, so that {option('boost')} changes nothing."
            _warn_about([matches], matches.mask, if_none)
            sums[matches.mask] += math.log(factor)
        return sums.clip(-math.log(_LARGEST_FACTOR), math.log(_LARGEST_FACTOR))

    def caps(self, given: Mapping[str, int] | str | Iterable[str]) -> tuple[Cap, ...]:
        """Return the caps of `max_per`, which are columns with numbers, or texts such as `brand=2`."""
        pairs: Iterable[tuple[Any, Any]]
        if isinstance(given, Mapping):
            pairs = given.items()
        else:
            pairs = map(_parse_cap, _as_texts(given, "max_per", "category=2"))
        return tuple(
            Cap(
                self._values(self._column_name(str(name), "max_per")),
                whole_number(option("max_per"), most, 1),
            )
            for name, most in pairs
        )

    def _find_column(self, name: str) -> str | None:
        from neuralcf.io.names import match_column

        return match_column(name.strip().strip("\"'"), list(self.columns))

    def _column_name(self, name: str, use: str) -> str:
        if found := self._find_column(name):
            return found
        name, by_lower_case = name.strip()[:60], {known.lower(): known for known in self.columns}
        sentences = [f"Unknown column {name!r} in {option(use)}."]
        if near := get_close_matches(name.lower(), by_lower_case, 1, 0.7):
            sentences.append(f"Did you mean {by_lower_case[near[0]]!r}?")
        elif self.columns:
            sentences.append(f"Choose from: {some(self.columns, 30)}.")
        if set(self.columns) <= {"title"}:
            sentences.append(f"Give the model an item table, with {option('item_features')}.")
        raise NeuralCFError(" ".join(sentences))

    def _is_cell(self, name: str, text: str) -> bool:
        """Return whether a text is a category of a column, or a member of one of its lists."""
        from neuralcf.io.kinds import normalize_label

        found = self._find_column(name)
        return bool(
            found and self.columns[found].kind != "number" and normalize_label(text) in self._counts(found)
        )

    def _evaluate(self, condition: str, use: str) -> _Matches:
        parts = parse_condition(condition, use, lambda name: bool(self._find_column(name)), self._is_cell)
        matches = _Matches(np.ones(len(self._catalog), bool), [], [])
        for alternatives in parts:
            meets_one = np.zeros_like(matches.mask)
            for comparisons in alternatives:
                meets_all = np.ones_like(meets_one)
                for comparison in comparisons:
                    comparison = comparison._replace(name=self._column_name(comparison.name, use))
                    meets_all &= (is_met := self._compare(comparison, condition, use))
                    self._add_advice(matches, comparison, bool(is_met.any()))
                meets_one |= meets_all
            matches.mask[~meets_one] = False
        return matches

    def _add_advice(self, matches: _Matches, comparison: Comparison, is_met: bool) -> None:
        """Note the values of a comparison that no item has, and what may have been meant."""
        from neuralcf.io.kinds import normalize_label

        name, sign, values = comparison
        column = self.columns[name]
        if not column.known.any():
            matches.hints.append(f"No item has a value of {name!r}.")
        elif column.kind == "number":
            if not is_met:
                matches.hints.append(range_hint(name, column, self._formats.get(name) == "date"))
        elif sign not in _ORDERINGS:
            counts = self._counts(name)
            absent = (value for value in values if normalize_label(value) not in counts)
            for value in islice(absent, max(_MOST_HINTS - len(matches.misspellings + matches.hints), 0)):
                # A flag or a whole list can be met though it is not among the labels.
                if sign != "!=" and is_met and len(values) == 1:
                    break
                problem = f"No item has {value[:60]!r} in the column {name!r}."
                if meant := suggestion(normalize_label(value), column, counts):
                    matches.misspellings.append(f"{problem} {meant}")
                elif not is_met:
                    matches.hints.append(f"{problem} {commonest_hint(column, counts)}")

    def _compare(self, comparison: Comparison, condition: str, use: str) -> np.ndarray:
        """Return a mask of the items that meet one comparison of a condition."""
        name, sign, values = comparison.name, comparison.sign, list(comparison.values)
        column = self.columns[name]
        column, values = _with_truths_as_numbers(column, values)
        if sign in _ORDERINGS or column.kind == "number":
            bounds, numbers = (
                self._parse_numbers(name, values, condition, use),
                _as_numbers(column, name, use),
            )
            # A file of release 1 or 2 has only float32 numbers, so the bounds are rounded as those were.
            limits = bounds.values if numbers.exact is None else _comparable(bounds)
            is_met = _ORDERINGS.get(sign, operator.eq)(_comparable(numbers)[:, None], limits).any(axis=1)
        else:
            is_met = _has_label(column, values, self._formats.get(name, "category"))
        return column.known & (~is_met if sign == "!=" else is_met)

    def _parse_numbers(self, name: str, values: list[str], condition: str, use: str) -> Attribute:
        """Parse values as the column's own cells were, so that `£5` and a date work as they do there."""
        from neuralcf.io.kinds import parse_values

        kind: ColumnFormat = "date" if self._formats.get(name) == "date" else "number"
        try:
            numbers = parse_values(values, kind)
        except NeuralCFError:
            numbers = None
        if numbers is None or not numbers.known.all():
            example = "2024-03-01" if kind == "date" else "5"
            raise NeuralCFError(
                f"Bad {option(use)} {condition[:60]!r}: compare {name!r} with a {kind}, such as {example}. "
                "Join several comparisons with 'and'."
            )
        return numbers

    def _value_matrix(self, name: str) -> sparse.csr_array:
        """Return an items x values matrix, with an entry for each value that an item has in a column."""
        column, items = self.columns[name], np.flatnonzero(self.columns[name].known)
        distinct, codes = np.unique(_comparable(column)[items], return_inverse=True)
        matrix = sparse.csr_array(
            (np.ones(len(items), bool), (items, codes)), (len(column.values), len(distinct))
        )
        if column.kind != "list" or not len(distinct):
            return matrix
        lists = [label.split(LIST_SEPARATOR) for label in column.labels.ids[distinct]]
        members = np.unique(np.concatenate(lists), return_inverse=True)[1]
        starts = np.cumsum([0, *map(len, lists)])
        return matrix @ sparse.csr_array((np.ones(len(members), bool), members, starts))


def _as_texts(given: Any, name: str, example: str) -> list[str]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise NeuralCFError(f"Give {option(name)} as a text such as {example!r}, or a list of them.")
    return texts


def _parse_cap(text: str) -> tuple[str, int]:
    name, _, most = text.rpartition("=")
    if not (name.strip() and re.fullmatch(r"-?[0-9]{1,9}", most.strip())):
        raise NeuralCFError(
            f"Bad {option('max_per')} {text[:60]!r}. Write a column and a number, as in category=2."
        )
    return name, int(most)


def _parse_boost(text: str) -> tuple[str, float]:
    condition, _, written = text.rpartition(":")
    try:
        factor = float(written)
    except ValueError:
        factor = math.nan
    if not (condition.strip() and 0 < factor < math.inf):
        raise NeuralCFError(
            f"Bad {option('boost')} {text[:60]!r}. Write a condition, a colon and a factor above 0, as in "
            "category=news:2. A factor below 1 moves items down."
        )
    return condition, factor


def _warn_about(found: list[_Matches], mask: np.ndarray, if_none: str) -> None:
    """Issue one warning if no item meets some conditions, or if a value in them seems misspelt."""
    sentences = [sentence for matches in found for sentence in matches.misspellings]
    if not mask.any():
        sentences = [if_none, *sentences, *(hint for matches in found for hint in matches.hints)]
    if sentences:
        warn(" ".join([*dict.fromkeys(sentences)][: 1 + _MOST_HINTS]))


def _comparable(column: Attribute) -> np.ndarray:
    """Return a column's exact numbers if it has them, or else its values."""
    return column.values if column.exact is None else column.exact


def _with_truths_as_numbers(column: Attribute, values: list[str]) -> tuple[Attribute, list[str]]:
    """Return a column of flags and its values as 1 and 0, whether they are written so or as true or yes."""
    if not all(value.lower() in _TRUTHS for value in values):
        return column, values
    if column.kind == "number":
        is_flag = bool(np.isin(column.values[column.known], (0, 1)).all())
    elif is_flag := all(label in _TRUTHS for label in column.labels.ids):
        flags = np.array([*(_TRUTHS[label] for label in column.labels.ids), "nan"]).astype(np.float32)
        column = Attribute("number", flags[column.values])
    return column, [_TRUTHS[value.lower()] for value in values] if is_flag else values


def _has_label(column: Attribute, values: list[str], column_format: ColumnFormat) -> np.ndarray:
    """Return a mask of the items whose cell is one of these values, or whose list holds one."""
    from neuralcf.io.kinds import normalize_label, parse_values

    wanted, labels = {*map(normalize_label, values)}, column.labels.ids
    if column.kind == "list":
        cells = parse_values(values, column_format).labels
        matches = [label in cells or not wanted.isdisjoint(label.split(LIST_SEPARATOR)) for label in labels]
    else:
        matches = [label in wanted for label in labels]
    return np.array([*matches, False])[column.values]


def _as_numbers(column: Attribute, name: str, use: str) -> Attribute:
    """Return a column as numbers. A few whole numbers, such as a stock of 0 to 3, were read as categories."""
    from neuralcf.io.kinds import parse_values

    if column.kind == "number":
        return column
    try:
        return parse_values([*column.labels.ids, ""], "number").take(column.values)
    except NeuralCFError:
        raise NeuralCFError(
            f"The column {name!r} holds categories, "
            f"such as {column.spelt(column.labels.ids[0])!r}, "
            f"which have no order. In {option(use)}, use = or !=."
        ) from None
