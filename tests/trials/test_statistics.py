"""The intervals, the arms and the draft."""

import numpy as np
import pytest
from scipy import integrate, stats

from neuralcf.trials import statistics
from neuralcf.trials.design import Trial, team_draft
from neuralcf.trials.verdict import verdict


def test_the_evidence_is_the_mixture_of_likelihood_ratios():
    def prior(p):
        return (stats.beta.pdf(p, 32, 32) + stats.beta.pdf(p, 2, 2)) / 2

    mixed, _ = integrate.quad(lambda p: prior(p) * (2 * p) ** 30 * (2 - 2 * p) ** 12, 0, 1)
    contest = statistics.preference(30, 12)
    assert np.exp(contest.log_evidence()) == pytest.approx(mixed)
    assert np.exp(contest.log_evidence(np.log(contest.interval()))[1:]) == pytest.approx([20, 20])


@pytest.mark.parametrize("share", [0.5, 0.1])
@pytest.mark.parametrize("rates", [(0.005, 0.005), (0.3, 0.3), (0.95, 0.95), (0.12, 0.1), (0.9, 0.5)])
def test_a_split_s_interval_holds_the_truth_at_every_look(rates, share):
    random = np.random.default_rng(0)
    against = random.binomial(100, share, (1000, 100))
    visitors = np.stack([100 - against, against])
    clickers = random.binomial(visitors, np.array(rates)[:, None, None])
    contest = statistics.split(clickers.cumsum(axis=2), visitors.cumsum(axis=2))
    assert (contest.log_evidence(np.log(rates[0] / rates[1])) >= np.log(20)).any(axis=1).mean() <= 0.05
    assert statistics.sizes_fit(visitors.cumsum(axis=2), share).all(axis=1).mean() >= 0.997


def test_the_forecast_of_visitors_gives_a_verdict():
    early = verdict(Trial("trending"), [1000, 1000], [120, 100], None)
    assert early["winner"] is None and early["lift"] == pytest.approx(0.2)
    assert f"about {early['visitors_needed']:,} more visitors" in early["verdict"]
    for margin, winner in ((0.9, None), (1.1, "model")):
        size = round(margin * (2000 + early["visitors_needed"]) / 2)
        later = verdict(Trial("trending"), [size, size], [round(0.12 * size), round(0.1 * size)], None)
        assert later["winner"] == winner and (later["interval"][0] > 0) == bool(winner)


def test_arms_of_the_wrong_sizes_get_no_verdict():
    found = verdict(Trial("trending"), [1300, 1000], [900, 100], None)
    assert (found["winner"], found["sizes_fit"], found["interval"]) == (None, False, None)
    assert "does not fit its share of 50%" in found["verdict"]


@pytest.mark.parametrize("interleave", [False, True])
@pytest.mark.parametrize(
    ("successes", "winner"),
    [([0, 0], None), ([1, 0], None), ([50, 50], None), ([100, 0], "model"), ([0, 60], "against")],
)
def test_extreme_counts_make_a_plain_sentence(interleave, successes, winner):
    found = verdict(Trial("trending", 0.5, interleave), [200] if interleave else [100, 100], successes, None)
    assert found["winner"] == winner and "nan" not in found["verdict"] and "inf" not in found["verdict"]


def test_an_arm_follows_from_the_id_and_the_design():
    arms = [[Trial("trending", share).arm(f"u{n}") == "against" for n in range(4000)] for share in (0.2, 0.5)]
    assert np.mean(arms, axis=1) == pytest.approx([0.2, 0.5], abs=0.03)
    assert abs(np.corrcoef(arms)[0, 1]) < 0.05


def test_the_draft_takes_turns_and_repeats_nothing():
    assert team_draft(["abc", "bda"], 4, [1, 0, 0, 0]) == [(1, 0), (0, 0), (0, 2), (1, 1)]
    assert team_draft(["a", "abcd"], 3, [0, 0, 0], lambda item: item != "c") == [(0, 0), (1, 1), (1, 3)]
