"""A request keeps its history as a sequence, and names its options as each caller writes them."""

import inspect
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from logs import log_s

import neuralcf
from neuralcf.core.errors import collect_notices
from neuralcf.core.spelling import for_shell
from neuralcf.ranking.lists import best_items
from neuralcf.ranking.scores import same_for_all
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.request import Request, fields_of


@pytest.fixture(scope="module")
def resolver():
    return Executor(neuralcf.EASE().fit(log_s()).fitted).resolver


def test_a_history_keeps_its_order_and_its_repeats(resolver):
    query = resolver.resolve(Request(history=["c", "a", "c", "b"])).query
    assert query.new_events.items.tolist() == [2, 0, 2, 1]


def test_only_and_exclude_leave_their_difference(resolver):
    resolved = resolver.resolve(Request(user="u1", only=["d", "a", "c"], exclude=["c", "b"]))
    unscored = partial(same_for_all, np.zeros(4))
    allowed = replace(resolver.item_filter(resolved), seen="include")
    assert best_items(unscored, resolved.query, 4, allowed).items.tolist() == [[0, 3, -1]]


@pytest.mark.parametrize(("spell", "name"), [(for_shell, "--only"), (str, "only")])
def test_a_warning_spells_the_option_for_its_reader_and_leaves_ids_alone(resolver, spell, name):
    with collect_notices() as notices:
        resolver.resolve(Request(user="u1", only=["a", "--exclude"]))
    assert [*map(spell, notices)] == [f"Skipped 1 unknown item in {name}: '--exclude'."]


@pytest.mark.parametrize("question", ["recommend", "similar", "audience", "explain"])
def test_a_public_method_takes_the_declared_fields_with_their_defaults(question):
    parameters = inspect.signature(getattr(neuralcf.Recommender, question)).parameters
    own = {"self", "user", "item", "all_users", "k", "threads", "device"}
    assert {name: one.default for name, one in parameters.items() if name not in own} == {
        name: one.default for name, one in fields_of(question).items()
    }
