"""The default form, on logs with one planted effect or a few."""

import numpy as np
import pandas as pd
import pytest
from networks import module_of, refresh

import neuralcf
from neuralcf import ContextNCF, NeuralCFError, NeuralCFWarning
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.context.inputs import INPUTS
from neuralcf.models.network.learner import Learner
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.recommender.recommender import Interrupted
from neuralcf.training.progress import Bar

MONDAY, DAY = 1_704_067_200, 86_400
QUICK = {
    "factors": 16,
    "hidden": 16,
    "epochs": 6,
    "batch_size": 128,
    "learning_rate": 0.03,
    "layer_learning_rate": 0.01,
    "weight_decay": 0.3,
}
BRIEF = QUICK | {"epochs": 1, "batch_size": 512}
OFF = dict.fromkeys(INPUTS, False)
GENRES = ["jazz", "folk"]
ITEMS = pd.DataFrame({"item": [*map(str, range(32)), "jazz", "folk", "blank"], "genre": GENRES * 17 + [None]})
"""The last three are in no event."""


def events(rows, users, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.integers(users, size=rows), MONDAY + rng.integers(56 * DAY, size=rows)


@pytest.fixture(scope="module")
def log():
    """An item's bits say who takes it (odd users or even), at weekends or not, and in rain or not."""
    rng, user, time = events(1500, 40)
    weekend, rain = (time - MONDAY) // DAY % 7 >= 5, rng.integers(2, size=len(user))
    item = user % 2 + 2 * weekend + 4 * rain + 8 * rng.integers(4, size=len(user))
    sky = np.where(rng.random(len(user)) < 0.05, None, np.array(["sun", "rain"])[rain])
    heat = np.where(rng.random(len(user)) < 0.05, np.nan, rng.normal(size=len(user)))
    frame = pd.DataFrame({"user": user, "item": item, "time": time, "sky": sky, "heat": heat})
    users = pd.DataFrame({"user": range(38), "age": [20, 60] * 18 + [None] * 2})
    return neuralcf.read(frame, context_col=["sky", "heat"], item_features=ITEMS, user_features=users)


@pytest.fixture(scope="module")
def model(log):
    return ContextNCF(**QUICK).fit(log, validation=False)


def share(model, bit, **asked):
    """How much of everyone's top four has this bit."""
    top = model.recommend(k=4, seen="include", only=range(32), **asked)["item"].astype(int)
    return (top & bit > 0).mean()


def scores(model, **asked):
    table = model.recommend(k=99, seen="include", **asked)
    return table.pivot(index="user", columns="item", values="score")


def test_a_weekend_effect_is_found(model):
    assert share(model, 2, at="Sat 20:00") > 0.9
    assert share(model, 2, at="2024-03-03 12:00") > 0.9
    assert share(model, 2, at="Wed 20:00") < 0.1


def test_a_context_effect_is_found(model):
    assert share(model, 4, context={"sky": "rain"}) > 0.9
    assert share(model, 4, context={"SKY": "sun", "heat": 1e9}) < 0.1


def test_items_with_no_events_are_ranked_by_their_features(model):
    top = model.recommend(k=1, only=GENRES)
    assert top["item"].tolist() == [GENRES[int(user) % 2] for user in top["user"]]
    assert len(top) == 40
    assert np.isfinite(scores(model)["blank"]).all()


def test_unseen_categories_and_missing_values_are_unknown(model):
    plain = scores(model)
    for context in ({"sky": "hail"}, {"sky": None, "heat": float("nan")}, {"sky": "", "heat": ""}):
        pd.testing.assert_frame_equal(scores(model, context=context), plain)
    pairs = pd.DataFrame({"user": "1", "item": "5", "sky": ["hail", None, "rain"], "heat": None})
    unseen, missing, known = model.predict(pairs)["score"]
    assert [unseen, missing] == pytest.approx([plain["5"]["1"]] * 2, abs=1e-4)
    assert known > missing + 0.1


def test_a_misspelt_context_name_lists_the_known_ones(model):
    with pytest.raises(NeuralCFError, match=r"Unknown context 'skye'.*'sky', 'heat'"):
        model.recommend("1", context={"skye": "sun"})


def test_predict_agrees_with_recommend_at_each_rows_own_time(model):
    asked = [("2024-01-20 09:00", "rain"), ("2024-02-14 22:00", "sun"), (None, "sun")]
    pairs = pd.DataFrame(asked, columns=["time", "sky"]).assign(user="3", item="7", heat=None)
    expected = [scores(model, at=at, context={"sky": sky})["7"]["3"] for at, sky in asked]
    assert model.predict(pairs)["score"].tolist() == pytest.approx(expected, abs=1e-4)


def test_with_no_time_answers_are_for_the_end_of_the_log_and_no_particular_day(log):
    model = ContextNCF(**BRIEF, weekday=False, hour=False).fit(log, validation=False)
    end = pd.Timestamp(log.time.max() + 1, unit="us", tz="UTC")
    pd.testing.assert_frame_equal(scores(model), scores(model, at=end), check_exact=True)
    assert not scores(model).equals(scores(model, at=end + pd.Timedelta(days=1)))


def test_answers_repeat_and_survive_saving(model, tmp_path):
    model.save(tmp_path / "m.ncf")
    again = neuralcf.load(tmp_path / "m.ncf")
    for asked in ({}, {"at": "2024-02-03 10:00", "context": {"sky": "rain", "heat": 0.5}}):
        assert scores(model, **asked).equals(scores(model, **asked))
        assert scores(again, **asked).equals(scores(model, **asked))
    hours = [f"{day} {hour}:00" for day in ("Mon", "Sun") for hour in (0, 12)]
    assert not any(scores(model).equals(scores(model, at=at)) for at in hours)


WEIGHTS = {name: name for name in INPUTS} | {
    "history": "taken",
    "trend": "trend_weight",
    "repeats": "repeat_output_weight",
}


@pytest.mark.filterwarnings("ignore:The option .* changes no")
@pytest.mark.parametrize("name", INPUTS)
def test_a_switch_turns_its_own_input_off_and_no_other(log, name, tmp_path):
    ContextNCF(**BRIEF, **{name: False}).fit(log, validation=False).save(tmp_path / "m.ncf")
    model = neuralcf.load(tmp_path / "m.ncf")
    usual = {"at": "Mon 9:00", "context": {"sky": "sun"}}
    others = {"weekday": {"at": "Sun 9:00"}, "hour": {"at": "Mon 22:00"}, "context": {"context": {}}}

    def matters(part):
        before = scores(model, **usual)
        if part not in others:
            module_of(model).get_parameter(WEIGHTS[part]).detach().add_(1)
            refresh(model)
        return not before.equals(scores(model, **usual | others.get(part, {})))

    assert [part for part in INPUTS if not matters(part)] == [name]
    assert [part for part in INPUTS if not getattr(model.settings, part)] == [name]
    assert ("jazz" in model.data.items.ids) == (name != "item_features")


def test_a_request_that_the_model_cannot_heed_is_a_warning(log):
    model = ContextNCF(**BRIEF, **OFF).fit(log, validation=False)
    with pytest.warns(NeuralCFWarning, match="option at changes no score"):
        model.recommend("1", at="2024-02-03 10:00")
    with pytest.warns(NeuralCFWarning, match="option context changes nothing"):
        model.recommend("1", context={"sky": "sun"})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"history": True}, "time_col"),
        ({"context": True}, "context_col"),
        ({"item_features": True}, "Give item_features"),
        ({"half_lives": "3"}, "three numbers of days"),
        ({"half_lives": 0.5}, "three numbers of days"),
        ({"trend": False, "half_lives": "1,2,3"}, "trend is off"),
        ({"alpha": 0.3}, "form=paper"),
    ],
)
def test_settings_that_cannot_apply_are_refused(settings, expected):
    with pytest.raises(NeuralCFError, match=expected):
        ContextNCF(**settings).fit(pd.DataFrame({"user": [*"uv"], "item": [*"ab"]}))


def test_buy_again_follows_what_each_user_keeps_taking():
    rng, user, time = events(1200, 60)
    staples = rng.integers(100, size=60)
    item = np.where(rng.random(len(user)) < 0.35, staples[user], rng.integers(100, size=len(user)))
    log = pd.DataFrame({"user": user, "item": item, "time": time})

    def found(repeats):  # one factor cannot hold each user's staple
        model = ContextNCF(**QUICK | OFF | {"factors": 1, "repeats": repeats}).fit(log, validation=False)
        top = model.recommend(k=1, seen="only")
        return np.mean(top["item"].astype(int) == staples[top["user"].astype(int)])

    assert found(True) > 0.8 > 0.5 > found(False)


def test_history_finds_what_comes_next():
    """Each user walks round a ring of items from their own start."""
    rows = [(user, (user + step) % 30, MONDAY + step * DAY) for user in range(120) for step in range(6)]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    top = ContextNCF(**QUICK | OFF | {"history": True}).fit(log, validation=False).recommend(k=1)
    assert np.mean(top["item"].astype(int) == (top["user"].astype(int) + 6) % 30) > 0.8


def test_trend_finds_what_is_taken_now():
    """Each week has its own item."""
    _, user, time = events(800, 400)
    log = pd.DataFrame({"user": user, "item": (time - MONDAY) // (7 * DAY), "time": time})
    model = ContextNCF(**QUICK | OFF | {"trend": True}, half_lives="1,3,9").fit(log, validation=False)
    for at, item in ((None, "7"), (MONDAY + 19 * DAY, "2")):
        assert (model.recommend(k=1, seen="include", at=at)["item"] == item).mean() > 0.9


@pytest.fixture(scope="module")
def misleading():
    return misleading_log(users=250)


def misleading_log(users):
    """The sky decides the rating, and the other way round in the latest tenth."""
    rng, user, time = events(2000, users)
    rain = rng.integers(2, size=len(user))
    rating = 1 + 4 * (rain ^ (time > np.quantile(time, 0.9)))
    frame = pd.DataFrame({"user": user, "item": rng.integers(20, size=len(user)), "time": time})
    return neuralcf.read(frame.assign(rating=rating, sky=np.array(["sun", "rain"])[rain]), context_col="sky")


def test_an_input_that_hurts_is_switched_off_unless_it_was_asked_for(misleading, tmp_path):
    settings = QUICK | {"task": "ratings", "epochs": 2}
    assert ContextNCF(**settings, context=True).fit(misleading).settings.context is True
    model = ContextNCF(**settings).fit(misleading)
    assert model.settings.context is False
    model.save(tmp_path / "m.ncf")
    assert scores(neuralcf.load(tmp_path / "m.ncf")).equals(scores(model))


def test_no_input_is_switched_off_on_a_handful_of_users():
    model = ContextNCF(**QUICK | {"task": "ratings", "epochs": 2}).fit(misleading_log(users=7))
    assert model.fitted.report.validation.users == 7
    assert model.settings.context is True


@pytest.mark.parametrize("has_newcomer", [False, True])
def test_item_features_stay_on_where_an_item_has_nothing_else(misleading, has_newcomer, monkeypatch):
    fit = Learner.fit

    def spoil(self, *given):
        best = fit(self, *given)
        self.module.item_features.detach().fill_(100)
        return best

    monkeypatch.setattr(Learner, "fit", spoil)
    log = neuralcf.read(misleading, item_features=ITEMS[: 20 + has_newcomer])
    model = ContextNCF(**BRIEF | OFF | {"item_features": None}, task="ratings").fit(log)
    assert model.settings.item_features is has_newcomer


def fitted_with_scores(users, scores, monkeypatch):
    """Fit while validation gives these scores in turn, each with a standard error of 0.1."""
    rng, user, time = events(2500, users)
    log = pd.DataFrame({"user": user, "item": rng.integers(900, size=len(user)), "time": time})
    remaining = iter(scores)

    def score(self, scorer):
        return (next(remaining) if isinstance(scorer, NetworkScorer) else 0), 0.1

    monkeypatch.setattr(RankingValidation, "score", score)
    return ContextNCF(**BRIEF | OFF | {"epochs": len(scores)}).fit(log).info()


@pytest.mark.parametrize(("users", "best"), [(7, 3), (300, 1)])
def test_a_lucky_epoch_on_a_handful_of_users_does_not_end_training(users, best, monkeypatch):
    assert fitted_with_scores(users, [0.2, 0, 0], monkeypatch)["validation"]["best_epoch"] == best


@pytest.mark.parametrize(("scores", "passes"), [([0, 1, 0, 0], 1), ([0, 1, 2, 3], 2)])
def test_the_finishing_passes_follow_the_epochs_that_were_kept(scores, passes, monkeypatch):
    epochs = fitted_with_scores(300, scores, monkeypatch)["epochs"]
    assert [epoch["stage"] for epoch in epochs] == ["train"] * 4 + ["finish"] * passes


def test_an_interrupted_fit_answers_from_the_whole_log(misleading, monkeypatch, tmp_path):
    def interrupt(self, record):
        raise KeyboardInterrupt

    monkeypatch.setattr(Bar, "finished", interrupt)
    with pytest.raises(Interrupted) as stop:
        ContextNCF(**BRIEF, task="ratings").fit(misleading)
    stop.value.model.save(tmp_path / "m.ncf")
    assert scores(neuralcf.load(tmp_path / "m.ncf")).equals(scores(stop.value.model))
