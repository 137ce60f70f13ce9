import numpy as np
import pytest
from logs import log_of, log_s

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning, Trending

DAY = 86_400
OLD_AND_NEW = log_of(
    [
        *((user, "old", 0) for user in "uvw"),
        ("x", "middle", 398 * DAY),
        *((u, "new", 400 * DAY) for u in "xy"),
    ]
)


def scores(model, **asked):
    table = model.recommend("u", seen="include", **asked)
    return dict(zip(table["item"], table["score"], strict=True))


def test_scores_are_decayed_counts_of_users():
    assert scores(Trending(half_life=2).fit(OLD_AND_NEW)) == pytest.approx(
        {"new": 2, "middle": 0.5, "old": 0}, abs=1e-6
    )
    assert list(scores(Trending(half_life=1e5).fit(OLD_AND_NEW))) == ["old", "new", "middle"]


def test_a_past_date_gets_the_trend_of_its_day_and_a_weekday_changes_nothing():
    model = Trending(half_life=398).fit(OLD_AND_NEW)
    assert scores(model, at=398 * DAY) == pytest.approx({"old": 1.5, "new": 0, "middle": 0}, abs=1e-6)
    with pytest.warns(NeuralCFWarning, match="without a date"):
        assert scores(model, at="Sat 20:00") == scores(model)


def test_items_with_nothing_recent_are_in_order_of_popularity():
    log = log_of([("u", "a", 0), ("u", "b", 0), ("v", "b", 0), ("v", "c", 400 * DAY)])
    assert list(scores(Trending(half_life=0.1).fit(log))) == ["c", "b", "a"]


def test_the_half_life_is_chosen_on_validation_rows():
    """It is short where each user's last item is the fashion of its day, and long where tastes last."""
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 100, 600)
    firsts = [(f"u{n}", "start", 0) for n in range(600)]

    def chosen(items):
        lasts = [(f"u{n}", str(item), int(days[n] * DAY)) for n, item in enumerate(items)]
        # Other users show the same taste in training.
        crowd = [(f"c{user}", item, time) for user, item, time in lasts]
        return Trending().fit(log_of(firsts + lasts + crowd), validate_by="last").settings.half_life

    assert chosen(days // 4) < 5 < chosen(rng.zipf(1.3, 600) % 50)


@pytest.mark.parametrize("name", ["mf", "context-ncf"])
def test_an_unknown_user_gets_what_is_trending_where_the_log_has_times(name, tmp_path):
    neuralcf.train(OLD_AND_NEW, name, settings={"epochs": 1}).save(tmp_path / "m.ncf")
    with pytest.warns(NeuralCFWarning, match="zed"):
        table = neuralcf.load(tmp_path / "m.ncf").recommend("zed")
    assert table["item"].tolist() == ["new", "middle", "old"]
    assert set(table["source"]) == {"popular"}


def test_popular_stays_popular_and_trending_needs_dates():
    assert list(scores(neuralcf.Popular().fit(OLD_AND_NEW))) == ["old", "new", "middle"]
    with pytest.raises(NeuralCFError, match="time_col"):
        Trending().fit(log_s())
