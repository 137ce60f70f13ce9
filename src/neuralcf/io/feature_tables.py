"""Read the tables that describe items or users, and join them to a log by id.

- The ids are in the column that is named as in the log, or else in one named like an item or a user, or else
  in `id`, or else in the first. A repeated id is an error, and so is a table with no id in common with the
  log.
- An item's title is its `title`, or else `name`, or else `description`. In a table with no header it is the
  second column, if that holds mostly distinct text.
- An item table's other names and descriptions are text, and its columns of lists of floats are vectors.
- The remaining columns are features, unless they are empty or are a user's names and descriptions. With no
  header they are called `column2`, `column3` and so on.
- An item that the log lacks joins the catalogue of a model that reads item features, and stays in the
  training part of a split. So does an item that `where` or `min_item_count` took out of the log. A table of
  nothing but ids and text adds items only with `text_col`.
- A user that the log lacks is skipped. An id that the table lacks has unknown features. Both are counted.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, log, some, warn
from neuralcf.core.spelling import option
from neuralcf.core.urls import is_database
from neuralcf.data.attributes import Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.doubtful_ids import placeholder_advice, placeholders, refuse_damaged, refuse_respelt
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import ORDER, ColumnFormat, Schema
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary
from neuralcf.io.columns import column_at_position, require_column
from neuralcf.io.kinds import describe_formats, read_attribute
from neuralcf.io.names import columns_for_role, match_column, name_words
from neuralcf.io.options import ReadOptions
from neuralcf.io.parse.vectors import holds_vectors, parse_vectors
from neuralcf.io.row_filter import RowFilter
from neuralcf.io.sample import could_be_ids, is_totals_label
from neuralcf.io.tables.cells import TEXT, id_text, joined_texts, present, trimmed
from neuralcf.io.tables.header import HeaderHints, filled_width
from neuralcf.io.tables.nested import holds_objects
from neuralcf.io.tables.sources import open_table
from neuralcf.io.tables.table import Column, Table


def with_features(
    data: Interactions, options: ReadOptions, model_schema: Schema | None, threads: int
) -> Interactions:
    """Return the log joined to the item and user tables that the options name, if any."""
    sides = (
        ("item", options.item_features, data.items, data.schema.item_col),
        ("user", options.user_features, data.users, data.schema.user_col),
    )
    for side, source, log_ids, log_column in sides:
        if source is None:
            if getattr(options, f"{side}_query"):
                raise NeuralCFError(
                    f"{option(f'{side}_query')} needs a database's URL in {option(f'{side}_features')}."
                )
            continue
        rules = _header_rules(side, log_column, log_ids, options.sep)
        query = getattr(options, f"{side}_query")
        if query and not is_database(source):
            raise NeuralCFError(
                f"{option(f'{side}_query')} would have no effect, as the {side} table is not read from a "
                "database."
            )
        # The format and the separator may differ from the log's.
        layout = ReadOptions(encoding=options.encoding, query=query or options.query)
        with open_table(source, layout, rules, threads, f"the {side} table", shared=True) as table:
            join = _join_items if side == "item" else _join_users
            kept = (*data.schema.kept_ids, *(options.keep_id or ()))
            data = join(data, _FeatureTable(table, side, log_column, log_ids, kept), options, model_schema)
    return data


def read_item_texts(source: Any, column: str, data: Interactions) -> dict[str, str]:
    """Return one column of an item table by item id, exactly as it was written."""
    log_column = data.schema.item_col
    rules = _header_rules("item", log_column, data.items, None)
    with open_table(source, ReadOptions(), rules, 1, "the item table", shared=True) as opened:
        table = _FeatureTable(opened, "item", log_column, data.items, data.schema.kept_ids)
        if (name := match_column(column, list(table.columns))) is None:
            raise NeuralCFError(f"{opened.name} has no column {column!r}. It has {some(table.columns, 30)}.")
        return dict(zip(table.ids.ids, table.titles(name), strict=True))


def read_item_cells(source: Any, data: Interactions) -> dict[str, dict[str, Any]]:
    """Return the cells of an item table by item id and column, as plain values that are not yet parsed."""
    log_column = data.schema.item_col
    rules = _header_rules("item", log_column, data.items, None)
    with open_table(source, ReadOptions(), rules, 1, "the item table", shared=True) as opened:
        table = _FeatureTable(opened, "item", log_column, Vocabulary([]), data.schema.kept_ids)
        columns = {name: column.cells.to_pylist() for name, column in table.columns.items()}
    return {
        item: {name: cells[row] for name, cells in columns.items()} for row, item in enumerate(table.ids.ids)
    }


def _header_rules(side: str, log_column: str, log_ids: Vocabulary, sep: str | None) -> HeaderHints:
    """Return how to recognise the header of a feature table, whose rows start with ids of the log."""

    def is_data(row: Sequence[str]) -> bool:
        return len(row) > 1 and row[0].strip() in log_ids

    def is_header(row: Sequence[str]) -> bool:
        """Accept only the log's column name or a name that ends like an id, as `movie` may be a value."""
        names = _id_names(side, log_column, [cell.strip() for cell in row])
        is_certain = match_column(log_column, names) or any(
            re.search("(id|code|sku)$", name_words(name)) for name in names
        )
        return bool(is_certain) and filled_width(row) > 1 and not is_data(row)

    return HeaderHints(is_header, lambda _: [], is_data=is_data, likely_sep=sep)


def _id_names(side: str, log_column: str, names: Sequence[str]) -> list[str]:
    """Return the names that may be those of the id column, the likeliest first."""
    worded = [name for name in columns_for_role(side, names) if not columns_for_role("text", [name])]
    found = [match_column(log_column, names), *worded, match_column("id", names)]
    return [name for name in dict.fromkeys(found) if name]


class _FeatureTable:
    """The rows of an item or user table that have an id.

    Attributes:
        side: "item" or "user".
        key: The name of the id column.
        ids: The id of each row.
        columns: Every other column, by name.
        covered: How many of the log's ids the table has.
    """

    def __init__(
        self, table: Table, side: str, log_column: str, log_ids: Vocabulary, kept: Collection[str]
    ) -> None:
        self.table, self.side = table, side
        if len(table.columns) < 2:
            raise NeuralCFError(
                f"{table.name} has one column, and {option(f'{side}_features')} needs a column of ids and "
                "at least one of features. Separate the columns with commas or tabs."
            )
        scalars = [name for name in table.columns if could_be_ids(table.sample[name])]
        names = _id_names(side, log_column, scalars) or table.columns[:1]
        cells, coded = table.load(table.columns, names)
        texts = {name: coded[name].dictionary.to_numpy(zero_copy_only=False) for name in names}
        overlapping = (name for name in names if (log_ids.indices(texts[name]) != UNKNOWN).any())
        self.key = next(overlapping, names[0])
        ids = texts[self.key][coded[self.key].indices.to_numpy()]
        if not len(ids):
            raise NeuralCFError(
                f"{table.name} has no rows. Fill it, or leave out {option(f'{side}_features')}."
            )
        rows = RowFilter(table, np.ones(len(ids), dtype=bool))
        others = texts[self.key][log_ids.indices(texts[self.key]) == UNKNOWN]
        missing = placeholders(others, kept)
        rows.drop(
            Vocabulary(["", *missing]).indices(ids) != UNKNOWN,
            f"of {table.name} with no {side} id in {self.key!r}",
            placeholder_advice(missing),
        )
        refuse_damaged(others, f"The column {self.key!r} of {table.name}", kept)
        if table.headed and self.key not in log_ids:
            rows.drop(ids == self.key, f"of {table.name} repeating the header")
        if is_totals_label(ids[-1]) and ids[-1] not in log_ids:
            rows.drop(np.arange(len(ids)) == len(ids) - 1, f"of totals at the end of {table.name}")
        self.ids = Vocabulary(ids[rows.mask])
        self.columns = {name: rows.column(name, cells[name]) for name in table.columns}
        self._refuse_repeats(self.columns.pop(self.key))
        is_covered = self.ids.indices(log_ids.ids) != UNKNOWN
        refuse_respelt(others, Vocabulary(log_ids.ids[~is_covered]), side, kept)
        self.covered = int(np.count_nonzero(is_covered))
        if len(log_ids) and not self.covered:
            raise NeuralCFError(
                f"{table.name} describes none of the log's {side}s: its column {self.key!r} has "
                f"{some(self.ids.ids)}, and the log has {some(log_ids.ids)}.\n"
                f"If the log has that column too, give {option(f'{side}_col', self.key)}. Otherwise check "
                f"{option(f'{side}_features')}, and name the table's column of ids {log_column!r}."
            )

    def _refuse_repeats(self, key: Column) -> None:
        """Raise an error that points at the first repeated id, if there is one."""
        seen: dict[str, int] = {}
        for row, id_ in enumerate(() if self.ids.distinct else self.ids.ids):
            first = seen.setdefault(id_, row)
            if first != row:
                raise NeuralCFError(
                    f"{key.place(row)} repeats the {self.side} id {id_[:60]!r} of "
                    f"{key.place(first).rpartition(', ')[2]}. Keep one row for each {self.side}."
                )

    def title_column(self, requested: str | None, in_log: bool) -> str | None:
        """Return the name of the column of titles, or None. `in_log` says if the log has titles too.

        The `title_col` option decides first, and then the columns' names. A table with no header has titles
        in its second column if the cells there look like titles.
        """
        table, names = self.table, list(self.columns)
        if (
            requested
            and requested.lower() != "none"
            and (
                not in_log
                or match_column(requested, names)
                or (not table.headed and column_at_position(table, requested))
            )
        ):
            return require_column(table, "title", requested)
        if table.headed:
            return next(iter(columns_for_role("text", names)), None)
        cells = self.columns[names[0]].cells
        # Titles are text with letters, are not lists, and differ in more than three quarters of the rows.
        worded = cells.type == TEXT and pc.match_substring_regex(
            pc.unique(trimmed(cells)), r"^[^|]*\pL[^|]*$"
        )
        return names[0] if worded and 4 * worded.true_count > 3 * len(cells) else None

    def text_columns(
        self, requested: Sequence[str], remembered: Sequence[str], in_log: Sequence[str]
    ) -> list[str]:
        """Return the columns that `text_col` names, now or when a model was trained.

        A name must be one of this table's unless it is `in_log`.
        """
        names = [
            match_column(name, self.table.columns)
            if not requested or match_column(name, in_log)
            else require_column(self.table, "text", name)
            for name in requested or remembered
        ]
        return list(dict.fromkeys(filter(None, names)))

    def vector_columns(self, others: Collection[str | None]) -> list[str]:
        """Return the columns of float vectors, apart from `others`."""
        return [name for name, column in self.columns.items() if name not in others and holds_vectors(column)]

    def vectors(self, names: list[str]) -> np.ndarray | None:
        """Return the named columns' vectors. Several are put side by side, each with a length of 1."""
        parts = [parse_vectors(self.columns[name]) for name in names]
        if len(parts) > 1:
            lengths = [np.linalg.norm(part, axis=1, keepdims=True) for part in parts]
            parts = [
                part / np.where(length > 0, length, 1) for part, length in zip(parts, lengths, strict=True)
            ]
        vectors = np.hstack(parts) if parts else None
        return vectors if vectors is not None and vectors.any() else None

    def descriptions(self, names: list[str]) -> np.ndarray | None:
        """Return each row's text in the named columns. The members of a list are joined by spaces."""
        texts = []
        for name in names:
            if name != self.key and pa.types.is_nested((cells := self.columns[name].cells).type):
                texts.append(np.array([_nested_text(cell) for cell in cells.to_pylist()], dtype=object))
            else:
                cells = pa.array(self.ids.ids, TEXT) if name == self.key else cells
                text = present(cells).fill_null("").to_numpy(zero_copy_only=False)
                texts.append(np.where(text == "[]", "", text))
        descriptions = joined_texts(texts)
        return descriptions if descriptions is not None and descriptions.any() else None

    def titles(self, name: str) -> np.ndarray:
        """Return the cells of the named column as text."""
        if name == self.key:
            return self.ids.ids
        cells = pa.chunked_array(map(id_text, self.columns[name].cells.chunks), TEXT)
        return cells.to_numpy()

    def features(
        self, others: Collection[str | None], model_schema: Schema | None, time_format: str | None
    ) -> tuple[Attributes, dict[str, ColumnFormat]]:
        """Read every column that has a value, apart from `others` and text, and return their formats.

        A column that the model knows is read in the format that it had in training.
        """
        remembered: dict[str, ColumnFormat] = getattr(model_schema, f"{self.side}_features", {})
        columns, formats = {}, {}
        for name, column in self.columns.items():
            if holds_objects(self.table.sample[name]) and not match_column(name, list(remembered)):
                log.info(f"Skipped {name!r} in {self.table.name}, which holds nested objects.")
            elif name not in others and not columns_for_role("text", [name]):
                name = match_column(name, list(remembered)) or name
                values, column_format = read_attribute(
                    column, remembered.get(name), feature=True, time_format=time_format
                )
                if values.known.any():
                    columns[name], formats[name] = values, column_format
        return Attributes(columns, len(self.ids)), formats


def _nested_text(value: object) -> str:
    """Return the values in a list or a record, separated by spaces."""
    members = list(value.values()) if isinstance(value, dict) else value
    if isinstance(members, list):
        return " ".join(filter(None, map(_nested_text, members)))
    return "" if value is None else str(value).strip()


def _join_users(
    data: Interactions, table: _FeatureTable, options: ReadOptions, model_schema: Schema | None
) -> Interactions:
    """Return the log with the features of a user table."""
    unused = table.vector_columns(model_schema.user_features if model_schema else ())
    if unused:
        warn(f"Skipped {some(unused)} in {table.table.name}: only items can have vectors.")
    features, formats = table.features(unused, model_schema, _time_format(data, options, model_schema))
    _log_join(table, {}, formats, int((~data.is_guest).sum()), adds_items=False)
    if not formats:
        return data
    return replace(
        data.with_schema(user_features=formats), user_features=features.reindexed(table.ids, data.users)
    )


def _join_items(
    data: Interactions, table: _FeatureTable, options: ReadOptions, model_schema: Schema | None
) -> Interactions:
    """Return the log with the features, the text and the vectors of an item table."""
    title = table.title_column(options.title_col, data.schema.title_col is not None)
    has_titles = (options.title_col or "").lower() != "none"
    remembered = model_schema or Schema()
    named = table.text_columns(options.text_col or (), remembered.text_cols, data.schema.text_cols)
    # A model that learned a column as categories goes on reading it so.
    vector_names = table.vector_columns([title, *named, *remembered.item_features])
    if named:
        texts = [name for name in named if name != title or not has_titles]
    else:
        texts = [
            name
            for name in table.columns
            if name not in (title, *vector_names) and columns_for_role("text", [name])
        ]
    features, formats = table.features(
        [title, *named, *vector_names], model_schema, _time_format(data, options, model_schema)
    )
    items = Catalog(
        table.ids,
        table.titles(title) if title and has_titles else None,
        features if formats else None,
        table.descriptions(texts),
        table.vectors(vector_names),
    )
    adds_items = bool(formats or named or remembered.text_cols or not len(data)) or items.vectors is not None
    roles = {"title": [title] if title else [], "text": texts, "vectors": vector_names}
    if len(data.items):  # a live model's items come a few at a time, with no log to be joined to
        _log_join(table, roles, formats, len(data.items), adds_items if len(data) else None)

    text_cols = tuple(dict.fromkeys([*remembered.text_cols, *data.schema.text_cols, *named]))
    data = data.with_schema(item_features=formats or data.schema.item_features, text_cols=text_cols)
    catalog = data.catalog.joined(items, adds_items)
    item = catalog.ids.indices(data.items.ids)[data.item] if adds_items else data.item
    return replace(data, catalog=catalog, item=item)


def _time_format(data: Interactions, options: ReadOptions, model_schema: Schema | None) -> str | None:
    """Return the format that the dates in a feature table are likely to have: that of the log's times."""
    time_format = options.time_format or (model_schema or data.schema).time_format
    return None if time_format == ORDER else time_format


def _log_join(
    table: _FeatureTable,
    roles: dict[str, list[str]],
    formats: dict[str, ColumnFormat],
    in_log: int,
    adds_items: bool | None,
) -> None:
    """Log how the table's columns were read, and how many of the log's `in_log` ids it describes.

    `adds_items` says whether the table's other items join the catalogue. None leaves that to the caller.
    """
    side, name = table.side, table.table.name
    found = "".join(f", {role} = {' + '.join(names)}" for role, names in roles.items() if names)
    log.info(
        f"{side.capitalize()} features in {name}: id = {table.key}{found}; "
        f"{describe_formats(formats) or 'no features'}."
    )
    if not formats and not found:
        warn(
            f"{name} has no values but ids, names and descriptions, "
            f"so {option(f'{side}_features')} has no effect."
        )
    if table.covered < in_log:
        log.info(
            f"The table describes {table.covered:,} of the log's {counted(in_log, side)}. The features of "
            "the rest are unknown."
        )
    if others := len(table.ids) - table.covered:
        action = {True: "Added", False: "Skipped", None: "Found"}[adds_items]
        log.info(f"{action} {counted(others, side)} in the table that the log does not have.")
