"""How much of a full training a fold-in and an update recover."""

from dataclasses import replace

import numpy as np
from harness import SCRATCH, command, main, show, warm_up

import neuralcf
from neuralcf.data.new_events import NewEvents
from neuralcf.evaluation.targets import Targets
from neuralcf.ranking.item_filter import ItemFilter


def histories(data: neuralcf.Interactions, users: np.ndarray) -> NewEvents:
    """Each user's distinct items, oldest first."""
    events = data.to_frame().assign(user=data.user, item=data.item).query("user in @users")
    events = events.sort_values("time", kind="stable") if data.time is not None else events
    items = events.drop_duplicates(["user", "item"], keep="last").groupby("user")["item"]
    return NewEvents.of([items.get_group(user).to_numpy() for user in users])


def folded_in(name: str, data: str, by: str, size: float, final: bool, least: float = 0.9) -> None:
    train, test = neuralcf.split(neuralcf.read(data), by, size)
    if not final:
        train, test = neuralcf.split(train, by, size, seed=1)
    out = np.random.default_rng(0).random(len(train.users)) < 0.1
    targets = Targets.of(train, test)
    targets = targets[np.flatnonzero((targets.query.users >= 0) & out[targets.query.users])]
    users = targets.query.users
    cold = replace(targets.query, users=np.full(len(users), -1), new_events=histories(train, users))
    scores = [
        asked.evaluate(
            neuralcf.train(rows, name, validation=name == "blend").fitted.scores,
            ItemFilter(train.seen),
            [10],
            None,
        )
        for rows, asked in (
            (train, targets),
            (train.take(~out[train.user]), replace(targets, query=cold)),
        )
    ]
    trained, folded = (score.per_user["ndcg@10"] for score in scores)
    error = np.std(folded - folded.mean() / trained.mean() * trained) / len(users) ** 0.5 / trained.mean()
    label = f"{name} on {data}, {len(users)} users: {folded.mean():.4f} of {trained.mean():.4f}"
    show(label, folded.mean() / trained.mean(), least=least, error=error)


def fold_in(final: bool) -> None:
    """ndcg@10 of a tenth of the users, folded in as cold users, as a share of theirs when trained in"""
    for name in ("neumf", "ngcf", "lightgcn"):
        folded_in(name, "ml-1m-ncf", "random", 0.2, final)
    folded_in("context-ncf", "online-retail", "time", 0.1, final)


def cold_customers(final: bool) -> None:
    """the same for the default model on online-retail, whose weights for cold users need validation rows"""
    folded_in("blend", "online-retail", "time", 0.1, final, least=0.95)


def update(final: bool) -> None:
    """online-retail by time: train on 85%, update with 5%, and test on the last 10%"""
    warm_up("context-ncf")
    data = neuralcf.read("online-retail")
    known, test = neuralcf.split(data if final else neuralcf.split(data, "time")[0], "time")
    old, new = neuralcf.split(known, "time", 5 / 90)
    for name, part in (("known", known), ("old", old), ("new", new)):
        part.to_frame().to_parquet(SCRATCH / f"{name}.parquet")
    stale, updated, again = (SCRATCH / f"{name}.ncf" for name in ("stale", "updated", "again"))
    command("train", SCRATCH / "old.parquet", "-o", stale)
    retrain = command("train", SCRATCH / "known.parquet", "-o", again)
    once = command("update", stale, SCRATCH / "new.parquet", "-o", updated)
    nightly = neuralcf.load(stale)
    for rows in np.array_split(np.argsort(new.time, kind="stable"), 30):
        nightly.update(new.take(rows).compact())

    targets = Targets.of(known, test)  # the same users and targets for all, whatever each model knows
    targets = targets[np.flatnonzero(targets.query.users >= 0)]

    def ndcg(model: neuralcf.Recommender) -> np.ndarray:
        users, items = model.data.users.indices(known.users.ids), model.data.items.indices(known.items.ids)

        def score(query, _):
            return np.where(
                items < 0, -np.inf, model.fitted.scores(query.with_users(users[query.users]), None)[:, items]
            )

        return targets.evaluate(score, ItemFilter(known.seen), [10], None).per_user["ndcg@10"]

    low, high = ndcg(neuralcf.load(stale)), ndcg(neuralcf.load(again))
    show("stale, ndcg@10", low.mean())
    show("trained again, ndcg@10", high.mean())
    for label, found in (("one update", ndcg(neuralcf.load(updated))), ("30 updates", ndcg(nightly))):
        gap = (high - low).mean()
        error = (found - high).std() / len(low) ** 0.5 / gap
        show(
            f"{label} ({found.mean():.4f}): share of the gap closed",
            (found - low).mean() / gap,
            0.8,
            error=error,
        )
    for label, ours, theirs in (
        ("whole command", once.seconds, retrain.seconds),
        ("without start-up", once.json["seconds"], retrain.json["seconds"]),
    ):
        show(f"{label}: {ours:.1f} s over {theirs:.1f}", ours / theirs, most=0.25)


if __name__ == "__main__":
    main(__doc__, fold_in, cold_customers, update)
