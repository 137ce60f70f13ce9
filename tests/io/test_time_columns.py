"""What a column of times says of itself: its zone, whether it is only an order, and its gaps."""

import logging

import pandas as pd
import pytest

from neuralcf import NeuralCFError, NeuralCFWarning, read
from neuralcf.io.read import read_for_model

pytestmark = pytest.mark.filterwarnings("error::neuralcf.NeuralCFWarning")
LOG = pd.DataFrame({"user": [n // 3 for n in range(36)], "item": [n % 7 for n in range(36)]})
NOONS = pd.date_range("2024-01-06 12:00", periods=36, freq="7D")
SATURDAY_NOON = 5 * 24 + 12


@pytest.mark.parametrize("zone", ["Asia/Seoul", "Asia/Kolkata", "America/New_York", "Europe/Paris", "UTC"])
@pytest.mark.parametrize("as_text", [True, False])
def test_the_zone_comes_from_the_offsets(zone, as_text):
    times = NOONS.tz_localize(zone)
    data = read(LOG.assign(time=[time.isoformat() for time in times] if as_text else times))
    assert set(data.week_hour) == {SATURDAY_NOON}
    assert data.time.tolist() == [time.value // 1000 for time in times]


def test_an_option_or_a_model_outranks_the_offsets():
    rows = LOG.assign(time=NOONS.strftime("%Y-%m-%dT%H:%M:%S+09:00"))
    data = read(rows, timezone="UTC")
    assert set(data.week_hour) == set(read_for_model(rows, data.schema).week_hour) == {SATURDAY_NOON - 9}


def test_a_count_of_each_users_events_is_an_order():
    rows = LOG.assign(timestamp=[1, 2, 3] * 12)
    data = read(rows)
    assert data.schema.is_order and data.time.tolist() == [1, 2, 3] * 12
    assert read(rows, time_format="s").time[:2].tolist() == [10**6, 2 * 10**6]


def test_other_times_in_1970_get_a_message_that_names_the_order(caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        assert not read(LOG.assign(timestamp=LOG.index * 60)).schema.is_order
    assert "time_format='order'" in caplog.text


def test_a_guessed_column_with_many_gaps_is_refused():
    rows = LOG.assign(ship_date=NOONS.where(LOG.index < 6))
    with pytest.raises(NeuralCFError, match=r"30 of the 36 rows .* have no time in 'ship_date'"):
        read(rows)
    assert len(read(rows, time_col="none")) == 36
    with pytest.warns(NeuralCFWarning, match="Dropped 30 rows"):
        assert len(read(rows, time_col="ship_date")) == 6


@pytest.mark.parametrize("name", ["Fecha", "sold"])
@pytest.mark.parametrize("label", ["", "Total"])
def test_a_row_of_totals_does_not_hide_the_times(name, label):
    rows = LOG.astype(str).assign(**{name: NOONS.astype(str)})
    rows.loc[36] = ["", "", label]
    with pytest.warns(NeuralCFWarning, match="Dropped 1 row with no user"):
        assert set(read(rows).week_hour) == {SATURDAY_NOON}


def test_an_order_that_is_not_yet_shipped_is_not_dropped_for_lack_of_a_time():
    days = [f"2024-03-{day % 28 + 1:02}" for day in range(99)]
    log = pd.DataFrame({"user": [n % 9 for n in range(100)], "item": range(100), "ship_date": [*days, None]})
    with pytest.raises(NeuralCFError, match=r"1 of the 100 rows .* no time in 'ship_date'"):
        read(log)
    assert len(read(log, time_col="none")) == 100


def test_a_parquet_column_keeps_its_zone(tmp_path):
    LOG.assign(time=NOONS.tz_localize("Asia/Seoul")).to_parquet(tmp_path / "log.parquet")
    assert read(tmp_path / "log.parquet").schema.timezone == "Asia/Seoul"
