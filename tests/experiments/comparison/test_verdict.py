import pytest

from neuralcf.experiments.comparison.verdict import advice, verdict

MORE = "For more evidence, wait."


def rows(p, seconds=(10, 9), varied=None):
    return [
        {"label": "a", "metrics": {"rmse": 0.9}, "train_seconds": seconds[0], "varied": varied},
        {"label": "b", "metrics": {"rmse": 0.95}, "train_seconds": seconds[1], "against_best": {"p": p}},
    ]


@pytest.mark.parametrize(
    ("p", "words", "asks_for_more"),
    [(0.0001, "is clearly ahead", False), (0.044, "is probably ahead (p = 0.044)", True)],
)
def test_a_win_is_worded_as_strongly_as_its_evidence(p, words, asks_for_more):
    assert f"rmse (lower is better), with 0.9000, and {words}" in verdict(rows(p), [], "rmse", 500, [])
    assert ("For more evidence" in advice(rows(p), [], 500, MORE)) == asks_for_more


def test_a_tie_says_which_to_use_and_why():
    assert advice(rows(0.3), ["b"], 500, MORE).startswith("Use a: it has the best figure")
    assert advice(rows(0.3, (60, 2)), ["b"], 500, MORE).startswith(
        "If time matters, use b, which trains in 2.0"
    )
    assert advice(rows(0.3), ["b"], 7, MORE).startswith("That is too few to choose by.")


def test_failures_and_a_sweeps_flattered_winner_are_named():
    assert verdict(rows(0.001), [], "rmse", 500, ["c"]).endswith("c failed, and took no part.")
    assert "picked on the test rows" in advice(rows(0.001, varied={"l2": "1"}), [], 500, MORE)
