"""No command says that one model beats another on a handful of users."""

from pathlib import Path

import pytest

FEW = "With only 7 users scored"


def write_pairs(users):
    """Each user lacks the last item of their own three, which another user has and popularity misses."""
    rows = [f"u{n},i{n}-{j}" for n in range(users) for j in range(2)]
    rows += [f"v{n},i{n}-{j}" for n in range(users) for j in range(3)]
    rows += [f"w{n},hit{j}" for n in range(3) for j in range(10)]
    Path("train.csv").write_text("\n".join(["user,item", *rows]))
    Path("test.csv").write_text("\n".join(["user,item", *(f"u{n},i{n}-2" for n in range(users))]))


@pytest.mark.parametrize(("users", "tied"), [(7, ["popular"]), (30, [])])
def test_compare_and_evaluate_need_enough_users(run, users, tied):
    write_pairs(users)
    result = run("compare train.csv --test test.csv -m itemknn --json").json
    assert result["models"][1]["against_best"]["p"] < 0.05
    assert result["tied"] == tied
    assert ("with only 7 users scored" if tied else "itemknn wins") in result["verdict"]
    run("train train.csv -m itemknn -o m.ncf")
    assert ("cannot show which is better" in run("evaluate m.ncf test.csv").out) == bool(tied)


@pytest.mark.parametrize("users", [7, 30])
def test_train_warns_of_a_loss_only_on_enough_users(run, users):
    """All users take the same items in turn, so popularity finds the next ones. One random epoch cannot."""
    rows = [
        f"u{user},i{step},{1_700_000_000 + 3600 * (step + 20 * (user % 2))}"
        for user in range(users)
        for step in range(300)
    ]
    rows += [f"early,unwanted{n},1600000000" for n in range(300)]
    Path("log.csv").write_text("\n".join(["user,item,time", *rows]))
    result = run("train log.csv -m mf -s epochs=1 -s learning_rate=1e-9 --validate-by time -o m.ncf")
    report = run("info m.ncf --json").json["validation"]
    assert report["users"] == users
    assert report["metrics"]["ndcg@10"] < report["baselines"]["popular"]["ndcg@10"]
    assert ("loses to" in result.err, FEW in result.out) == (users == 30, users == 7)
