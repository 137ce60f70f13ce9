from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TABLE = """\
UserID  MovieID  Time     Rating
1001    M001     토20:00  5
1001    M002     토19:30  5
1001    M003     수21:00  3
1001    M004     화20:00  3
"""


@pytest.fixture
def visits(run):
    """Everyone takes a and rates it 5 in the sun, and takes b and rates it 1 in rain, many times."""
    rows = [(user, *visit) for user in "uvw" for visit in [("a", "sun", 5), ("b", "rain", 1)] * 10]
    pd.DataFrame(rows, columns=["user", "item", "sky", "rating"]).to_csv("log.csv", index=False)


def test_the_four_row_table_trains_as_typed(run):
    Path("table.txt").write_text(TABLE, encoding="utf-8")
    run("train table.txt -m context-ncf --preset paper -o m.ncf")

    def score(at):
        rows = run("recommend m.ncf --user 1001 --seen include --json --at", at).json
        return next(row["score"] for row in rows if row["item"] == "M001")

    assert 3 <= score("Wed 20:00") < score("Sat 20:00") == score("토20:00") <= 5
    ratings = [row["predicted_rating"] for row in run("predict m.ncf table.txt --json").json]
    assert ratings == pytest.approx([5, 5, 3, 3], abs=0.1)


def test_context_from_a_split_by_row_to_lists_and_metrics(run, refused, visits):
    run("split log.csv --context-col sky --by row --test-size 0.3 -o parts")
    flags = "--context-col sky -s epochs=20 -s batch_size=64 -s learning_rate=0.02 -s weight_decay=0"
    assert (
        "Members of the blend: context-ncf" in run(f"train parts/train.csv --all-likes -o m.ncf {flags}").err
    )
    for sky, item in (("sun", "a"), ("rain", "b")):
        rows = run(f"recommend m.ncf --all -k 1 --seen include --json --context sky={sky}").json
        assert [row["item"] for row in rows] == [item] * 3
    result = run("evaluate m.ncf parts/test.csv -k 1 --seen include --json").json
    assert (result["users"], result["targets"]) == (3, 6)
    assert result["metrics"]["hr@1"] == 1 > result["baselines"]["popular"]["hr@1"]
    assert "Choose from: 'sky'" in refused("recommend m.ncf --all --context skye=sun")
    assert "Bad --at 'someday'" in refused("recommend m.ncf --all --at someday")
    assert "--at changes no score" in run("recommend m.ncf --all --at 2024-03-09").err


def test_ratings_are_predicted_and_scored_as_ratings(run, visits):
    run("train log.csv -m mf --task ratings -s epochs=1 -o m.ncf")
    pd.read_csv("log.csv").replace({"rating": {5: 4, 1: 2}}).to_csv("later.csv", index=False)
    rows = run("predict m.ncf later.csv --json").json
    errors = np.array([row["predicted_rating"] - float(row["rating"]) for row in rows])
    expected = {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}
    assert run("evaluate m.ncf later.csv --json").json["metrics"] == pytest.approx(expected, rel=1e-4)
    assert "Ratings: 3 users, 60 ratings." in run("evaluate m.ncf later.csv").out


def test_train_shows_trending_and_says_when_the_model_loses_to_it(run):
    """Twelve items had their day, and the thirteenth has it now."""
    rows = [(user, item, 86_400 * item + user) for item in range(12) for user in range(item % 2, 300, 2)]
    rows += [(user, 99, 86_400 * 40 + user) for user in range(300)]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    log.to_csv("log.csv", index=False)
    result = run("train log.csv -m popular -o m.ncf")
    assert ["metric", "popular", "trending"] in [line.split() for line in result.out.splitlines()]
    assert "popular loses to trending" in result.err
    assert "loses" not in run("train log.csv -m trending -o m.ncf").err
