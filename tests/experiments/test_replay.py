"""`evaluate` and `compare` with `replay=True`."""

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.cli.compare import print_comparison
from neuralcf.cli.reports import print_evaluation
from neuralcf.experiments import evaluate as evaluate_module
from neuralcf.experiments.replay import scores_by_user

START, HOUR = 1_700_000_000, 3600


def log_of(rows):
    """Rows such as `ann a 3`: a user, an item and an hour."""
    table = pd.DataFrame([row.split() for row in rows.split(",")], columns=["user", "item", "time"])
    return table.assign(time=START + HOUR * table["time"].astype(int))


PAST = log_of("ann a 0, bob a 1, cat a 2, ann b 3, bob b 4, dan c 5")
LATER = log_of("eve new 6, fay new 7, ann a 8, gus new 9, hal new 9, ann new 10, eve a 11, eve c 11")


@pytest.fixture(scope="module")
def popular():
    return neuralcf.train(PAST, "popular")


@pytest.fixture(scope="module")
def news():
    """An article comes out every two hours, and is read for a few."""
    rng = np.random.default_rng(0)
    time = np.sort(rng.choice(300 * HOUR, 3000, replace=False))
    item = np.maximum(time // (2 * HOUR) - rng.geometric(0.35, len(time)) + 1, 0)
    user = rng.integers(150, size=len(time)) + time // (10 * HOUR)
    return pd.DataFrame({"user": user, "item": item, "time": START + time})


def test_each_instant_of_a_user_is_a_request_that_sees_only_earlier_ones(popular):
    result = neuralcf.evaluate(popular, LATER, k=[1, 4], replay=True)
    # The new item cannot be listed at first. Then it has 1 user, 2 and 4, and it loses ties.
    assert result.per_user.index.tolist() == ["eve", "fay", "gus", "hal", "ann", "eve"]
    assert result.per_user["mrr@4"].tolist() == pytest.approx([0, 1 / 4, 1 / 3, 1 / 3, 1, 1])
    assert result.metrics["hr@1"] == pytest.approx(2 / 6)
    assert result.baselines["popular"] == result.metrics
    assert result.baselines["newest"]["hr@1"] == pytest.approx(5 / 6)
    counts = result.users, result.targets, result.unknown_targets, result.skipped_pairs, result.unknown_users
    assert counts == (6, 7, 1, 1, 5)
    assert result.to_dict().keys() == neuralcf.evaluate(popular, LATER).to_dict().keys()


@pytest.mark.parametrize(("seen", "requests"), [("include", 7), ("only", 1)])
def test_repeats_are_targets_if_they_are_ranked(popular, seen, requests):
    result = neuralcf.evaluate(popular, LATER, k=1, seen=seen, replay=True)
    assert result.users == requests
    assert result.per_user.query("user == 'ann'")["hr@1"].iloc[0] == 1


@pytest.mark.filterwarnings("ignore:The option at changes no score")
@pytest.mark.parametrize("name", ["blend", "ease"])
def test_a_replay_scores_the_lists_of_a_live_model(news, name):
    news = news.assign(item=news["item"].mask(news.index % 2 == 0, (news["user"] + news.index // 2) % 20))
    past, later = news[:2900], news[2900:]
    model = neuralcf.train(past, name, settings={"epochs": 1} if name == "blend" else {}, threads=1)
    result, live = neuralcf.evaluate(model, later, k=5, replay=True), neuralcf.Live(model)
    is_new, ranks = ~news.duplicated(["user", "item"]), []
    for row in later.itertuples():
        if is_new[row.Index]:
            listed = live.recommend(row.user, k=5, at=row.time, history=(), threads=1)["item"].tolist()
            ranks.append(1 / (listed.index(str(row.item)) + 1) if str(row.item) in listed else 0)
        live.record(later.loc[[row.Index]])
    assert sum(ranks) > 0
    assert result.per_user["mrr@5"].tolist()[1:] == pytest.approx(ranks[1:])


def test_live_trending_gets_a_short_half_life_and_another_model_the_same_sample(news, monkeypatch, capsys):
    monkeypatch.setattr(evaluate_module, "MOST_REQUESTS", 80)
    ease, popular = (neuralcf.train(news[:2700], name) for name in ("ease", "popular"))
    result = neuralcf.evaluate(ease, news[2700:], against=popular, replay=True)
    assert result.half_life <= 4 / 24
    assert result.baselines["trending"]["ndcg@10"] > 0.5 > result.metrics["ndcg@10"]
    total = int((~news.duplicated(["user", "item"]))[2700:].sum())
    assert (result.users, result.unasked_requests) == (80, total - 80)
    assert result.against["metrics"] == result.baselines["popular"]
    difference = result.metrics["ndcg@10"] - result.against["metrics"]["ndcg@10"]
    assert result.against["differences"]["ndcg@10"]["mean"] == pytest.approx(difference)
    print_evaluation(result.to_dict())
    assert f"Live replay: 80 requests (a sample of {total})" in capsys.readouterr().out


def test_the_standard_error_does_not_shrink_when_users_repeat_themselves():
    once = pd.DataFrame({"hr": [0.0, 1, 1, 0]}, index=list("abcd"))
    assert scores_by_user(pd.concat([once] * 9))["hr"].sem() == pytest.approx(once["hr"].sem())
    assert scores_by_user(once.loc[list("abbb")])["hr"].mean() == pytest.approx(0.75)


def test_a_session_across_the_cut_is_recorded_whole_and_asked_only_after_it():
    model = neuralcf.train(PAST.assign(session=list("uvwxyz")), "popular")
    result = neuralcf.evaluate(model, log_of("eve a 4, eve b 6").assign(session="s"), k=1, replay=True)
    assert (result.users, result.metrics["hr@1"]) == (1, 1)


@pytest.mark.parametrize(
    ("test", "options", "cause"),
    [
        (log_of("eve a 4, eve b 6"), {}, "end, at 2023-11-15T03:13:20 UTC, and 1 of the 2 test rows"),
        (log_of("ann a 9"), {}, "no test row after the training rows is a like that is new"),
        (LATER, {"sampled": 5}, "ranks every item"),
        (LATER, {"ask": "next"}, "Leave out ask"),
    ],
)
def test_what_cannot_be_replayed_is_refused(popular, test, options, cause):
    with pytest.raises(NeuralCFError, match=cause):
        neuralcf.evaluate(popular, test, replay=True, **options)


def test_logs_with_no_dates_and_models_of_ratings_are_refused(news):
    with pytest.raises(NeuralCFError, match="needs dates"):
        neuralcf.evaluate(
            neuralcf.train(PAST[["user", "item"]], "popular"), LATER[["user", "item"]], replay=True
        )
    with pytest.raises(NeuralCFError, match="not predicted ratings"):
        neuralcf.compare(news.assign(rating=news["item"] % 5 + 1), "mf", task="ratings", replay=True)
    with pytest.raises(NeuralCFError, match="came before that"):
        neuralcf.compare(news, "ease", by="random", replay=True)


def test_a_comparison_is_live_and_is_cached_apart(news, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NEURALCF_CACHE", str(tmp_path))
    frozen = neuralcf.compare(news, ["trending", "ease"])
    live = neuralcf.compare(news, ["trending", "ease"], replay=True, report=tmp_path / "report.html")
    train, test = neuralcf.split(neuralcf.read(news))
    alone = neuralcf.evaluate(neuralcf.train(train, "ease"), test, replay=True)
    assert live.best == "trending"
    assert live.table.loc["trending", "ndcg@10"] == pytest.approx(alone.baselines["trending"]["ndcg@10"])
    assert live.table.loc["ease", "ndcg@10"] == pytest.approx(alone.metrics["ndcg@10"])
    assert live.to_dict().keys() == frozen.to_dict().keys()
    assert "Live replay" in (tmp_path / "report.html").read_text()
    again = neuralcf.compare(news, ["trending", "ease"], replay=True)
    assert all(row["reused"] for row in again.models)
    assert [row["intervals"] for row in again.models] == [row["intervals"] for row in live.models]
    print_comparison(live)
    assert "newest first has ndcg@10" in capsys.readouterr().out
