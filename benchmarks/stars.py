"""How well the default model reads star ratings: it should list what users go on to love, and not to hate."""

import pandas as pd
from harness import main, show, show_scores

import neuralcf

TARGETS = {"ml-100k": 0.155, "ml-latest-small": 0.119}
MOST_HELD_OUT = 10


def split(data: neuralcf.Interactions) -> tuple[neuralcf.Interactions, pd.DataFrame]:
    """Hold out each user's last fifth, and ten ratings at most."""
    rows = data.to_frame()
    by_user = rows.sort_values("time", kind="stable").groupby("user")["item"]
    is_held = by_user.cumcount(ascending=False) < (by_user.transform("size") // 5).clip(upper=MOST_HELD_OUT)
    is_held = is_held.sort_index().to_numpy()
    return data.take(~is_held).compact(), rows[is_held]


def report(label: str, name: str, final: bool, least: float | None = None, **reading: object) -> None:
    """Show NDCG@10 of the ratings of 4 or more, and how many listed items were later rated 2 or less.

    Each user is asked at the time of their first held-out rating, and then with no time, which means the
    log's end.
    """
    train, test = split(neuralcf.read(name, **reading))
    if not final:
        train, test = split(train)
    model = neuralcf.train(train, threads=1)
    asked_at, hated = test.groupby("user")["time"].min(), test.query("rating <= 2")[["user", "item"]]
    for when, lists in {
        "at their time": pd.concat(model.recommend(user, at=at, threads=1) for user, at in asked_at.items()),
        "with no time": model.recommend(asked_at.index, threads=1),
    }.items():
        scores = neuralcf.evaluate(lists, test, min_rating=4, threads=1)
        show_scores(f"{name}, {label}, {when}", scores.to_dict(), {"ndcg@10": least}, final)
        show("  listed items that the user went on to hate", len(lists.merge(hated)))


def default(final: bool) -> None:
    """no options"""
    for name, least in TARGETS.items():
        report("no options", name, final, least)


def others(final: bool) -> None:
    """a threshold, and every rating as a like"""
    for name in TARGETS:
        report("--min-rating 3", name, final, min_rating=3)
        report("--all-likes", name, final, all_likes=True)


if __name__ == "__main__":
    main(__doc__, default, others)
