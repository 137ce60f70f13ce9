"""The weights are fitted to choices that were drawn from known ones."""

import numpy as np
import pytest

from neuralcf.models.blend.histories import WeightedHistories
from neuralcf.models.blend.signals import Column
from neuralcf.models.blend.weights import BlendWeights, Examples, gates

COLUMNS = [Column("neumf", "neumf"), Column("next", "planted"), Column("next", "noise")]
PRIOR = BlendWeights.defaults(COLUMNS)


def gates_of(lengths, cold=False):
    histories = WeightedHistories(*[None] * len(WeightedHistories._fields))
    histories = histories._replace(lengths=np.asarray(lengths), idle=np.zeros(len(lengths)))
    return gates(histories, np.full(len(lengths), cold))


def applied(weights, length=20, cold=False):
    return (gates_of([length], cold) @ weights.by_gate)[0]


def choices(count, truth, length=20, cold=False):
    """Requests that each choose one of 12 candidates by a softmax. The last two are padding."""
    rng = np.random.default_rng([count, length, cold])
    features = rng.normal(size=(count, 12, 3)).astype(np.float32)
    offsets = np.tile(np.float32([0] * 10 + [-np.inf] * 2), (count, 1))
    chosen = (features @ truth + offsets + rng.gumbel(size=offsets.shape)).argmax(axis=1)
    targets = np.eye(12, dtype=np.float32)[chosen]
    return Examples(features, offsets, targets, gates_of([length] * count, cold), np.arange(count))


def fitted(*parts):
    return PRIOR.fitted_to_unseen(Examples(*map(np.concatenate, zip(*parts, strict=True))), PRIOR, COLUMNS)


TRUTH = applied(PRIOR) + np.array([0, 1, 0])


def test_many_requests_recover_a_planted_signal():
    assert applied(fitted(choices(5000, TRUTH))) == pytest.approx(TRUTH, abs=0.1)


def test_few_requests_stay_near_the_defaults_and_none_change_nothing():
    moves = [applied(fitted(choices(count, TRUTH)))[1] - applied(PRIOR)[1] for count in (0, 1, 5000)]
    assert moves[0] == 0 and abs(moves[1]) < 0.6 * moves[2]


@pytest.mark.parametrize("other", [{"length": 1}, {"cold": True}], ids=["short history", "cold user"])
def test_another_kind_of_request_gets_weights_of_its_own(other):
    weights = fitted(choices(5000, applied(PRIOR)), choices(5000, TRUTH, **other))
    assert applied(weights) == pytest.approx(applied(PRIOR), abs=0.15)
    assert applied(weights, **other) == pytest.approx(TRUTH, abs=0.15)


def test_where_the_search_starts_does_not_matter():
    examples, elsewhere = choices(300, TRUTH), BlendWeights(PRIOR.by_gate - 0.2, PRIOR.for_seen)
    np.testing.assert_allclose(
        applied(PRIOR.fitted_to_unseen(examples, elsewhere, COLUMNS)), applied(fitted(examples)), atol=0.01
    )


def test_a_column_that_never_varies_keeps_its_default():
    examples = choices(300, TRUTH)
    examples.features[..., 2] = 7
    np.testing.assert_allclose(fitted(examples).by_gate[:, 2], PRIOR.by_gate[:, 2], atol=1e-3)


def test_the_weights_change_smoothly_with_the_length_of_a_history():
    by_length = gates_of(np.arange(2000))
    assert np.abs(np.diff(by_length[20:], axis=0)).max() < 0.1
    np.testing.assert_allclose(by_length.sum(axis=1), by_length[0].sum(), atol=1e-5)
