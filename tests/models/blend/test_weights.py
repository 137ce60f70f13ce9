"""The weights are fitted to choices that were drawn from known ones."""

from dataclasses import replace

import numpy as np
import pytest

from neuralcf.models.blend.regression import Examples, fit_weights
from neuralcf.pipeline.ranker import Ranker, set_shares
from neuralcf.pipeline.weighted_histories import WeightedHistories

PRIOR = Ranker.of(["network", "planted", "noise"], [0.3, 0, 0])


def shares_of(lengths, cold=False):
    starts = np.cumsum([0, *lengths])
    histories = WeightedHistories(1, starts, np.zeros(starts[-1], int), (), np.zeros(len(lengths)))
    return set_shares(histories, np.full(len(lengths), cold), np.zeros(len(lengths)))


def applied(ranker, length=20, cold=False):
    return (shares_of([length], cold) @ ranker.weights)[0]


def choices(count, truth, length=20, cold=False, seed=0):
    """Requests that each choose one of 12 candidates by a softmax. The last two are padding."""
    rng = np.random.default_rng([count, length, cold, seed])
    features = rng.normal(size=(count, 12, 3)).astype(np.float32)
    offsets = np.tile(np.float32([0] * 10 + [-np.inf] * 2), (count, 1))
    chosen = (features @ truth + offsets + rng.gumbel(size=offsets.shape)).argmax(axis=1)
    targets = np.eye(12, dtype=np.float32)[chosen]
    return Examples(features, offsets, targets, shares_of([length] * count, cold), np.arange(count))


def fitted(*parts, **options):
    return fit_weights(Examples.joined(parts), PRIOR, PRIOR, **options)


TRUTH = applied(PRIOR) + np.array([0, 1, 0])


def test_many_requests_recover_a_planted_signal():
    assert applied(fitted(choices(5000, TRUTH))) == pytest.approx(TRUTH, abs=0.1)


def test_few_requests_stay_near_the_defaults_and_none_change_nothing():
    """A few choices are noisy, so each size is drawn ten times."""
    moves = [
        np.array([applied(fitted(choices(count, TRUTH, seed=seed)))[1] for seed in range(10)])
        - applied(PRIOR)[1]
        for count in (0, 2, 20, 2000)
    ]
    assert not moves[0].any() and np.abs(moves[1]).mean() < 0.4
    assert moves[1].mean() < moves[2].mean() < moves[3].mean()


@pytest.mark.parametrize("other", [{"length": 1}, {"cold": True}], ids=["short history", "cold user"])
def test_another_kind_of_request_gets_weights_of_its_own(other):
    weights = fitted(choices(5000, applied(PRIOR)), choices(5000, TRUTH, **other))
    assert applied(weights) == pytest.approx(applied(PRIOR), abs=0.15)
    assert applied(weights, **other) == pytest.approx(TRUTH, abs=0.15)


def test_where_the_search_starts_does_not_matter():
    examples, elsewhere = choices(300, TRUTH), replace(PRIOR, weights=PRIOR.weights - 0.2)
    np.testing.assert_allclose(
        applied(fit_weights(examples, PRIOR, elsewhere)), applied(fitted(examples)), atol=0.01
    )


def test_a_feature_that_never_varies_keeps_its_default():
    examples = choices(300, TRUTH)
    examples.features[..., 2] = 7
    np.testing.assert_allclose(fitted(examples).weights[:, 2], PRIOR.weights[:, 2], atol=1e-3)


def test_a_fixed_feature_keeps_its_weight_against_the_evidence():
    assert applied(fitted(choices(5000, TRUTH), fixed=["planted"]))[1] == 0


def test_the_weights_change_smoothly_with_the_length_of_a_history():
    by_length = shares_of(np.arange(1, 2000))
    assert np.abs(np.diff(by_length[20:], axis=0)).max() < 0.1
    np.testing.assert_allclose(by_length.sum(axis=1), by_length[0].sum(), atol=1e-5)
