"""iALS and eALS."""

import numpy as np
import pytest
from logs import all_scores, log_s, of_table, scattered
from numpy.testing import assert_allclose

from neuralcf import EALS, IALS, NeuralCFError
from neuralcf.models.factorization.als import USERS

Q = np.float32([[1, 0], [0, 1], [1, 1]])
both = pytest.mark.parametrize("kind", [IALS, EALS])


def at_zero(model, table):
    """The model's scorer, with users that are 0 and items that are Q, and the users' problem."""
    scorer = model.fit(of_table(table), validation=False).fitted.algorithm
    scorer.factors = np.zeros((len(table), 2), np.float32), Q.copy()
    return scorer, scorer.problem(model.data.matrix, USERS)


def test_ials_solves_the_worked_row():
    model = IALS(factors=2, epochs=1, negative_weight=0.5, l2=0.1)
    scorer, problem = at_zero(model, np.array([[1, 0, 1], [0, 1, 0]]))
    scorer.sweep(problem, USERS, 1)
    assert_allclose(all_scores(model)[0], Q @ [0.569142, 0.062250], atol=1e-5)


def test_eals_sweeps_the_worked_row():
    table = np.array([[1, 0, 1], [1, 1, 1], [0, 1, 1], [0, 1, 1], [0, 0, 1]])  # so c is 0.2, 0.3, 0.5
    model = EALS(factors=2, epochs=1, negative_weight=1 / 3, popularity_power=1, l2=0.1)
    scorer, problem = at_zero(model, table)
    scorer.sweep(problem, USERS, 1)
    assert_allclose(scorer.factors[USERS][0], [0.952381, 0.034014], atol=1e-5)
    for _ in range(20):
        scorer.sweep(problem, USERS, 1)
    assert_allclose(scorer.factors[USERS][0], [0.927835, 0.051546], atol=1e-5)


@both
def test_the_loss_never_rises_and_is_the_dense_sum(kind):
    r = scattered(20, 12)
    weights = r * np.random.default_rng(0).uniform(0.5, 9, r.shape)
    model = kind(factors=3, epochs=8, negative_weight=0.3, l2=0.05).fit(of_table(weights), validation=False)
    s, (p, q) = all_scores(model), ((table**2).sum(axis=1) for table in model.fitted.algorithm.factors)
    if kind is IALS:
        rest = 0.3 * (s**2).sum() + 0.05 * (p @ (r.sum(axis=1) + 0.3 * 12) + q @ (r.sum(axis=0) + 0.3 * 20))
    else:
        c = r.sum(axis=0) ** model.settings.popularity_power
        rest = (0.3 * c / c.mean() * (1 - r) * s**2).sum() + 0.05 * (p.sum() + q.sum())
    losses = [epoch["loss"] for epoch in model.info()["epochs"]]
    assert (len(losses), model.fitted.algorithm.factors[USERS].shape) == (8, (20, 3))
    assert (np.diff(losses) < 0).all()
    assert losses[-1] * r.sum() == pytest.approx((np.log2(1 + weights) * (1 - s) ** 2).sum() + rest, rel=1e-4)


@both
@pytest.mark.parametrize("l2", [1e-3, 1e-9])
def test_more_factors_than_items_fit_the_log(kind, l2):
    model = kind(factors=64, l2=l2, negative_weight=0.01).fit(log_s())
    scores = all_scores(model)
    assert np.isfinite(scores).all()
    assert_allclose(scores[model.data.matrix.nonzero()], 1, atol=0.05)


@both
@pytest.mark.filterwarnings("ignore:(overflow|invalid value)")
def test_an_overflow_names_its_likely_cause(kind):
    with pytest.raises(NeuralCFError, match=r"stopped being finite.*negative_weight \(1e\+39"):
        kind(factors=4, negative_weight=1e39).fit(log_s())
