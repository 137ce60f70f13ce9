"""Parse a column that gives only the order of events: 1, 2, 3 and so on.

Positions are whole numbers, which may start again for each user. A user's rows with the same position are a
basket. The column is `time_col`, or else one named `position`, `step`, `sequence` or `order`, or else one
named like a time. With no such column, or with `time_col="none"`, the order is that of the rows.

Without `time_format="order"`, small numbers are taken for positions if they count the events of each of ten
or more users. Otherwise they are seconds of 1970, and a notice says so.

In a log that has only an order:

- Models read histories in sequence. They use no weekday, hour, trend or age, and `trending` is refused.
- A split holds out each user's last position by default. A split by time is refused if the positions start
  again for each user, or if the log lists one user after another.
- `at=5` asks what follows the user's events before position 5. A date is an error.
- An update takes either the whole log again or only the new rows. New rows go after their user's last row,
  even if their positions start again or are missing. Such rows count twice if they are given twice.
- A test file's positions go on from the training file's. If it has none, all its rows come afterwards.
"""

import numpy as np
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.schema import ORDER, Schema
from neuralcf.io.parse.numbers import as_array, parse_numbers
from neuralcf.io.tables.cells import TEXT, is_numeric
from neuralcf.io.tables.table import Column

_LIMIT = 2**53
"""Below this size, a whole number is exact even as a float."""
_FEWEST_USERS = 10


def reads_as_order(time_format: str | None, model_schema: Schema | None) -> bool:
    """Return whether a table's times are positions. A table for a model must agree with the model's log."""
    if model_schema is None or time_format is None:
        return time_format == ORDER or (model_schema is not None and model_schema.is_order)
    if (time_format == ORDER) != model_schema.is_order and (model_schema.is_order or model_schema.time_col):
        has = "an order with no dates" if model_schema.is_order else "times, and not only an order"
        raise NeuralCFError(f"The model's log has {has}. Leave out {option('time_format', time_format)}.")
    return time_format == ORDER


def as_positions(times: np.ndarray, user: np.ndarray) -> np.ndarray | None:
    """Return Unix times as positions if they count 1, 2, 3 for nearly every user, or else None.

    `times` holds microseconds. The count may also start at 0.
    """
    seconds, fractions = np.divmod(times, 10**6)
    _, user, counts = np.unique(user, return_inverse=True, return_counts=True)
    last = np.zeros(len(counts), np.int64)
    np.maximum.at(last, user, seconds)
    counts_up = len(counts) >= _FEWEST_USERS and (last <= counts).mean() >= 0.9
    return seconds if counts_up and seconds.min() in (0, 1) and not fractions.any() else None


def parse_positions(column: Column) -> np.ndarray:
    """Return the int64 positions in a column that has no missing values."""
    remedy = (
        f", since {option('time_format', ORDER)} reads positions such as 1, 2, 3. To use the order of the "
        f"rows, give {option('time_col', 'none')}"
    )
    if column.cells.type != TEXT and not is_numeric(column.cells.type):
        raise column.type_error("whole numbers", remedy)
    cells = parse_numbers(column, remedy)
    values = as_array(cells, np.int64 if pa.types.is_integer(cells.type) else np.float64)
    if (wrong := ~((values > -_LIMIT) & (values < _LIMIT) & (values == np.rint(values)))).any():
        raise column.error(
            int(wrong.argmax()), f"is not a whole number of up to 15 digits. Correct it{remedy}."
        )
    return values.astype(np.int64, copy=False)
