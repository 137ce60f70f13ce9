"""The columns that a log's names and first cells give each role."""

import pandas as pd
import pytest

from neuralcf import NeuralCFError, read

pytestmark = pytest.mark.filterwarnings("error")
LOG = pd.DataFrame({"user": [1, 1, 2], "item": [*"abc"]})
UNIX = [1704103200.0, 1704189600.0, 1704276000.0]


@pytest.mark.parametrize("names", ["student_id content_id", "UserGuid job_id"])
def test_users_and_items_outside_shops(names):
    schema = read(LOG.set_axis(names.split(), axis=1)).schema
    assert [schema.user_col, schema.item_col] == names.split()


def test_a_usual_name_wins_over_a_rarer_one():
    schema = read(LOG.assign(student_id=5, content_id=6)).schema
    assert (schema.user_col, schema.item_col) == ("user", "item")


def test_a_till_rolls_transaction_is_the_session():
    assert read(LOG.rename(columns={"user": "Transaction"})).schema.sessions_are_users
    assert read(LOG.assign(Transaction=[2.5, 3.25, 4.1])).session is None


def test_one_persons_history_is_not_enough():
    with pytest.raises(NeuralCFError, match="One person's history is not enough"):
        read(pd.DataFrame({"artist": ["a", "b"], "track": ["c", "d"]}))


def test_unix_times_are_found_under_any_name_but_that_of_another_number():
    assert read(LOG.assign(t=UNIX)).time.tolist() == [int(second) * 10**6 for second in UNIX]
    assert read(LOG.assign(phone=UNIX, parcel_no=UNIX, revenue=UNIX)).time is None


def test_an_order_number_under_name_gives_its_later_lines_their_user():
    data = read(LOG.assign(user=["a", "", "b"], Name=["#1001", "#1001", "#1002"]))
    assert data.to_frame()["user"].tolist() == [*"aab"]
