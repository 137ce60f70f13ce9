"""Similar items and users."""

import pandas as pd
import pytest
from fitted import DEFAULTS, LEAVER, RATINGS, RICH, Case, able, each, fitted

from neuralcf import NeuralCFError
from neuralcf.recommender import executor
from neuralcf.recommender.ranked import as_table
from neuralcf.recommender.request import Request


@each(able("personalised", DEFAULTS))
def test_the_most_similar_is_another_of_the_same_group(case):
    model = fitted(case)
    for side, table in (("item", model.similar(k=1)), ("user", model.similar(all_users=True, k=1))):
        assert list(table.columns) == [side, "similar", "rank", "score"]
        assert len(table) == {"item": 24, "user": 45}[side]
        assert (table[side] != table["similar"]).all()
        groups = table[[side, "similar"]].replace(LEAVER, "a").map(lambda name: name[0])
        assert (groups[side] == groups["similar"]).mean() > 0.9


@each(RATINGS + RICH)
def test_one_list_is_as_in_bulk(case):
    model = fitted(case)
    for side, name, bulk in (("item", "x-1", {}), ("user", "y1", {"all_users": True})):
        one, table = model.similar(**{side: name}, k=3), model.similar(**bulk, k=3)
        assert one["rank"].tolist() == [1, 2, 3]
        assert one["score"].tolist() == pytest.approx(table["score"][table[side] == name].tolist(), abs=1e-5)


def test_bulk_lists_come_in_parts(monkeypatch):
    whole = fitted(Case("itemknn")).similar(k=2)
    monkeypatch.setattr(executor, "ENTRIES_PER_PART", 10)
    parts = list(executor.Executor(fitted(Case("itemknn")).fitted, 1).similar("item", None, Request(k=2)))
    assert len(parts) == 5
    pd.testing.assert_frame_equal(as_table(parts), whole)


def test_a_user_with_only_dislikes_is_like_nobody():
    model = fitted(Case("ials", "rich"))
    assert "grump" not in set(model.similar(user="y1", k=100)["similar"])
    with pytest.raises(NeuralCFError, match="'grump'"):
        model.similar(user="grump")


@each(DEFAULTS)
def test_an_unknown_item_is_an_error(case):
    expected = "'ghost'" if fitted(case).fitted.scorer.personalised else "cannot find similar"
    with pytest.raises(NeuralCFError, match=expected):
        fitted(case).similar("ghost")
