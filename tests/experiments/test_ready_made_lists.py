"""Lists that were made elsewhere are scored against any test log."""

import pandas as pd

import neuralcf


def test_the_test_log_needs_no_types_of_event():
    lists = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "rank": [1, 1]})
    test = pd.DataFrame({"user": ["a", "b"], "item": ["x", "z"]})
    assert neuralcf.evaluate(lists, test).metrics["hr@10"] == 0.5
