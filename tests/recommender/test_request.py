"""A request keeps its history as a sequence, and names its options as each caller writes them."""

import pytest
from logs import log_s

import neuralcf
from neuralcf.core.errors import collect_notices
from neuralcf.core.spelling import command_line_spelling
from neuralcf.recommender.request import Request


@pytest.fixture(scope="module")
def model():
    return neuralcf.EASE().fit(log_s()).fitted


def test_a_history_keeps_its_order_and_its_repeats(model):
    query = Request(history=["c", "a", "c", "b"]).resolve(model).query
    assert query.new_events.items.tolist() == [2, 0, 2, 1]


def test_only_and_exclude_leave_their_difference(model):
    resolved = Request(user="u1", only=["d", "a", "c"], exclude=["c", "b"]).resolve(model)
    assert resolved.item_filter(model).candidates.tolist() == [0, 3]


@pytest.mark.parametrize(("on_command_line", "name"), [(True, "--only"), (False, "only")])
def test_a_warning_spells_the_option_for_its_reader_and_leaves_ids_alone(model, on_command_line, name):
    with collect_notices() as notices, command_line_spelling(on_command_line):
        Request(user="u1", only=["a", "--exclude"]).resolve(model)
    assert notices == [f"Skipped 1 unknown item in {name}: '--exclude'."]
