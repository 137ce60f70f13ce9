"""An update refits the blend's weights to its new rows, and training reports the blend live and frozen."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from nights import days, shuffled

import neuralcf
from neuralcf.cli.reports import print_validation
from neuralcf.data.query import Query


def in_baskets(rows):
    return rows.assign(
        time=rows["time"].dt.floor("D") + pd.to_timedelta(rows["user"].str[1:].astype(int), "m")
    )


@pytest.fixture(scope="module")
def model():
    members = "context-ncf,popular,trend,cooccurrence,ease,baskets"
    return neuralcf.train(in_baskets(days(0, 20)), settings={"epochs": 2, "members": members}, threads=1)


def weights(model):
    scorer = model.fitted.scorer
    rankers = scorer.pipeline.ranker, scorer.basket_pipeline.ranker, scorer.live_ranker
    return [ranker.weights for ranker in rankers]


def updated(model, rows, **options):
    return copy(model).update(rows, gate=False, threads=1, **options)


def moves(model, rows):
    """How far an update moves each of the three rankers, as a share of its size."""
    pairs = zip(weights(updated(model, rows)), weights(model), strict=True)
    return np.array([np.linalg.norm(new - old) / np.linalg.norm(old) for new, old in pairs])


def test_the_weights_move_with_the_evidence_and_the_old_model_keeps_its_own(model):
    before, noise = [one.copy() for one in weights(model)], shuffled(in_baskets(days(20, 30)))
    few, many = moves(model, in_baskets(days(20, 21))[:25]), moves(model, noise)
    assert few.max() < 0.05
    assert (many > 3 * few).all()
    np.testing.assert_equal(weights(model), before)


def test_one_customers_large_basket_barely_moves_the_weights(model):
    basket = shuffled(in_baskets(days(20, 21)[:25].assign(user="u7")))
    assert 0 < moves(model, basket).max() < 0.005


def test_rows_of_noise_lower_the_trust_in_the_members_as_none_has_learned_them(model):
    def spread(one):  # of the old members' scores under this model's weights
        pipeline = model.fitted.scorer.pipeline.with_ranker(one.fitted.scorer.pipeline.ranker)
        return pipeline(Query(np.arange(50)), None).std(axis=1).mean()

    rows = in_baskets(days(20, 30))
    assert spread(updated(model, shuffled(rows))) < 0.8 * spread(model) < spread(updated(model, rows))


@pytest.mark.filterwarnings("ignore:The log runs from")
def test_only_usual_rows_after_the_logs_end_of_users_who_stay_count(model):
    rows = in_baskets(days(20, 22))
    backdated = shuffled(in_baskets(days(5, 7)))
    stray = rows[:3].assign(user="u1", time=pd.Timestamp("2099-01-01"))
    np.testing.assert_equal(weights(updated(model, pd.concat([backdated, stray]))), weights(model))
    user = rows["user"].iloc[0]
    past = rows[rows["user"] == user]
    np.testing.assert_equal(weights(updated(model, past, forget_user=user)), weights(model))
    assert moves(model, past).any()


def test_training_reports_the_gain_of_being_live(tmp_path, capsys):
    rng = np.random.default_rng(0)
    time = np.sort(rng.integers(300 * 3600, size=3000))
    item = np.maximum(time // 7200 - rng.geometric(0.35, len(time)) + 1, 0)
    news = pd.DataFrame(
        {"user": rng.integers(150, size=len(time)), "item": item, "time": 1_700_000_000 + time}
    )
    neuralcf.train(news, settings={"epochs": 1}, threads=1).save(tmp_path / "news.ncf")
    info = neuralcf.load(tmp_path / "news.ncf").info()
    replay = info["validation"]["replay"]
    assert replay["requests"] == (~news.duplicated(["user", "item"]))[2700:].sum()
    assert replay["live"]["ndcg@10"] > 0.5 > 0.3 > replay["frozen"]["ndcg@10"] > 0
    print_validation(info)
    assert (
        f"{replay['frozen']['ndcg@10']:.4f}"
        in capsys.readouterr().out.partition("frozen: it stays as trained")[2]
    )
