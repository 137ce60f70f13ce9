"""Times in the ways that people write them give the right instants, or a message that names the cause."""

from datetime import UTC, date, datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.io.parse.times import parse_time
from neuralcf.io.read import read

pytestmark = pytest.mark.filterwarnings("error")


def times(cells, **options):
    return read(pd.DataFrame({"user": "u", "item": "a", "time": cells}), **options).time


def micros(*texts):
    return [pd.Timestamp(text).value // 1000 for text in texts]


@pytest.mark.parametrize("kind", [int, str, float])
@pytest.mark.parametrize("rate", [1, 10**3, 10**6])
def test_unix_times_keep_their_precision(kind, rate):
    seconds = [1700000003, 1700000001, 1700000002]
    assert list(times([kind(second * rate) for second in seconds])) == [second * 10**6 for second in seconds]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["10", "9"], {}, ["1970-01-01 00:00:10", "1970-01-01 00:00:09"]),
        (["1,5", "2"], {"time_format": "ms"}, ["1970-01-01 00:00:00.0015", "1970-01-01 00:00:00.002"]),
        (
            [1700000000123456789, 1700000001 * 10**9],
            {},
            ["2023-11-14 22:13:20.123456", "2023-11-14 22:13:21"],
        ),
        (
            ["2024-03-10T01:00:00+09:00", "2024-03-09T20:00:00+00:00", "2024-03-09T18:30:00-05:00"],
            {"timezone": "Asia/Seoul"},
            ["2024-03-09 16:00", "2024-03-09 20:00", "2024-03-09 23:30"],
        ),
        (
            ["2024-01-01 09:00", "2024-01-01 09:00 UTC", "2024-1-1 9:00:00,5 -0330"],
            {"timezone": "asia/seoul"},
            ["2024-01-01 00:00", "2024-01-01 09:00", "2024-01-01 12:30:00.5"],
        ),
        (
            ["01/02/2020", "03/04/2020", "13/04/2020 8:26"],
            {},
            ["2020-02-01", "2020-04-03", "2020-04-13 08:26"],
        ),
        (["12/1/10 12:05 AM", "12/13/10 12:05 pm"], {}, ["2010-12-01 00:05", "2010-12-13 12:05"]),
        (["01/02/2020 10:00", "03/04/2020"], {"time_format": "%m/%d/%Y"}, ["2020-01-02 10:00", "2020-03-04"]),
        (["01.02.2020", "03.04.2020"], {}, ["2020-02-01", "2020-04-03"]),
        (
            ["May 1st, 2020", "Tue, 02 Jun 2020 10:00:00 GMT", "3-SEPT-20"],
            {},
            ["2020-05-01", "2020-06-02 10:00", "2020-09-03"],
        ),
        ([20200131, 20200201], {}, ["2020-01-31", "2020-02-01"]),
        (
            ["2020|31|1 10h", "2020|1|2 11h"],
            {"time_format": "%Y|%d|%m %Hh"},
            ["2020-01-31 10:00", "2020-02-01 11:00"],
        ),
        (
            [date(2020, 1, 2), date(2020, 7, 2)],
            {"timezone": "Europe/London"},
            ["2020-01-02", "2020-07-01 23:00"],
        ),
        (
            ["2024-03-31 01:30", "2024-10-27 01:30"],  # one never happened, and the other happened twice
            {"timezone": "Europe/London"},
            ["2024-03-31 01:00", "2024-10-27 00:30"],
        ),
        (pd.date_range("2020-01-01 09:00", periods=2, tz="Asia/Seoul"), {}, ["2020-01-01", "2020-01-02"]),
    ],
)
def test_spellings(cells, options, expected):
    assert list(times(cells, **options)) == micros(*expected)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["01/02/2020", "03/04/2020"], {}, "day and month cannot be told apart.*time_format='%d/%m/%Y'"),
        (["01/02/2020", "13/04/2020", "04/13/2020"], {}, "row 3.*'04/13/2020' is not written like"),
        (["2020-01-01", "2020-02-30"], {}, "row 2.*not a time"),
        (["2020-01-01", "2020-01-01 25:00"], {}, "row 2.*not a time"),
        (["soon", "later"], {}, "time.col.+none"),
        (["1700000000", "2020-01-01"], {}, "row 2"),
        ([1700000000, 1700000000000], {}, "row 1.*different units"),
        ([1700000000000, 1700000000001], {"time_format": "s"}, "not a Unix time in s"),
        ([1.0, float("inf")], {}, "row 2"),
        ([True, False], {}, "holds bool"),
        (["2020-01-01", "2020-01-02"], {"time_format": "%d/%m/%Y"}, "row 1.*does not fit"),
        (["2020-01-01", "2020-01-02"], {"time_format": "dd/mm/yyyy"}, "Bad time_format"),
        (["2020-01-01", "2020-01-02"], {"time_format": "%Q"}, "Bad time_format"),
        ([1, 2], {"timezone": "London"}, "Did you mean 'Europe/London'"),
    ],
)
def test_refusals(cells, options, message):
    with pytest.raises(NeuralCFError, match=message):
        times(cells, **options)


@pytest.mark.parametrize("cells", [[0, 0], ["01/02/2020"] * 2, ["", "NA"], [None, None], [5, None, 5]])
def test_one_value_is_no_times(cells):
    assert times(cells) is None


@pytest.mark.parametrize("cells", [["1", " ", "2"], [1, None, 2], pd.to_datetime([1, None, 2], unit="s")])
def test_rows_with_no_time_are_counted(cells):
    with pytest.warns(NeuralCFWarning, match="1 row with no time.*time.col.+none"):
        assert list(times(cells)) == [10**6, 2 * 10**6]
    assert times(cells, time_col="none") is None


def test_spreadsheet_day_numbers():
    data = read(pd.DataFrame({"user": "u", "item": "a", "OrderDate": ["40513.351389", "40514"]}))
    assert list(data.time) == micros("2010-12-01 08:26", "2010-12-02")


def test_one_typed_value():
    assert [parse_time(1577836800), parse_time(datetime(2020, 1, 1, tzinfo=UTC))] == micros("2020", "2020")
    assert [parse_time("01/02/2020 09:00", "%d/%m/%Y", "Asia/Seoul")] == micros("2020-02-01")
    assert [parse_time("2020-02-01", "%d/%m/%Y")] == micros("2020-02-01")
    for value in ("soon", ""):
        with pytest.raises(NeuralCFError, match=f"^'{value}' is not a time"):
            parse_time(value)


@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m-%d-%y", "%d.%m.%Y", "%d %b %Y", "%A, %B %d, %Y"]
    ),
    st.sampled_from([" %H:%M:%S.%f", "T%H:%M:%S.%fZ", ", %I:%M:%S.%f %p"]),
)
def test_any_time_comes_back(moments, day, clock):
    moments = [*moments, datetime(2061, 1, 31)]
    assert list(times([moment.strftime(day + clock) for moment in moments])) == micros(*moments)
