import runpy
from pathlib import Path

import pytest

from neuralcf.io.datasets.generated import WEEKEND_GENRES, demo_items, demo_log


@pytest.fixture(scope="module")
def demo():
    log = demo_log()
    return log.assign(genre=log["title"].str.extract(r"\((.+)\)$"))


def test_it_is_always_the_same():
    assert demo_log().equals(demo_log())


def test_its_size_and_layout(demo):
    assert list(demo_log().columns) == ["user", "item", "time", "title"]
    assert (demo["user"].nunique(), demo["item"].nunique(), demo["title"].nunique()) == (600, 240, 240)
    assert len(demo) == pytest.approx(25_000, rel=0.05)
    assert demo["time"].is_monotonic_increasing
    assert (demo["time"].max() - demo["time"].min()).days > 150


def test_the_titles_show_each_users_two_genres(demo):
    shares = demo.groupby("user")["genre"].value_counts(normalize=True)
    favourites = shares.groupby("user").head(2).groupby("user").sum()
    assert favourites.mean() > 0.75
    assert favourites.min() > 0.5


def test_popularity_is_skewed(demo):
    counts = demo["item"].value_counts()
    assert counts.head(24).sum() > 5 * counts.tail(24).sum()


def test_only_some_genres_belong_to_weekend_evenings(demo):
    weekend_evening = (demo["time"].dt.day_of_week >= 5) & (demo["time"].dt.hour >= 18)
    share = weekend_evening.groupby(demo["genre"]).mean()
    assert share[list(WEEKEND_GENRES)].min() > 0.8
    assert share.drop(list(WEEKEND_GENRES)).max() < 0.15


def test_the_item_table_describes_every_film(demo):
    items = demo_items().set_index("item")
    assert len(items) == 240
    assert all(demo["item"].map(items[name]).tolist() == demo[name].tolist() for name in ("title", "genre"))


def test_films_have_their_weeks_and_users_their_moods(demo):
    shuffled = demo.assign(time=demo["time"].sample(frac=1, random_state=0).to_numpy())

    def same_fortnight(log, *keys):
        """The share of the pairs of viewings with the same keys that fall in one fortnight."""
        together = log.groupby([*keys, log["time"].dt.day_of_year // 14]).size()
        every = log.groupby([*keys]).size()
        return (together * (together - 1)).sum() / (every * (every - 1)).sum()

    assert same_fortnight(demo, "item") > 1.1 * same_fortnight(shuffled, "item")
    assert same_fortnight(demo, "user", "genre") > 1.2 * same_fortnight(shuffled, "user", "genre")


@pytest.mark.parametrize(("users", "items"), [(1003, 207), (101, 2005)])
def test_a_benchmark_log_has_every_id_its_groups_and_a_long_tail(users, items):
    planted = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "planted.py"))["planted"]
    log = planted(users, items, 30_000, seed=1, groups=5)
    assert log.equals(planted(users, items, 30_000, seed=1, groups=5))
    assert len(log) == 30_000
    assert (set(log["user"]), set(log["item"])) == (set(range(users)), set(range(items)))
    assert (log["user"] % 5 == log["item"] % 5).mean() == pytest.approx(0.85, abs=0.02)
    assert log["item"].value_counts().head(items // 10).sum() > 0.25 * len(log)
