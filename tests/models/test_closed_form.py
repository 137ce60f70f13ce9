"""A solved model chooses what was left open on validation rows."""

import math

import numpy as np
import pytest
from logs import all_scores, of_table, scattered

from neuralcf import EALS, EASE, IALS, ItemKNN, NeuralCFError
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.factorization.als import ALSScorer
from neuralcf.recommender.recommender import Interrupted

DATA = of_table(scattered(120, 40, 0.6, groups=3))
SMALL = {"factors": 3, "epochs": 2}


def watch(monkeypatch, kind, before=lambda settings: None):
    """A list that gains the settings and the rows of each solve."""
    solves, solve = [], kind.scorer_class.solve

    def watched(self, data, *rest):
        before(self.settings)
        solves.append((self.settings, len(data)))
        solve(self, data, *rest)

    monkeypatch.setattr(kind.scorer_class, "solve", watched)
    return solves


def best_at(monkeypatch, **peaks):
    """Validation scores that fall away from these settings."""

    def score(_, scorer):
        return -sum(abs(math.log(getattr(scorer.settings, name) / at)) for name, at in peaks.items()), 0.0

    monkeypatch.setattr(RankingValidation, "score", score)


@pytest.mark.parametrize(("kind", "given"), [(EASE, {}), (ItemKNN, {}), (IALS, SMALL), (EALS, SMALL)])
def test_the_best_attempt_is_solved_again_on_all_rows(kind, given, monkeypatch):
    solves = watch(monkeypatch, kind)
    model = kind(**given).fit(DATA)
    *attempts, last = list(solves)
    report = model.info()["validation"]
    assert len(attempts) > 2
    assert {rows for _, rows in attempts} == {len(DATA) - report["rows"]}
    assert last == (model.settings, len(DATA))
    fixed = [kind(**one.model_dump()).fit(DATA) for one, _ in attempts]
    assert report["metrics"]["ndcg@10"] == max(
        one.info()["validation"]["metrics"]["ndcg@10"] for one in fixed
    )
    again = kind(**model.settings.model_dump()).fit(DATA, validation=False)
    np.testing.assert_array_equal(all_scores(again), all_scores(model))


def test_each_dial_goes_up_or_down_while_that_helps(monkeypatch):
    start = ItemKNN().fit(DATA, validation=False).settings
    best_at(monkeypatch, neighbours=start.neighbours / 9, shrink=start.shrink * 1e6)
    model = ItemKNN().fit(DATA)
    assert model.settings.neighbours == pytest.approx(start.neighbours / 9, abs=1)
    assert model.settings.shrink == pytest.approx(start.shrink * 81, rel=0.05)


def test_what_was_given_is_left_alone(monkeypatch):
    solves = watch(monkeypatch, ItemKNN)
    ItemKNN(shrink=7).fit(DATA)
    assert {settings.shrink for settings, _ in solves} == {7}
    assert len({settings.neighbours for settings, _ in solves}) > 1
    solves.clear()
    ItemKNN(preset="paper").fit(DATA)
    ItemKNN().fit(DATA, validation=False)
    assert len(solves) == 2 + 1


def test_an_attempt_that_is_refused_is_only_no_better(monkeypatch):
    start = EASE().fit(DATA, validation=False).settings.l2

    def refuse(settings):
        if settings.l2 < start / 4:
            raise NeuralCFError("too low")

    watch(monkeypatch, EASE, refuse)
    best_at(monkeypatch, l2=1e-9)
    assert EASE().fit(DATA).settings.l2 == pytest.approx(start / 3, rel=0.05)


@pytest.mark.parametrize("given", [{}, {"l2": 0.05, "negative_weight": 0.2}])
def test_an_interrupt_keeps_the_best_finished_solve(given, monkeypatch):
    """The second solve is another attempt where settings are open, and otherwise the one on all rows."""
    solves, finite, first = watch(monkeypatch, IALS), ALSScorer._check_finite, []

    def interrupt(self, loss):
        if len(solves) == 2:
            raise KeyboardInterrupt
        first[:] = self.factors
        return finite(self, loss)

    monkeypatch.setattr(ALSScorer, "_check_finite", interrupt)
    with pytest.raises(Interrupted) as stop:
        IALS(**SMALL, **given).fit(DATA)
    assert stop.value.model.settings == solves[0][0]
    np.testing.assert_allclose(all_scores(stop.value.model), first[0] @ first[1].T, atol=1e-6)


def test_an_interrupt_with_nothing_solved_leaves_no_model(monkeypatch):
    def interrupt(settings):
        raise KeyboardInterrupt

    watch(monkeypatch, EASE, interrupt)
    with pytest.raises(KeyboardInterrupt) as stop:
        (model := EASE()).fit(DATA)
    assert not isinstance(stop.value, Interrupted)
    with pytest.raises(NeuralCFError, match="not been trained"):
        model.recommend()
