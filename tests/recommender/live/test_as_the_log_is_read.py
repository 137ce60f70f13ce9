"""`Live` reads events and requests by the rules of its model's log."""

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf import NeuralCFError

NAMES = {"user_col": "Customer", "item_col": "Product"}
ROWS = np.arange(400)
LOG = pd.DataFrame({"Customer": [f"u{n % 97}" for n in ROWS], "Product": [f"i{n % 20}" for n in ROWS]})


def seen(live, *user, **asked):
    return sorted(live.recommend(*user, seen="only", **asked)["item"])


def test_a_tables_records_are_events_with_their_own_names_and_empty_cells():
    log = LOG.assign(When=pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS, "h"))
    live = neuralcf.Live(neuralcf.train(log, "itemknn", time_col="When", **NAMES))
    rows = pd.DataFrame({"Customer": ["ann", np.nan], "session": [np.nan, "s"], "Product": ["i1", "i2"]})
    rows["When"] = pd.to_datetime([None, "2024-02-01"])
    live.record([*rows.to_dict("records"), {"user": "ann", "item": "i3"}])
    assert (seen(live, "ann"), seen(live, session="s")) == (["i1", "i3"], ["i2"])


def test_the_logs_id_for_guests_is_no_user():
    log = LOG.assign(Customer=LOG["Customer"].mask(ROWS % 5 == 0, "0"), session=ROWS // 2)
    live = neuralcf.Live(neuralcf.train(log, "itemknn", guest_id="0", **NAMES))
    live.record([{"user": 0, "session": "s", "item": "i1"}, {"user": 0, "session": "t", "item": "i2"}])
    assert seen(live, session="s") == ["i1"]


def test_a_table_without_the_models_types_is_refused():
    log = LOG.assign(Action=np.where(ROWS % 3, "view", "purchase"))
    with pytest.raises(NeuralCFError, match="lacks their column, 'Action'"):
        neuralcf.Live(neuralcf.train(log, "popular", event_col="Action", **NAMES)).record(LOG[:2])


def test_a_table_of_a_log_with_only_an_order_counts_in_that_order():
    log = LOG.assign(Step=ROWS // 97, Action=np.where(ROWS % 9, "like", "dislike"))
    model = neuralcf.train(log, "popular", time_col="Step", time_format="order", event_col="Action", **NAMES)
    live = neuralcf.Live(model)
    live.record(
        pd.DataFrame({"Customer": "ann", "Product": "i1", "Step": [2, 1], "Action": ["like", "dislike"]})
    )
    assert seen(live, "ann") == ["i1"]


def test_a_strangers_context_still_counts_once_an_item_is_new():
    log = LOG.assign(device=np.where(ROWS % 2, "phone", "desk"))
    live = neuralcf.Live(neuralcf.train(log, "popular", context_col=["device"], **NAMES))
    live.record([{"user": "ann", "item": "new"}])
    for parity, device in enumerate(["desk", "phone"]):
        items = live.recommend(history=(), context={"device": device}, k=21)["item"].tolist()
        assert {int(item[1:]) % 2 for item in items[:10]} == {parity}
        assert "new" in items
