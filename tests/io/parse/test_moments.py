"""Weekdays and hours: of dated times, of times with no date, and of a request."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading_aids import pairs, saved

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.clocks import clock_texts, parse_clock, week_hours
from neuralcf.data.histories import NO_TIME
from neuralcf.data.schema import Schema
from neuralcf.data.splits import split
from neuralcf.io.parse.request_time import parse_moment
from neuralcf.io.parse.times import parse_time
from neuralcf.io.read import read, read_for_model, read_pairs

pytestmark = pytest.mark.filterwarnings("error")

KOREAN = """UserID  MovieID  Time     Rating
1001    M001     토20:00  5
1001    M002     토19:30  5
1001    M003     수21:00  3
1001    M004     화20:00  3
"""
ENGLISH = KOREAN.replace("토", "Sat ").replace("수", "Wed ").replace("화", "Tue ")
SATURDAY_20 = 5 * 24 + 20
SEOUL = Schema(time_col="time", timezone="Asia/Seoul", time_format="%d/%m/%Y %H:%M")
MICROS = int(datetime(2024, 3, 9, 11, tzinfo=UTC).timestamp()) * 10**6


@pytest.mark.parametrize(
    "text",
    [
        *(
            "Sat 20:00",
            "SAT20:00",
            " saturday  8:00 PM",
            "Sat. 8pm",
            "Sat, 20:00:59",
            "Sat at 8:00\u202fp.m.",
        ),
        *("토20:00", "토요일 20:00", "토요일 오후 8시", "(토) 20시 0분", "\u1110\u1169 20:00"),
    ],
)
def test_ways_to_write_saturday_evening(text):
    assert parse_clock(text) == 60 * SATURDAY_20


def test_the_edges_of_the_week_and_what_is_no_clock():
    assert [*map(parse_clock, ["Mon 12:05 AM", "Mon 12:05 pm", "Sun 24:00", "일23:59"])] == [
        5,
        725,
        0,
        10_079,
    ]
    assert {
        *map(parse_clock, ["Sat", "20:00", "Sat 25:00", "Sat 20", "Sut 20:00", "Sat 9 Mar 2024", ""])
    } == {None}
    assert [*map(parse_clock, clock_texts(np.arange(10_080)))] == [*range(10_080)]


@pytest.mark.parametrize("text", [KOREAN, ENGLISH, "".join(f"   {line}\n" for line in ENGLISH.splitlines())])
def test_a_lined_up_table_reads_as_typed(tmp_path, text):
    data = read(saved(tmp_path, text, "table.txt"))
    assert pairs(data) == [("1001", f"M00{n}") for n in range(1, 5)]
    assert (data.time, list(data.rating), data.schema.time_col) == (None, [5, 5, 3, 3], "Time")
    assert (data.clock.dtype, data.week_hour.dtype) == (np.int16, np.int16)
    assert list(data.week_hour) == [140, 139, 69, 44]
    assert list(read(data.to_frame()).clock) == list(data.clock)
    assert list(data.take(np.array([1])).clock) == [139 * 60 + 30]
    with pytest.raises(NeuralCFError, match="no dates, so they have no order"):
        split(data, "time")


def test_it_reads_without_its_header_too(tmp_path):
    assert list(read(saved(tmp_path, ENGLISH.partition("\n")[2])).week_hour) == [140, 139, 69, 44]


@pytest.mark.parametrize(
    ("first", "second", "complaint"),
    [
        ("Sat 20:00", "2024-03-09 20:00", "has a date, but"),
        ("Sat 20:00", "1700000000", "has a date, but"),
        ("2024-03-09 20:00", "토20:00", "has no date, but"),
        ("1700000000", "Sat 8:00 PM", "has no date, but"),
        ("Sat 20:00", "Sut 20:00", "is not a weekday"),
    ],
)
def test_a_column_has_one_form(tmp_path, first, second, complaint):
    with pytest.raises(NeuralCFError, match=f"line 3, column 'time': '{second}' {complaint}"):
        read(saved(tmp_path, f"user,item,time\nu,a,{first}\nu,b,{second}\n"))


@given(
    st.integers(-(10**9), 4 * 10**9),
    st.sampled_from(["UTC", "America/New_York", "Asia/Kolkata", "Asia/Seoul"]),
)
def test_week_hours_agree_with_the_calendar(seconds, zone):
    local = datetime.fromtimestamp(seconds, ZoneInfo(zone))
    assert week_hours(np.array([seconds * 10**6]), zone).tolist() == [24 * local.weekday() + local.hour]


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-09 20:00",
        " 2024-03-09T11:00:00Z ",
        "09/03/2024 20:00",
        "9-3-24 8:00 PM",
        "Sat 9 Mar 2024 20:00",
        MICROS // 10**6,
        MICROS / 10**6,
        str(MICROS // 10**3),
        datetime(2024, 3, 9, 20),
        pd.Timestamp("2024-03-09 12:00", tz="Europe/Paris"),
        np.datetime64("2024-03-09T20:00"),
    ],
)
def test_one_moment(value):
    assert parse_moment(value, SEOUL) == (MICROS, SATURDAY_20)


def test_moments_with_no_date_or_no_clock():
    assert parse_moment("토 20:30", SEOUL) == (None, SATURDAY_20)
    assert parse_moment(date(2024, 3, 9), SEOUL).week_hour == 5 * 24


@pytest.mark.parametrize(
    "value", ["soon", "", "Sut", "25:00", True, np.nan, pd.NaT, 1e300, "\ud800", [1], "9" * 999]
)
def test_what_is_no_moment(value):
    with pytest.raises(NeuralCFError, match=r"(?s)Bad at .* Write it like"):
        parse_moment(value, SEOUL)


def test_a_spreadsheets_day_numbers_keep_their_weekday():
    assert list(read(pd.DataFrame({"user": "u", "item": "a", "time": [45360.5, 45362]})).week_hour) == [
        132,
        0,
    ]


def test_an_ambiguous_moment():
    with pytest.raises(NeuralCFError, match="day and month cannot be told apart"):
        parse_moment("09/03/2024", Schema())


def test_a_later_log_has_the_hours_of_the_models_zone():
    later = pd.DataFrame({"user": "u", "item": ["a"], "time": "2024-03-09 11:00"})
    assert list(read_for_model(later, SEOUL, timezone="UTC").week_hour) == [SATURDAY_20]


def test_the_times_of_pairs(tmp_path):
    dated = saved(tmp_path, "user,item,time\nu,a,\n,b,09/03/2024 20:00\n")
    found = read_pairs(dated, SEOUL)
    assert (list(found.time), list(found.week_hour)) == ([NO_TIME, MICROS], [-1, SATURDAY_20])
    assert (found.time.dtype, found.week_hour.dtype, found.context) == (np.int64, np.int16, None)
    assert list(read_pairs(dated, SEOUL, where="item = 'b'").time) == [MICROS]
    assert read_pairs(dated, Schema())[3:] == read_pairs(dated, SEOUL, time_col="none")[3:] == (None,) * 3
    found = read_pairs(pd.DataFrame({"user": "u", "item": "a", "time": ["Sat 20:00", None]}), SEOUL)
    assert (found.time, list(found.week_hour)) == (None, [SATURDAY_20, -1])
    assert list(read_pairs(read(saved(tmp_path, KOREAN)), SEOUL).week_hour) == [140, 139, 69, 44]
    assert len(read_pairs(saved(tmp_path, "user,item,time\n"), SEOUL).week_hour) == 0


@pytest.mark.parametrize("zone", ["UTC", "Europe/London"])
@pytest.mark.parametrize("log_format", [None, "ms", "%d/%m/%Y", "%Y-%d-%m %H:%M", "%Y-%m-%d"])
@pytest.mark.parametrize(
    "text",
    [
        "1710014400",
        "2024-07-09",
        "2024-07-09 20:00",
        "2024-07-09T20:00:59.123456",
        "2024-07-09T20:00:01Z",
        "2024-07-09T20:00-05:30",
        "2024-07-09 24:00",
        "1970-01-01",
    ],
)
def test_a_requests_time_means_what_a_cell_of_the_log_would(text, log_format, zone):
    schema = Schema(time_format=log_format, timezone=zone)
    assert parse_moment(text, schema).time == parse_time(text, log_format, zone)
