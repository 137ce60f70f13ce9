import numpy as np
import pytest
from logs import log_s

from neuralcf.ranking.protocols import SHARES, Attribution
from neuralcf.recommender.causes import causes


def explained(lifts, inputs=None, **signals):
    """The history is a, b and c, and the item is d."""
    found = Attribution(np.arange(3), np.array(lifts, float), SHARES, inputs or {}, signals=signals)
    return causes(log_s(), found, 3, 1, "history")


def test_a_trend_that_outweighs_the_history_is_named_first_and_all_is_on_one_scale():
    summary, rows = explained(
        [-0.4, 0.001, 0], {"trend": 1.0, "history": -0.3, "hour": 0.0}, trend=0.5, ease=-0.1
    )
    assert summary == "Mostly because it is popular right now."
    assert [(row["cause"], row["lift"]) for row in rows] == [("How popular it is now", 1.5), ("item a", -0.4)]


@pytest.mark.parametrize(
    ("lifts", "signals", "summary"),
    [
        ([0, 2, 0.1], {}, "Mostly because it goes with item b."),
        ([1, 1.1, 1], {}, "Mostly because it goes with item b and other items of the history."),
        (
            [0, 2, 0],
            {"popular": 1.5},
            "Mostly because it goes with item b, and also because many have taken it.",
        ),
        ([0.1, 0, 0], {"trend": -2}, "It is held back, mostly because few take it right now."),
        ([0, 0, 0], {}, "Nothing in the history speaks for it or against it."),
    ],
)
def test_the_sentence_fits_the_lifts(lifts, signals, summary):
    assert explained(lifts, **signals)[0] == summary


def test_the_items_that_are_not_shown_are_summed():
    assert explained([1, 1.5, 1])[1][0] == {"cause": "The rest of the history", "item": None, "lift": 2}
