"""Learning later rows, and forgetting users."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fitted import (
    ALL,
    DEFAULTS,
    DEVICE,
    INCOME,
    LEAVER,
    RICH,
    Case,
    able,
    each,
    fitted,
    later_rows,
    rows,
    scores,
    usual,
)
from logs import log_of, log_s
from models_by_name import model_class
from nights import days
from safetensors.numpy import load_file

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.core import resources

NEWS = [(f"new{user}", f"z-{item}") for user in range(3) for item in range(user, user + 5)]
NEWS += [(f"y{user}", "y-new") for user in range(1, 11)]


def export_with_news(form):
    """A nightly export: the last rows that the model holds, and then the new."""
    return pd.concat([rows(form)[-20:], later_rows(form, NEWS)])


@cache
def updated(case):
    return fitted(case).update(export_with_news(case.form), threads=1)


def saved(model, folder):
    model.save(folder / "m.ncf")
    return (folder / "m.ncf").read_bytes()


def tensors(model, folder):
    """All that the file holds but its header."""
    saved(model, folder)
    return {name: a.tobytes() for name, a in load_file(folder / "m.ncf").items() if name != "checksum"}


def counts(model):
    report = model.info()["update"]
    return tuple(report[key] for key in ("new_events", "repeated_events", "new_users", "new_items"))


@each(able("personalised", DEFAULTS))
def test_an_update_learns_new_users_and_items_and_keeps_the_old(case):
    def tastes(prefix, numbers):
        table = updated(case).recommend([f"{prefix}{n}" for n in numbers], k=99, seen="include", threads=1)
        means = table.groupby("item")["score"].mean()
        return means - means.drop("y-new").mean()

    assert tastes("new", range(3))["z-0":].mean() > 0
    # Some models raise an item for those who took it, and one that reads repeats for their like.
    assert max(tastes("y", numbers)["y-new"] for numbers in (range(1, 11), range(11, 15))) > 0
    assert tastes("a", range(1, 15))[:"x-7"].mean() > 0


@each(ALL)
def test_overlapping_rows_count_once_and_a_loaded_model_updates_alike(case, tmp_path):
    assert counts(updated(case)) == (len(NEWS), 20, 3, 1)
    assert updated(case).settings == fitted(case).settings
    saved(fitted(case), tmp_path)
    model = neuralcf.load(tmp_path / "m.ncf").update(export_with_news(case.form), threads=1)
    once = tensors(model, tmp_path)
    assert once == tensors(updated(case), tmp_path)
    again = neuralcf.load(tmp_path / "m.ncf").update(export_with_news(case.form), seed=1, threads=1)
    assert counts(again) == (0, 20 + len(NEWS), 0, 0)
    assert tensors(again, tmp_path) == once
    np.testing.assert_allclose(scores(again, "new0"), scores(updated(case), "new0"), atol=1e-5)


@each(DEFAULTS)
def test_one_row_is_enough(case):
    model = fitted(case).update(later_rows(case.form, [("solo", "fresh")]), threads=1)
    assert counts(model) == (1, 0, 1, 1)
    table = model.recommend("solo", seen="only")
    assert table[["item", "source"]].to_numpy().tolist() == [["fresh", "model"]]


@each([*RICH, usual("itemknn"), usual("graph-filter"), usual("eals"), Case("svdpp", "rated", "epochs=2")])
def test_a_failure_leaves_the_model_as_it_was(case, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = fitted(case)
    before, answers = saved(model, tmp_path), scores(model, "y1")
    monkeypatch.setattr(type(model.fitted.algorithm), "finalize", interrupt)  # the last step of an update
    with pytest.raises(KeyboardInterrupt):
        model.update(later_rows(case.form, NEWS), forget_user=LEAVER, threads=1)
    assert saved(model, tmp_path) == before
    assert scores(model, "y1").equals(answers)


def traces(model):
    """The byte strings that tell of the user who leaves."""
    state, number = model.fitted.algorithm.state(), model.data.users.indices([LEAVER])[0]
    found = [state[name][number].tobytes() for name in ("users", "cache.users") if name in state]
    if model.data.context is not None:
        found += [DEVICE.encode(), b"leavers-town", np.float32(INCOME).tobytes()]
    if model.data.time is not None:
        found += [time.tobytes() for time in model.data.time[model.data.user == number]]
    return [LEAVER.encode(), *found]


@each(ALL)
def test_a_forgotten_user_is_nowhere_in_the_file(case, tmp_path):
    model = fitted(case)
    secrets, before, others = traces(model), saved(model, tmp_path), scores(model, "z3")
    after = saved(model.update(forget_user=LEAVER, threads=1), tmp_path)
    assert all(secret in before for secret in secrets)
    assert [secret for secret in secrets if secret in after] == []
    loaded = neuralcf.load(tmp_path / "m.ncf")
    left = loaded.data.to_frame()[["user", "item"]].to_numpy().tolist()
    assert left == rows(case.form).query("user != @LEAVER")[["user", "item"]].to_numpy().tolist()
    assert scores(loaded, "z3").corr(others) > 0.9


@each(ALL)
def test_an_item_that_only_a_forgotten_user_had_goes_and_the_others_keep_their_scores(case, tmp_path):
    news = [(LEAVER, "private-item"), ("y1", "public-item"), ("y2", "public-item")]
    model = fitted(case).update(later_rows(case.form, news), threads=1)
    before = scores(model, "z3").drop("private-item")
    assert b"private-item" not in saved(model.update(forget_user=LEAVER, threads=1), tmp_path)
    assert scores(neuralcf.load(tmp_path / "m.ncf"), "z3").corr(before) > 0.9


def test_forgetting_keeps_what_the_other_contexts_and_features_mean():
    model = fitted(Case("context-ncf", "rich", "epochs=2 trend=false"))
    asked = [("z3", {"device": "tv"}), ("a1", {"device": "web"})]
    before = [scores(model, user, context=context) for user, context in asked]
    model.update(forget_user=LEAVER)
    np.testing.assert_allclose([scores(model, u, context=context) for u, context in asked], before, atol=1e-5)


def test_a_user_can_be_forgotten_while_the_new_rows_still_have_them(tmp_path):
    model, news = fitted(Case("mf")), [(LEAVER, "private-item"), ("late-leaver", "x-1")]
    model.update(later_rows("plain", news), forget_user=[LEAVER, "late-leaver", LEAVER])
    assert (*counts(model), model.info()["update"]["forgotten_users"]) == (0, 0, 0, 0, 2)
    assert not any(word in saved(model, tmp_path) for word in (b"leaver", b"private-item"))


def test_forgetting_needs_no_negatives_and_outlasts_the_last_user_with_features(tmp_path):
    towns = pd.DataFrame({"user": ["u1", "u2"], "town": ["ayr", "ayr"], "age": [31.5, 47.5]})
    model = neuralcf.ContextNCF(epochs=1).fit(neuralcf.read(log_s(), user_features=towns), threads=1)
    assert b"ayr" not in saved(model.update(forget_user=["u1", "u2", "u4"]), tmp_path)
    assert len(scores(neuralcf.load(tmp_path / "m.ncf"), "u3")) == 4


def test_forgetting_an_unknown_user_is_refused_and_so_is_forgetting_all():
    model = fitted(Case("ease"))
    with pytest.raises(NeuralCFError, match=r"'zed'.*Nobody was forgotten"):
        model.update(forget_user=[LEAVER, "zed"])
    assert LEAVER in model.data.users
    with pytest.raises(NeuralCFError, match="with nothing"):
        model.update(forget_user=model.data.users.ids)


def test_an_item_that_nobody_likes_is_not_raised_by_an_update():
    table = pd.concat([rows("rated"), later_rows("rated", [("y1", "dud")]).assign(rating=1)])
    model = neuralcf.MF(epochs=5).fit(neuralcf.read(table, min_rating=3), threads=1)
    before = scores(model, "z3")
    assert scores(model.update(forget_user=LEAVER), "z3").equals(before)


def test_copies_within_a_file_count_and_an_event_at_another_time_is_new():
    model = neuralcf.Popular().fit(log_of([("u", "a", 1), ("u", "b", 2)]))
    assert counts(model.update(log_of([("u", "a", 1), ("u", "a", 1), ("u", "b", 3)]))) == (2, 1, 0, 0)


def test_new_titles_are_taken_and_nothing_is_learned_again(tmp_path):
    model = fitted(Case("ials"))
    before = scores(model, "y1")
    model.update(
        rows("plain").assign(title=lambda table: table["item"].str.upper()), title_col="title", seed=1
    )
    assert scores(model, "y1").equals(before)
    assert model.recommend("y1", only="x-1")["title"].tolist() == ["X-1"]


@pytest.mark.parametrize(("name", "settings"), [("neumf", "epochs=2"), ("context-ncf", "")])
def test_an_item_with_features_alone_joins_only_a_model_that_reads_them(name, settings):
    model, shelves = (
        fitted(Case(name, "rich", settings)),
        pd.DataFrame({"item": ["y-0", "y-9"], "shelf": "y"}),
    )
    model.update(later_rows("rich", [("y1", "y-0")]), item_features=shelves, gate=False, threads=1)
    assert ("y-9" in model.data.items) == (name == "context-ncf")
    if name == "context-ncf":
        assert scores(model, "y2")["y-9"] > scores(model, "y2")["z-0":].mean()


@pytest.mark.parametrize(
    ("case", "column", "expected"),
    [
        (Case("mf", "rated", "epochs=2"), "rating", "rating_col"),
        (Case("ease", "rich"), "rating", "rating_col"),
        (Case("ease", "rich"), "plays", "weight_col"),
        (Case("ease", "rich"), "time", "time_col"),
    ],
    ids=str,
)
def test_rows_that_lack_what_the_model_learns_from_are_refused(case, column, expected):
    with pytest.raises(NeuralCFError, match=expected):
        fitted(case).update(later_rows(case.form, NEWS).drop(columns=column))


@each([Case("ease"), Case("neumf")])
def test_an_update_that_outgrows_the_memory_is_refused(case, monkeypatch):
    model, news = fitted(case), neuralcf.read(later_rows("plain", NEWS))
    monkeypatch.setattr(resources, "usable_memory", lambda: 1000)
    with pytest.raises(NeuralCFError, match="GB of memory"):
        model.update(news)


@cache
def large_enough_to_validate():
    rng = np.random.default_rng(0)
    users = rng.integers(150, size=2400)
    items = users % 5 * 60 + (60 * rng.random(len(users)) ** 2).astype(int)
    return log_of(zip(map(str, users), map(str, items), 600 * np.arange(len(users)), strict=True))


@pytest.mark.parametrize("name", ["ease", "itemknn"])
def test_settings_chosen_on_validation_rows_survive(name, tmp_path):
    data, news = large_enough_to_validate(), log_of([("new", "1", 10**7), ("7", "new", 10**7)])
    model = model_class(name)().fit(data, threads=1)
    chosen = model.info()
    assert model.settings != model.scorer_class.resolve_settings(model.requested.values, data)
    saved(model, tmp_path)
    for one in (model, neuralcf.load(tmp_path / "m.ncf")):
        after = one.update(news, threads=1).info()
        assert all(after[key] == chosen[key] for key in ("settings", "half_life", "validation"))
        direct = model_class(name)(**chosen["settings"]).fit(one.data, validation=False, threads=1)
        np.testing.assert_allclose(scores(one, "7"), scores(direct, "7"), atol=1e-6)


def test_inputs_that_validation_switched_off_stay_off(monkeypatch, tmp_path):
    verdicts = iter([False, False, True, True, False, False])  # on item_features and history
    monkeypatch.setattr("neuralcf.models.context.learners.is_clear_gain", lambda *_: next(verdicts))
    monkeypatch.setattr("neuralcf.models.context.learners.FEWEST_USERS", 10)
    data = large_enough_to_validate()
    shelves = pd.DataFrame({"item": [*data.items.ids, "unsold"], "shelf": "top"})
    model = neuralcf.ContextNCF(epochs=1).fit(neuralcf.read(data, item_features=shelves[:-1]), threads=1)
    saved(model.update(log_of([("new", "1", 10**7)]), item_features=shelves, threads=1), tmp_path)
    for one in (model, neuralcf.load(tmp_path / "m.ncf")):
        assert set(one.explain("new", "2").inputs) == {"trend", "repeats"}
        assert "unsold" not in one.data.items


def test_a_few_rows_are_learned_and_leave_the_order_of_the_other_items():
    def all_scores(model):
        pairs = pd.merge(pd.Series(model.data.users.ids, name="user"), items, "cross")
        return model.predict(pairs).pivot(index="user", columns="item", values="score")

    model = neuralcf.GMF(epochs=30, batch_size=4096).fit(days(0, 10), validation=False, threads=1)
    items, rows = pd.Series(model.data.items.ids, name="item"), days(10, 11)[:5]
    own = list(zip(rows["user"], rows["item"], strict=True))
    scores = all_scores(model), all_scores(model.update(rows, threads=1))
    before, after = (one.rank(axis=1).stack()[own].mean() for one in scores)
    assert after > before
    before, after = (one.drop(columns=rows["item"]).rank(axis=1, ascending=False) <= 10 for one in scores)
    assert (before & after).to_numpy().sum() > 0.95 * before.to_numpy().sum()
