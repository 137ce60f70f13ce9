"""The same events give the same scores, whether they were logged or sent in the request."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fitted import DEFAULTS, Case, able, each, fitted, scores

import neuralcf
from neuralcf.recommender.storage import members

SEQUENTIAL = [Case("context-ncf", "timed", "epochs=5"), Case("blend", "timed", "epochs=5")]
SEQUENTIAL += [case for case in DEFAULTS if case.name == "sasrec"]
AT = "2023-12-01 12:00"


def events_of(model, user):
    table = model.data.to_frame().query("user == @user")
    return table[[name for name in ("item", "time") if name in table]].to_dict("records")


@each([case for case in able("history", DEFAULTS) if case.form != "rich"])
def test_sending_a_users_logged_events_again_changes_nothing(case):
    model = fitted(case)
    np.testing.assert_allclose(
        scores(model, "y1", history=events_of(model, "y1")),
        scores(model, "y1"),
        atol=0.1 if case.name in ("ials", "eals") else 1e-4,  # fold-in solves exactly, and training did not
    )


@pytest.fixture(scope="module")
def regular_log():
    """Every user has an event each hour, so that moving some events keeps the usual gap between two."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user:02}", f"i{item}", 1_700_000_000 + 60 * user + 3600 * hour)
        for user in range(40)
        for hour, item in enumerate(rng.permutation(20)[:8])
    ]
    spare = [("zz", "spare", 1_700_000_000)]
    return pd.DataFrame(rows + spare, columns=["user", "item", "time"])


@pytest.mark.parametrize("name", ["context-ncf", "sasrec", "blend", "ease", "itemknn"])
@pytest.mark.parametrize("at", [None, AT])
def test_events_score_alike_when_they_are_moved_from_the_log_to_the_request(regular_log, name, at):
    """The events go to another user of the log, so that every item's counts and all learning stay."""
    settings = {} if name in ("ease", "itemknn") else {"epochs": 3}
    model = neuralcf.train(regular_log, name, settings=settings, validation=False, threads=1)
    data, asked = model.fitted.data, {"at": at} if model.fitted.algorithm.uses_time else {}
    own = np.flatnonzero(data.user == 7)
    moved = own[np.argsort(data.time[own])[-3:]]
    without = replace(data, user=np.where(np.isin(np.arange(len(data)), moved), np.int32(40), data.user))
    other = type(model)()
    other.restore(replace(members.store(model.fitted, None, model.requested), data=without))
    sent = data.to_frame().loc[moved, ["item", "time"]].to_dict("records")
    expected = scores(model, "u07", **asked)
    assert not np.allclose(scores(other, "u07", **asked), expected, atol=1e-4)
    np.testing.assert_allclose(scores(other, "u07", history=sent, **asked), expected, atol=1e-4)


@each(SEQUENTIAL[:2])
def test_an_event_a_minute_ago_is_not_one_a_year_ago(case):
    model = fitted(case)
    lately, long_ago = (
        scores(model, history=[{"item": "x-1", "time": time}], at=AT)
        for time in ("2023-12-01 11:59", "2022-12-01")
    )
    assert np.abs(lately - long_ago).max() > 1e-3


@each(SEQUENTIAL)
def test_the_events_of_one_instant_have_no_order(case):
    model, events = fitted(case), [{"item": item, "time": "2023-11-30"} for item in ("x-1", "y-2", "z-3")]
    pd.testing.assert_series_equal(scores(model, history=events), scores(model, history=events[::-1]))


@each(SEQUENTIAL)
def test_repeats_count_as_in_the_log_and_copies_within_an_instant_do_not(case):
    model, event = fitted(case), {"item": "x-1", "time": "2023-11-30"}
    pd.testing.assert_series_equal(scores(model, history=[event] * 4), scores(model, history=[event]))
    assert np.abs(scores(model, history=["x-1"] * 4) - scores(model, history=["x-1"])).max() > 1e-3
