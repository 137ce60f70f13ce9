"""Explanations: estimates are faithful, and what is called exact is exact."""

import json
from collections import Counter

import numpy as np
import pytest
from fitted import ALL, DEFAULTS, Case, able, each, fitted, rows, scores, usual

from neuralcf import NeuralCFError

MIXED = ["y-1", "x-1", "z-1", "x-2", "y-2"]


def drops(model, history, item):
    """How much lower the item scores without each item of a stranger's history."""
    whole = scores(model, history=history)[item]
    return {one: whole - scores(model, history=[i for i in history if i != one])[item] for one in history}


def lifts(why):
    return {reason["item"]: reason["lift"] for reason in why.reasons}


@each(able("history", ALL))
def test_an_explanation_has_the_lists_score_and_the_users_own_items(case):
    model, own = fitted(case), set(rows(case.form).query("user == 'y1'")["item"])
    for history in (None, ["z-0"]):
        why = model.explain("y1", "x-3", history=history, k=100, threads=1)
        assert why.score == pytest.approx(scores(model, "y1", history=history)["x-3"], abs=1e-4)
        assert set(history or ()) < set(lifts(why)) <= own | set(history or ())
        assert list(lifts(why).values()) == sorted(lifts(why).values(), reverse=True)
        assert json.loads(json.dumps(why.to_dict(), allow_nan=False))["user"] == "y1"


@each(able("history", DEFAULTS))
@pytest.mark.parametrize("groups", ["xyz", "yzx", "zxy"])
def test_removing_the_top_reason_costs_more_than_removing_any_at_random(case, groups):
    model = fitted(case)
    *history, item = (name.translate(str.maketrans("xyz", groups)) for name in (*MIXED, "x-5"))
    (top,) = lifts(model.explain(item=item, history=history, k=1, threads=1))
    lost = drops(model, history, item)
    assert lost[top] > np.mean(list(lost.values()))
    assert lost[top] > 0


@each([Case(name) for name in ("ease", "itemknn", "itemrank", "graph-filter", "ials", "eals")])
def test_shares_add_up_to_the_score(case):
    for model in map(fitted, (case, case._replace(form="rich"))):
        fresh, known = (model.explain("y1", "y-3", history=history, k=100) for history in (["x-0"], None))
        assert fresh.exact
        assert known.exact == (case.name not in ("ials", "eals"))
        for why in (fresh, known)[: 1 + known.exact]:
            assert sum(lifts(why).values()) == pytest.approx(why.score, abs=1e-5)


@each([Case("ease"), usual("fism"), Case("context-ncf", "rich"), Case("context-ncf", "rated", "epochs=2")])
@pytest.mark.parametrize("item", ["x-5", "x-1"])
def test_exact_lifts_are_what_removal_costs(case, item):
    why = fitted(case).explain(item=item, history=MIXED)
    assert why.exact
    assert lifts(why) == pytest.approx(drops(fitted(case), MIXED, item), abs=1e-4)


@each([Case("neumf"), usual("svdpp"), Case("lightgcn"), usual("context-ncf")])
def test_a_fitted_user_gives_estimates_near_what_removal_costs(case):
    longer = [*MIXED, "x-3", "y-3", "z-2", "z-3", "x-4"]
    why, lost = fitted(case).explain(item="x-5", history=longer, k=100), drops(fitted(case), longer, "x-5")
    assert not why.exact
    assert np.corrcoef([lifts(why)[item] for item in longer], [lost[item] for item in longer])[0, 1] > 0.7


@each([Case("neumf"), Case("cmn"), usual("context-ncf")])
def test_a_short_history_is_fitted_again_without_each_item(case):
    why = fitted(case).explain(item="x-5", history=MIXED)
    assert lifts(why) == pytest.approx(drops(fitted(case), MIXED, "x-5"), abs=1e-3)


def test_an_inputs_lift_is_what_hiding_it_costs(monkeypatch):
    model, asked = fitted(Case("context-ncf", "rich")), {"at": "Sat 20:00", "context": {"device": "tv"}}
    why = model.explain("y1", "y-3", **asked)
    assert why.inputs["context"] == pytest.approx(
        why.score - model.explain("y1", "y-3", at=asked["at"]).score, abs=1e-5
    )
    assert set(why.inputs) - set(model.explain("y1", "y-3").inputs) == {"weekday", "hour", "context"}
    monkeypatch.setattr(model.fitted.algorithm, "network", model.fitted.algorithm.network.without("trend"))
    assert why.inputs["trend"] == pytest.approx(why.score - scores(model, "y1", **asked)["y-3"], abs=1e-5)
    assert abs(why.inputs["trend"]) > 1e-4


def test_paths_are_the_heaviest_in_the_graph():
    pairs = set(rows("plain").itertuples(index=False, name=None))
    degree = Counter(node for pair in pairs for node in pair)
    item = next(f"y-{n}" for n in range(8) if ("y1", f"y-{n}") not in pairs)
    expected = {
        (own, other): (degree["y1"] * degree[item]) ** -0.5 / degree[own] / degree[other]
        for other, own in pairs
        if {("y1", own), (other, item)} <= pairs
    }
    model = fitted(Case("ngcf"))
    paths = model.explain("y1", item, k=1000).paths
    assert {(path["item"], path["user"]): path["weight"] for path in paths} == pytest.approx(expected)
    assert model.explain("y1", item, k=1).paths[0]["weight"] == pytest.approx(max(expected.values()))
    assert not fitted(Case("neumf")).explain("y1", item).paths


@pytest.mark.parametrize(
    ("name", "asked", "expected"),
    [
        ("ease", {"user": "y1", "item": "ghost"}, "Unknown item 'ghost'"),
        ("ease", {"user": ["y1", "y2"], "item": "x-1"}, "for one user"),
        ("ease", {"user": [], "item": "x-1"}, "for one user"),
        ("ease", {"item": "x-1"}, "which user or history"),
        ("ease", {"user": "y1", "item": "x-1", "k": 0}, "k must be"),
    ],
)
def test_what_cannot_be_explained_is_refused(name, asked, expected):
    with pytest.raises(NeuralCFError, match=expected):
        fitted(Case(name)).explain(**asked)
