"""Lists that were made elsewhere are scored against any test log."""

import pandas as pd

import neuralcf


def test_the_test_log_needs_no_types_of_event():
    lists = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "rank": [1, 1]})
    test = pd.DataFrame({"user": ["a", "b"], "item": ["x", "z"]})
    assert neuralcf.evaluate(lists, test).metrics["hr@10"] == 0.5


def test_a_log_that_was_already_read_keeps_its_rule_for_likes():
    lists = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "rank": [1, 1]})
    rows = pd.DataFrame({"user": ["a", "b"], "item": ["x", "z"], "rating": [5, 1]})
    assert neuralcf.evaluate(lists, neuralcf.read(rows, min_rating=4)).metrics["hr@10"] == 1
    assert neuralcf.evaluate(lists, neuralcf.read(rows, all_likes=True)).metrics["hr@10"] == 0.5
