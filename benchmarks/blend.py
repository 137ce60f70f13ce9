"""The default model's accuracy on each log, beside each of its members alone."""

import os
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from harness import main, official_split, show

import neuralcf
from neuralcf.data.features.text import item_tfidf
from neuralcf.data.query import Query
from neuralcf.evaluation.targets import Targets
from neuralcf.io.datasets.named import data_folder
from neuralcf.ranking.item_filter import ItemFilter

DATA = data_folder()
ORDER = {"time_col": "position", "time_format": "order"}


def read_log(name: str, **reading: object) -> neuralcf.Interactions:
    """Read a log of the data folder, with its item table if it has one."""
    if name == "online-retail":
        return neuralcf.read(DATA / name / "purchases.csv.gz", item_features=DATA / name / "products.csv")
    items = DATA / name / "items.csv.gz"
    return neuralcf.read(
        DATA / name / "log.csv.gz", **({"item_features": items} if items.exists() else {}) | reading
    )


def split(data: neuralcf.Interactions, by: str, final: bool) -> tuple[neuralcf.Interactions, ...]:
    """Return the training and test parts if final, and otherwise those of the training part."""
    train, test = neuralcf.split(data, by)
    return (train, test) if final else neuralcf.split(train, by, seed=1)


def report(
    label: str, train: object, test: object, least: float | None, metric: str = "ndcg@10", **options: object
) -> neuralcf.Recommender:
    """Train the default model, and show its score on `test`, and its margin on the validation rows."""
    sampled, started = options.pop("sampled", None), time.perf_counter()
    model = neuralcf.train(train, **options)
    seconds = time.perf_counter() - started
    scores = neuralcf.evaluate(model, test, int(metric.partition("@")[2]), sampled=sampled)
    show(f"{label}, {metric}", scores.metrics[metric], least, error=scores.standard_errors[metric])
    validation = model.fitted.report.validation
    members = {name: metrics[validation.metric] for name, metrics in validation.members.items()}
    best = max(members, key=members.get)
    show(f"  on validation rows, beside {best}", validation.metrics[validation.metric], members[best])
    show("  train, seconds", seconds)
    return model


def by_time(name: str, least: float, final: bool) -> None:
    report(name, *split(read_log(name), "time", final), least if final else None)


def last_item(name: str, least: float, final: bool, **options: object) -> None:
    """The log alone, with neither dates nor an item table, as the published models have it."""
    parts = split(neuralcf.read(DATA / name / "log.csv.gz", **ORDER), "last", final)
    report(name, *parts, least if final else None, validate_by="last", **options)


def retail(final: bool) -> None:
    """online-retail with its titles, the latest tenth"""
    by_time("online-retail", 0.138, final)


def deskdrop(final: bool) -> None:
    """deskdrop, the latest tenth"""
    by_time("deskdrop", 0.023, final)


def yelp(final: bool) -> None:
    """yelp-2019 with its item table, the latest tenth"""
    by_time("yelp-2019", 0.035, final)


def beauty(final: bool) -> None:
    """amazon-beauty, each user's last item, by order alone"""
    last_item("amazon-beauty", 0.070, final)


def films(final: bool) -> None:
    """ml-1m-seq, each user's last item"""
    last_item("ml-1m-seq", 0.195, final)


def best(final: bool) -> None:
    """ml-1m-seq and Gowalla, with members=best"""
    last_item("ml-1m-seq", 0.217, final, settings={"members": "best"})
    parts = official_split("gowalla", final)
    report("gowalla", *parts, 0.198 if final else None, "recall@20", settings={"members": "best"})


def against_members(final: bool) -> None:
    """the latest tenth of three logs, beside trending and the blend's own network"""
    clicks = pd.read_csv(DATA / "globo" / "log.csv.gz")
    logs = {
        "ml-100k": neuralcf.read("ml-100k", all_likes=True),
        "deskdrop": read_log("deskdrop"),
        "globo, every 30th user": neuralcf.read(clicks[clicks["user"].isin(np.unique(clicks["user"])[::30])]),
    }
    for label, data in logs.items():
        train, test = split(data, "time", final)
        blend = report(label, train, test, None)
        targets = Targets.of(blend.data, test)
        targets = targets[np.flatnonzero(blend.fitted.scores.knows(targets.query))]
        trending = neuralcf.train(train, "trending").fitted.scores
        ours, *others = (
            targets.evaluate(score, ItemFilter.of(blend.data, "exclude"), [10], None).per_user["ndcg@10"]
            for score in (blend.fitted.scores, trending, blend.fitted.algorithm.network)
        )
        for name, theirs in zip(("trending", "its network"), others, strict=True):
            error = (ours - theirs).std() / len(ours) ** 0.5
            show(f"  known users, beside {name}", ours.mean(), theirs.mean(), error=error)


def ncf(final: bool) -> None:
    """ml-1m-ncf, each test item against 99 negatives"""
    parts = official_split("ml-1m-ncf", final, 0.006)
    negatives = DATA / "ml-1m-ncf" / "ml-1m.test.negative" if final else 99
    report("ml-1m-ncf", *parts, 0.732 if final else None, "hr@10", sampled=negatives)


def gowalla(final: bool) -> None:
    """Gowalla, the split of the NGCF paper"""
    report("gowalla", *official_split("gowalla", final), 0.194 if final else None, "recall@20")


def titles_alone(final: bool) -> None:
    """every tenth of the shop's products from August on, known by title alone, ranked among themselves"""
    shop = DATA / "online-retail"
    titles = pd.read_csv(shop / "products.csv", dtype=str, usecols=["product", "title"])
    rows = pd.read_csv(shop / "purchases.csv.gz", dtype={"product": str}).query("time >= '2011-08-01'")
    data = neuralcf.read(rows, item_features=titles, text_col="title")
    hidden = np.flatnonzero(data.popularity)[5 * final :: 10]
    is_hidden = np.isin(data.item, hidden)
    model, test = neuralcf.train(data.take(~is_hidden)), data.take(is_hidden)
    targets = Targets.of(model.data, test)
    targets = targets[np.flatnonzero(model.fitted.scores.knows(targets.query))]
    targets = replace(targets, query=Query(targets.query.users))
    words = item_tfidf(model.data.catalog)

    def shared_words(query, items):
        return (model.data.matrix[query.users] @ words @ words[items].T).toarray()

    allowed = ItemFilter(model.data.seen, candidates=model.data.items.indices(data.items.ids[hidden]))
    peer, ours = (
        targets.evaluate(score, allowed, [10], None).per_user["ndcg@10"]
        for score in (shared_words, model.fitted.scores)
    )
    show("by shared words, ndcg@10", peer.mean())
    show("blend, ndcg@10", ours.mean(), peer.mean(), error=(ours - peer).std() / len(ours) ** 0.5)


def vectors(final: bool) -> None:
    """amazon-beauty's last items with its titles' words, and with their MiniLM vectors as well"""
    if "NEURALCF_VECTORS" not in os.environ:
        sys.exit("Set NEURALCF_VECTORS to the item table that minilm_vectors.py writes.")
    items, per_user = pd.read_parquet(os.environ["NEURALCF_VECTORS"]), []
    for label, columns in (("words", ["item", "title"]), ("words and vectors", ["item", "title", "vector"])):
        train, test = split(read_log("amazon-beauty", item_features=items[columns], **ORDER), "last", final)
        per_user.append(neuralcf.evaluate(neuralcf.train(train), test).per_user["ndcg@10"])
        show(f"{label}, ndcg@10", per_user[-1].mean())
    gains = per_user[1] - per_user[0]
    show("what the vectors add", gains.mean(), error=gains.std() / len(gains) ** 0.5)


if __name__ == "__main__":
    main(
        __doc__,
        *(retail, deskdrop, yelp, beauty, films, ncf, gowalla),
        *(best, against_members, titles_alone, vectors),
    )
