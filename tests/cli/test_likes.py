import re
from pathlib import Path

import pytest

RATINGS = "user,item,rating\nu,a,5\nu,b,1\nu,c,4\nv,a,4\nv,d,5\nv,b,2\n"


@pytest.fixture
def films(run):
    Path("films.csv").write_text(RATINGS)
    return run("train films.csv -m itemknn -o films.ncf")


def owned(run, *flags):
    return sorted(row["item"] for row in run("recommend films.ncf --seen only --json", *flags).json)


def test_training_says_how_it_read_the_ratings(run, films):
    assert "4 or more is a like, and 2 or less a dislike" in films.err
    assert owned(run, "--user", "u") == ["a", "c"]


def test_all_likes_is_kept_in_the_config_that_repeats_the_training(run):
    Path("films.csv").write_text(RATINGS)
    run("train films.csv -m itemknn --all-likes -o films.ncf")
    assert owned(run, "--user", "u") == ["a", "b", "c"]
    assert "all-likes = true" in run("info films.ncf --as-config").out


def test_an_entry_of_a_history_may_be_json(run, refused, films):
    history = "--history", "a", "--history", '{"item": "c", "rating": 1}'
    assert owned(run, *history) == ["a"]
    assert [one["item"] for one in run("explain films.ncf --item d --json", *history).json["reasons"]] == [
        "a"
    ]
    assert "not valid JSON" in refused("recommend films.ncf --history", "{item: c, rating: 1}")


def test_info_shows_what_each_type_of_event_means(run):
    Path("events.csv").write_text("user,item,event\nann,a,order\nann,b,refund\nbob,b,order\nbob,c,zap\n")
    run("train events.csv -m popular -o m.ncf")
    meanings = re.search(r"event_meanings=(\S+)", run("info m.ncf").out)[1]
    assert set(meanings.split(",")) == {"order:purchase", "refund:return", "zap:unknown"}
