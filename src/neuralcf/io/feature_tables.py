"""Tables that describe items or users, joined to a log by id."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, log, some, warn
from neuralcf.data.attributes import Attributes
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import Schema, Written
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary
from neuralcf.io.columns import candidates, given_column, match, position, words
from neuralcf.io.kinds import listed, read_attribute
from neuralcf.io.options import ReadOptions
from neuralcf.io.row_filter import Kept
from neuralcf.io.tables.cells import TEXT, id_text, trimmed
from neuralcf.io.tables.header import Expected, filled_width
from neuralcf.io.tables.sources import open_table
from neuralcf.io.tables.table import Column, Table


def with_features(
    data: Interactions, options: ReadOptions, like: Schema | None, threads: int
) -> Interactions:
    """The log with the tables that the options name. `like` is the layout of a model's log."""
    for side, source in (("item", options.item_features), ("user", options.user_features)):
        if source is None:
            continue
        known, name = (
            (data.items, data.schema.item_col) if side == "item" else (data.users, data.schema.user_col)
        )
        layout, expected = ReadOptions(encoding=options.encoding), _expected(side, name, known, options.sep)
        with open_table(
            source, layout, expected, threads, f"the {side} table", shared_encoding=True
        ) as table:
            data = _joined(data, _Described(table, side, name, known), options, like)
    return data


def _expected(side: str, log_column: str, known: Vocabulary, sep: str | None) -> Expected:
    def is_data(row: Sequence[str]) -> bool:
        return len(row) > 1 and row[0].strip() in known

    def is_header(row: Sequence[str]) -> bool:
        """`movie` or `member` may be a value, so a name must be the log's own or end like an id."""
        names = _id_names(side, log_column, [cell.strip() for cell in row])
        sure = match(log_column, names) or any(re.search("(id|code|sku)$", words(name)) for name in names)
        return bool(sure) and filled_width(row) > 1 and not is_data(row)

    return Expected(is_header, lambda _: [], is_data=is_data, likely_sep=sep)


def _id_names(side: str, log_column: str, names: Sequence[str]) -> list[str]:
    """The names that may be those of the ids, the likeliest first."""
    worded = [name for name in candidates(side, names) if not candidates("text", [name])]
    found = [match(log_column, names), *worded, match("id", names)]
    return [name for name in dict.fromkeys(found) if name]


class _Described:
    """The rows of a feature table that have an id: `ids`, and all the other `columns`."""

    def __init__(self, table: Table, side: str, log_column: str, known: Vocabulary) -> None:
        self.table, self.side = table, side
        if len(table.columns) < 2:
            raise NeuralCFError(
                f"{table.name} has one column, and --{side}-features needs ids and something about them. "
                "Separate the columns with commas or tabs."
            )
        names = _id_names(side, log_column, table.columns) or table.columns[:1]
        cells, coded = table.load(table.columns, names)
        texts = {name: coded[name].dictionary.to_numpy(zero_copy_only=False) for name in names}
        self.key = next((name for name in names if (known.indices(texts[name]) != UNKNOWN).any()), names[0])
        ids = texts[self.key][coded[self.key].indices.to_numpy()]
        if not len(ids):
            raise NeuralCFError(f"{table.name} has no rows. Fill it, or leave out --{side}-features.")
        kept = Kept(table, np.ones(len(ids), dtype=bool))
        kept.drop(ids == "", f"of {table.name} with no {side} id in {self.key!r}")
        if table.headed and self.key not in known:
            kept.drop(ids == self.key, f"of {table.name} repeating the header")
        if ids[-1].lower().rstrip(":") in ("total", "totals", "grand total", "sum") and ids[-1] not in known:
            kept.drop(np.arange(len(ids)) == len(ids) - 1, f"of totals at the end of {table.name}")
        self.ids = Vocabulary(ids[kept.mask])
        self.columns = {name: kept.column(name, cells[name]) for name in table.columns}
        self._refuse_repeats(self.columns.pop(self.key))
        self.covered = int(np.count_nonzero(known.indices(self.ids.ids) != UNKNOWN))
        if not self.covered:
            raise NeuralCFError(
                f"{table.name} describes none of the log's {side}s: its column {self.key!r} has "
                f"{some(self.ids.ids)}, and the log has {some(known.ids)}.\n"
                f"Check --{side}-features, and name the table's column of ids {log_column!r}."
            )

    def _refuse_repeats(self, key: Column) -> None:
        seen: dict[str, int] = {}
        for row, one in enumerate(() if self.ids.distinct else self.ids.ids):
            if (first := seen.setdefault(one, row)) != row:
                raise NeuralCFError(
                    f"{key.place(row)} repeats the {self.side} id {one[:60]!r} of "
                    f"{key.place(first).rpartition(', ')[2]}. Keep one row for each {self.side}."
                )

    def title_column(self, asked: str | None, in_log: bool) -> str | None:
        """As --title-col says, else by its name, else the second of a table with no header."""
        table, names = self.table, list(self.columns)
        if self.side == "user":
            return None
        if (
            asked
            and asked.lower() != "none"
            and (not in_log or match(asked, names) or position(table, asked))
        ):
            return given_column(table, "title", asked)
        if table.headed:
            return next(iter(candidates("text", names)), None)
        cells = self.columns[names[0]].cells
        worded = cells.type == TEXT and pc.match_substring_regex(
            pc.unique(trimmed(cells)), r"^[^|]*\pL[^|]*$"
        )
        return names[0] if worded and 4 * worded.true_count > 3 * len(cells) else None

    def titles(self, name: str) -> np.ndarray:
        if name == self.key:
            return self.ids.ids
        cells = pa.chunked_array(map(id_text, self.columns[name].cells.chunks), TEXT)
        return cells.to_numpy()

    def features(
        self, title: str | None, like: Schema | None, time_format: str | None
    ) -> tuple[Attributes, dict[str, Written]]:
        """Every column with a value, but for names and descriptions. A model's own are read as they were."""
        remembered: dict[str, Written] = getattr(like, f"{self.side}_features", {})
        columns, kinds = {}, {}
        for name, column in self.columns.items():
            if name != title and not candidates("text", [name]):
                name = match(name, list(remembered)) or name
                values, written = read_attribute(
                    column, remembered.get(name), feature=True, time_format=time_format
                )
                if values.known.any():
                    columns[name], kinds[name] = values, written
        return Attributes(columns, len(self.ids)), kinds


def _joined(data: Interactions, rows: _Described, options: ReadOptions, like: Schema | None) -> Interactions:
    side, name = rows.side, rows.table.name
    title = rows.title_column(options.title_col, data.schema.title_col is not None)
    features, kinds = rows.features(title, like, options.time_format or (like or data.schema).time_format)
    roles = f"id = {rows.key}" + (f", title = {title}" if title else "")
    log.info(f"{side.capitalize()} features in {name}: {roles}; {listed(kinds) or 'no features'}.")
    if not kinds and not title:
        warn(f"{name} has no values but ids, names and descriptions, so --{side}-features has no effect.")
    in_log = len(data.items if side == "item" else data.users)
    if rows.covered < in_log:
        log.info(f"It describes {rows.covered:,} of the log's {counted(in_log, side)}. The rest are unknown.")
    joins = side == "item" and bool(kinds)
    if others := len(rows.ids) - rows.covered:
        fate = "Added" if joins else "Passed over"
        log.info(f"{fate} {counted(others, side)} of it that the log does not have.")
    if joins:
        data = _with_items(data, rows.ids)
    ids = data.items if side == "item" else data.users
    numbers = ids.indices(rows.ids.ids)
    used = numbers != UNKNOWN
    changes: dict[str, Any] = {}
    if kinds:
        changes[f"{side}_features"] = features.take(used).placed(numbers[used], len(ids))
        changes["schema"] = data.schema.model_copy(update={f"{side}_features": kinds})
    data = replace(data, **changes)
    if title and (options.title_col or "").lower() != "none":
        titles = np.full(len(ids), "", dtype=object)
        titles[numbers[used]] = rows.titles(title)[used]
        return data.titled(titles)
    return data


def _with_items(data: Interactions, more: Vocabulary) -> Interactions:
    """The log with these items too, all in sorted order, and with no item features."""
    items = Vocabulary(sorted({*data.items.ids, *more.ids}))
    numbers, titles = items.indices(data.items.ids), None
    if data.titles is not None:
        titles = np.full(len(items), "", dtype=object)
        titles[numbers] = data.titles
    return replace(data, items=items, item=numbers[data.item], titles=titles, item_features=None)
