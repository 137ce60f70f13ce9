"""A model applies the filters of its training to later rows."""

import pandas as pd
import pytest

import neuralcf
from neuralcf import NeuralCFError

OLD = [("u1", "a", 1), ("u2", "a", 1), ("u2", "b", 1), ("u3", "b", 1), ("u3", "c", 0)]


def table(rows):
    return pd.DataFrame(rows, columns=["user", "item", "shop"])


def fit(**filters):
    return neuralcf.Popular().fit(neuralcf.read(table(OLD), **filters), validation=False)


def added(model, rows, **reading):
    count = len(model.data)
    frame = model.update(rows, **reading).data.to_frame()[count:]
    return sorted(frame["user"] + frame["item"])


def test_the_stored_condition_holds_until_another_replaces_it(tmp_path):
    def night(user):
        return table([(user, "a", 1), (user, "b", 2)])

    fit(where="shop = 1").save(tmp_path / "m.ncf")
    model = neuralcf.load(tmp_path / "m.ncf")
    assert added(model, night("v")) == ["va"]
    assert added(model, night("w"), where="shop = 2") == ["wb"]
    model.update(forget_user="v").save(tmp_path / "m.ncf")
    model = neuralcf.load(tmp_path / "m.ncf")
    assert added(model, night("x")) == ["xb"]
    assert added(model, night("y"), where="true") == ["ya", "yb"]
    assert added(model, night("z").drop(columns="shop")) == ["za", "zb"]


@pytest.mark.parametrize("use", [neuralcf.Recommender.update, neuralcf.evaluate])
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (table([("u1", "b", 2)]), "removed all"),
        (table([("u1", "b", 1)]).drop(columns="shop"), "no column 'shop'"),
        (neuralcf.read(table([("u1", "b", 1)])), "already read"),
    ],
)
def test_a_stored_condition_that_cannot_apply_is_refused_and_can_be_cleared(use, rows, cause):
    with pytest.raises(NeuralCFError, match=f"(?s){cause}.*to take every row"):
        use(fit(where="shop = 1"), rows)
    use(fit(where="shop = 1"), rows, where="true")


def test_minimum_counts_cover_the_old_and_the_new_rows_together():
    rows = table([("u1", "b", 1), ("u1", "once", 1), ("u1", "twice", 1), ("u2", "twice", 1)])
    assert added(fit(min_item_count=2), rows) == ["u1b", "u1twice", "u2twice"]
    assert added(fit(min_item_count=2), rows[1:2]) == []
    assert added(fit(), rows, min_item_count=3) == ["u1b"]
    assert len(added(fit(min_item_count=2), rows, min_item_count=1)) == 4


def test_an_evaluation_applies_the_stored_filters():
    rows = table([("u1", "b", 1), ("u1", "once", 1), ("u3", "a", 2)])
    model = fit(where="shop = 1", min_item_count=2)
    assert neuralcf.evaluate(model, rows).targets == 1
    assert neuralcf.evaluate(model, rows, where="true", min_item_count=1).targets == 3
    assert neuralcf.evaluate(fit(), rows, against=model).targets == 3
