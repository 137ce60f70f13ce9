"""The parts of an attribution are joined into causes, and the summary fits their lifts."""

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf.ranking.protocols import SHARES, Attribution
from neuralcf.recommender.causes import causes
from neuralcf.recommender.counts import Counts
from neuralcf.recommender.facts import Facts
from neuralcf.recommender.verbs import joined, verb_of

NONE = np.empty(0, int)
TOGETHER = "it goes with item b: 2 of the 3 people who took that item also took this one"


@pytest.fixture(scope="module")
def explained():
    """Explains d for a history of a, b and c. Two of the three users of b took d, and nobody else did."""
    log = pd.DataFrame({"user": [*"tuvwtuv"], "item": [*"abbcbdd"]})
    model = neuralcf.train(log, "popular", validation=False).fitted
    *history, item = model.data.items.indices(list("abcd"))
    facts = Facts(item, model.data, Counts(model, None, NONE), model.data.by_user.take(NONE, NONE), False)

    def explain(lifts, uncited=(), **parts):
        found = Attribution(np.array(history), np.array(lifts, float), SHARES, **parts)
        return causes(found, facts, model.data.items.indices(list(uncited)), 1, "history")

    return explain


def blend(total, above=(), **topics):
    return {"signals": {"all": total}, "topics": topics, "above_average": frozenset(above)}


def test_popularity_and_trend_are_one_cause_that_has_the_networks_trend_once(explained):
    parts = blend(1.5, ["popularity", "trend"], popularity=-1.75, trend=2.25)
    _, rows = explained([0, 1, 0], inputs={"trend": 0.7, "history": 0.3}, **parts)
    assert [(row["cause"], row["lift"]) for row in rows] == [("item b", 1), ("Its popularity", 0.5)]


@pytest.mark.parametrize(
    ("lifts", "parts", "summary"),
    [
        ([0, 2, 0.1], {}, f"Mostly because {TOGETHER}."),
        ([1, 1.1, 1], {}, f"Mostly because it fits the history, and above all because {TOGETHER}."),
        ([2, 0, 0], {}, "Mostly because the model links it to item a, although nobody has taken both items."),
        ([2, 0, 0], {"text_lifts": np.array([1.5, 0, 0])}, "Mostly because it is described like item a."),
        ([0, 0.01, 0], blend(3), "Mostly because it fits the history as a whole."),
        ([-1, 0, 0], {}, "It is held back, mostly because the items of the history lower its score."),
        ([0, 0, 0], {}, "Nothing in the history speaks for it or against it."),
        (
            [0, 2, 0],
            blend(3.5, ["popularity"], popularity=1.5),
            f"Mostly because {TOGETHER}. Also because 2 people have taken it.",
        ),
        (
            [0, 0, 0],
            blend(1.5, popularity=1.5),
            "Mostly because the model favours less common items here: 2 people have taken it.",
        ),
        (
            [0, 0, 0],
            blend(-1.5, ["popularity"], popularity=-1.5),
            "It is held back, mostly because the model favours less common items here: "
            "2 people have taken it.",
        ),
        (
            [0, 0, 0],
            blend(-1.5, popularity=-1.5),
            "It is held back, mostly because it is less common than the average item: "
            "2 people have taken it.",
        ),
    ],
)
def test_the_summary_fits_the_lifts(explained, lifts, parts, summary):
    assert explained(lifts, **parts)[0] == summary


def test_the_items_that_are_not_named_are_summed(explained):
    summary, rows = explained([1, 1.5, 4], uncited="c")
    assert rows[0] == {"cause": "The rest of the history", "item": None, "lift": 5, "fact": None}
    assert TOGETHER in summary


@pytest.mark.parametrize(
    ("types", "verb"),
    [
        ({"order": "purchase", "checkout": "purchase"}, "bought"),
        ({"booking": "purchase"}, "booked"),
        ({"play": "view", "bookmark": "like"}, "bookmarked or played"),
        ({"view": "view", "add_to_cart": "cart"}, "interacted with"),
        ({"view": "view", "follow": "like", "like": "like"}, "interacted with"),
    ],
)
def test_the_verb_is_true_of_every_type_of_event_that_is_counted(types, verb):
    assert joined(verb_of(name, meaning) for name, meaning in types.items()) == verb
