"""Any model can be a member of a blend: a built-in one, a registered one, or one that is not personalised."""

import runpy
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fitted import scores
from logs import clubs

import neuralcf
from neuralcf.models import registry

EXAMPLES = Path(__file__).parents[3] / "examples"
LOG = clubs(180).drop(columns="rating")
MARGINS = pd.Series({item: int(item.partition("-")[2]) / 20 for item in sorted(set(LOG["item"]))})
MEMBERS = ["ngcf", "itemknn", "trending", "mine", "margin"]


def write_margins(margins):
    margins.rename_axis("item").rename("margin").to_csv("margins.csv")


@pytest.fixture(scope="module", autouse=True)
def _registered(tmp_path_factory):
    """Registers `margin`, and the scorer of examples/cooccurrence.py as `mine`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_registered", {})
        patch.chdir(tmp_path_factory.mktemp("shop"))
        write_margins(MARGINS)
        runpy.run_path(str(EXAMPLES / "margin.py"))
        example = runpy.run_path(str(EXAMPLES / "cooccurrence.py"))["Cooccurrence"]
        neuralcf.register(type("Mine", (example,), {"name": "mine"}))
        yield


def train(members, **options):
    return neuralcf.train(LOG, "blend", settings={"members": members, "epochs": 1}, threads=1, **options)


@pytest.fixture(scope="module", params=MEMBERS)
def member(request):
    return request.param


@pytest.fixture(scope="module")
def model(member):
    return train(f"auto,neumf,{member}")


def test_it_is_trained_scored_alone_and_credited(model, member):
    assert member in model.settings.members and member in model.info()["validation"]["members"]
    for asked in ({"user": "u1"}, {"history": ["i1-0", "i1-1"]}, {"user": "u1", "history": ["i2-0"]}):
        why = model.explain(item="i1-14", **asked)
        assert why.score == pytest.approx(scores(model, **asked)["i1-14"], abs=1e-3)
        assert abs(why.signals[member]) > 1e-4


def test_a_history_gets_its_club(model):
    for club in "012":
        listed = model.recommend(history=[f"i{club}-{number}" for number in range(3)], k=5)
        assert {item[1] for item in listed["item"]} == {club}


def test_it_survives_its_file(model, tmp_path):
    model.save(tmp_path / "m.ncf")
    again = neuralcf.load(tmp_path / "m.ncf")
    for asked in ({}, {"history": ["i0-1"]}, {"basket": ["i0-1"]}):
        pd.testing.assert_frame_equal(again.recommend(**asked), model.recommend(**asked))


def test_an_update_teaches_it_a_new_user_and_item(model, member):
    rows = [("newcomer", f"i2-{number}") for number in range(5)] + [("u2", "novelty"), ("u5", "novelty")]
    later = pd.DataFrame(rows, columns=["user", "item"]).assign(time=LOG["time"].max() + 60)
    updated = copy(model).update(later, forget_user="u177", threads=1)
    assert all(item[1] == "2" or item == "novelty" for item in updated.recommend("newcomer", k=5)["item"])
    assert abs(updated.explain("newcomer", "i2-14").signals[member]) > 1e-4
    assert "u177" not in updated.fitted.algorithm.members()[member].data.users


def test_a_filter_changes_no_score_and_predict_agrees_with_recommend(model):
    users = ["u9", "u3", "u77"]
    alone = pd.concat({user: scores(model, user) for user in users})
    for table in (
        model.recommend(users),
        model.recommend(users, seen="only"),
        model.recommend(users, only=["i0-3", "i2-7"], seen="include"),
        model.recommend(users, exclude=alone["u9"].nlargest(12).index.tolist()),
        model.predict(alone.sample(60, replace=True, random_state=0).index.to_frame(False, ["user", "item"])),
    ):
        expected = alone[pd.MultiIndex.from_frame(table[["user", "item"]])]
        np.testing.assert_allclose(table["score"], expected, atol=1e-3)


@pytest.mark.parametrize("asked", [{"user": "u1"}, {"history": ["i0-1"]}], ids=["known", "cold"])
def test_a_fixed_weight_is_what_a_unit_of_the_score_adds(asked, monkeypatch):
    model = train("auto,neumf,margin")
    with_margins = scores(model, **asked)
    monkeypatch.setattr(model.fitted.algorithm.members()["margin"], "margins", np.zeros(len(MARGINS)))
    np.testing.assert_allclose(with_margins - scores(model, **asked), 2 * MARGINS, atol=1e-4)


def test_the_unit_of_a_members_score_does_not_matter(monkeypatch):
    before, kind = train("popular,neumf,mine"), registry.scorer_class("mine")
    expected, score_all = scores(before, "u1"), kind.score_all
    monkeypatch.setattr(kind, "score_all", lambda self, query: 1024 * score_all(self, query))
    np.testing.assert_allclose(scores(train("popular,neumf,mine"), "u1"), expected, atol=1e-3)


def test_a_registered_model_with_the_name_of_a_signal_is_not_passed_over_in_silence():
    with pytest.raises(neuralcf.NeuralCFError, match=r"cooccurrence is both.*another name"):
        train("neumf,cooccurrence")


def test_the_example_runs_and_favours_high_margins(capsys):
    runpy.run_path(str(EXAMPLES / "margin.py"), run_name="__main__")
    of_all, of_listed = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert of_listed > of_all + 0.02
