"""A condition compares dates as dates, and long ids exactly."""

import pandas as pd
import pytest

from neuralcf import NeuralCFError, read

pytestmark = pytest.mark.filterwarnings("error")
AMBIGUOUS = ["03/04/2024", "01/05/2024", "02/01/2025"]
DAY_FIRST = ["13/04/2024", "01/05/2024", "02/01/2025"]
LONG = ["12345678901234567890", "12345678901234567891", "7"]


def kept(cells, where):
    rows = pd.DataFrame({"user": "u", "item": [*"abc"], "x": cells})
    return "".join(read(rows, where=where, time_col="none").items.ids)


@pytest.mark.parametrize(
    ("cells", "where", "items"),
    [
        (DAY_FIRST, "x > '2024-04-20'", "bc"),
        (DAY_FIRST, "x = '01/05/2024'", "b"),
        (AMBIGUOUS, "x LIKE '%2024'", "ab"),
        (AMBIGUOUS, "try_strptime(x, '%d/%m/%Y') > '2024-04-20'", "bc"),
        (["2024-01-31", "2024-02-01", ""], "x >= '2024-02'", "b"),
        (["", "2024-01-31T23:00:00+09:00", "2024-02-01T01:00:00+09:00"], "x >= '2024-02-01'", "c"),
        (LONG, "x = 12345678901234567891", "b"),
        (LONG, "x != '12345678901234567891'", "ac"),
        (LONG, "x IN (12345678901234567890, 7)", "ac"),
        (LONG, "x > 12345678901234567890", "b"),
    ],
)
def test_the_rows_that_are_kept(cells, where, items):
    assert kept(cells, where) == items


@pytest.mark.parametrize(
    ("cells", "where", "cause"),
    [
        (AMBIGUOUS, "x > '2024-04-20'", "day and month cannot be told apart"),
        (AMBIGUOUS, "x != '2024-04-03'", "day and month cannot be told apart"),
        (AMBIGUOUS, "x > '02/04/2024'", "year first"),
        (DAY_FIRST, "X BETWEEN '01/04/24' AND '01/06/24'", "year first"),
        (pd.to_datetime(DAY_FIRST, dayfirst=True), "x > '01/04/24'", "year first"),
        (["2024-01-31", "soon", ""], "x > '2024-01-01'", "'soon' is not a time"),
    ],
)
def test_dates_are_never_put_in_the_order_of_their_text(cells, where, cause):
    with pytest.raises(NeuralCFError, match=cause):
        kept(cells, where)
