"""Every place in a shop: baskets, product pages, clicks, repeats, event types, variety and audiences."""

import time
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from blend import DATA, ORDER, split
from harness import SCRATCH, command, main, show
from load import serving
from scipy import sparse
from serving import for_users

import neuralcf
from neuralcf.data.features.trend import DAY
from neuralcf.data.guests import with_guests_as_users
from neuralcf.data.query import Query
from neuralcf.data.sessions import basket_numbers, baskets_as_users
from neuralcf.evaluation.sessions import basket_targets
from neuralcf.evaluation.targets import Targets
from neuralcf.ranking.item_filter import ItemFilter

SHOP = DATA / "online-retail"
SALES = "Quantity > 0 AND UnitPrice > 0 AND regexp_matches(StockCode, '^[0-9]{5}')"


@cache
def shop(final: bool) -> tuple[neuralcf.Recommender, neuralcf.Interactions]:
    """The default model of the raw export, and its latest tenth with guests as users."""
    data = neuralcf.read(SHOP / "raw.csv.gz", where=SALES, item_features=SHOP / "products.csv")
    train, test = split(data, "time", final)
    return neuralcf.train(train), with_guests_as_users(test)


def by_invoice(data: neuralcf.Interactions) -> neuralcf.Interactions:
    return replace(baskets_as_users(data, basket_numbers(data)), time=None)


def paired(label: str, ours: np.ndarray, peer: np.ndarray, factor: float = 1) -> None:
    error = (ours - factor * peer).std() / len(ours) ** 0.5
    show(label, ours.mean(), factor * peer.mean(), error=error)


def baskets(final: bool) -> None:
    """invoices of 4 to 50 products, guests' too, with two given"""
    model, test = shop(final)
    train = model.fitted.data
    targets = basket_targets(train, test, [2], np.random.default_rng(0))
    targets = targets[np.flatnonzero((targets.counts >= 2) & (targets.counts <= 48))]
    allowed, invoices = ItemFilter.of(train), by_invoice(train).to_frame()[["user", "item"]]

    def ease(l2: float) -> np.ndarray:
        peer = neuralcf.EASE(l2=l2).fit(invoices, validation=False).fitted
        weights = np.pad(peer.algorithm.weights, (0, 1))[
            np.ix_(*[peer.data.items.indices(train.items.ids)] * 2)
        ]
        result = targets.evaluate(
            lambda query, _: query.basket.matrix(len(weights)) @ weights, allowed, [10], None
        )
        return result.per_user["ndcg@10"]

    peer = max(map(ease, (100, 300, 1000, 3000)), key=np.mean)  # chosen on these rows, which favours it
    show(f"EASE on invoices, ndcg@10 over {len(targets):,} baskets", peer.mean())
    paired("blend", targets.evaluate(model.fitted.scores, allowed, [10], None).per_user["ndcg@10"], peer, 1.1)


def neighbours(final: bool) -> None:
    """the 100 best sellers' ten neighbours: how many are rare, and how they predict later co-purchases"""
    model, test = shop(final)
    train, later = model.data, by_invoice(test)
    buyers = pd.Series(train.popularity, train.items.ids)
    best = buyers.nlargest(100).index
    together = (later.matrix.T @ later.matrix).toarray()
    cosines = np.pad(together / np.sqrt(np.outer(*[np.maximum(together.diagonal(), 1)] * 2)), (0, 1))
    shares = np.pad(together / np.maximum(together.diagonal(), 1)[:, None], (0, 1))

    def measure(name: str, one: neuralcf.Recommender) -> dict[str, np.ndarray]:
        lists = one.similar(best)
        rare = lists[buyers.reindex(lists["similar"]).fillna(0).to_numpy() <= 5]["item"].nunique()
        show(f"{name}: best sellers with a neighbour of 5 buyers or fewer", rare, most=5)
        cells = tuple(later.items.indices(lists[side].to_numpy()) for side in ("item", "similar"))
        values = lists.assign(cosine=cosines[cells], share=shares[cells])
        return {column: values.groupby("item")[column].mean().to_numpy() for column in ("cosine", "share")}

    peer, ours = measure("itemknn", neuralcf.train(train, "itemknn")), measure("blend", model)
    paired("  later invoices' cosine with a neighbour, beside itemknn's", ours["cosine"], peer["cosine"])
    paired("  share of its later invoices that hold a neighbour", ours["share"], peer["share"])
    for name in ("context-ncf", "neumf", "ials", "ease"):
        measure(name, neuralcf.train(train, name, validation=False))


def diversity(final: bool) -> None:
    """lists with four products whose titles share two words in a row, and NDCG, with --diversity 0.3"""
    model, test = shop(final)
    test, found = test.take(~test.is_guest[test.user]), []
    users = np.intersect1d(test.users.ids, model.data.users.ids)
    new = test.to_frame().merge(
        model.data.to_frame()[["user", "item"]].drop_duplicates(), how="left", indicator=True
    )
    for amount in (0, 0.3):
        lists = model.recommend(users, diversity=amount)
        crowded = lists.groupby("user")["title"].agg(_largest_family) >= 4
        found.append(
            (crowded.mean(), neuralcf.evaluate(lists, new.query("_merge == 'left_only'")).metrics["ndcg@10"])
        )
    show(
        f"lists with four of a family: {found[1][0]:.3f} over {found[0][0]:.3f}",
        found[1][0] / found[0][0],
        most=0.5,
    )
    show(f"ndcg@10: {found[1][1]:.4f} over {found[0][1]:.4f}", found[1][1] / found[0][1], least=0.95)


def _largest_family(titles: pd.Series) -> int:
    words = [title.split() for title in titles]
    pairs = Counter(pair for title in words for pair in set(pairwise(title)))
    return max(pairs.values(), default=0)


def audiences(final: bool) -> None:
    """of the 50 customers in an item's audience, the share who take it later, over 200 items"""
    model, test = shop(final)
    train, taken = (
        model.fitted.data,
        set(zip(test.users.ids[test.user], test.items.ids[test.item], strict=True)),
    )
    sold = test.items.ids[(test.popularity >= 10) & (train.items.indices(test.items.ids) >= 0)]
    items = np.random.default_rng(0).choice(sold, 200, replace=False)
    users = np.flatnonzero(~train.is_guest)
    raw = model.fitted.scores(Query(users), train.items.indices(items))
    has = train.seen[users][:, train.items.indices(items)].toarray() > 0

    def precision(scores: np.ndarray) -> float:
        best = train.users.ids[users[np.argsort(-np.where(has, -np.inf, scores), axis=0)[:50]]]
        return np.mean([(user, item) in taken for row in best for user, item in zip(row, items, strict=True)])

    show("by the score of recommend", precision(raw))
    show("the customers with the most products", precision(train.activity[users, None] + 0.0 * raw))
    lists = model.audience(items, k=50)
    show("audience", np.mean([pair in taken for pair in zip(lists["user"], lists["item"], strict=True)]))


def rules(final: bool, count: int = 400) -> None:
    """the time of a served request with a filter, a cap and diversity, over that of a plain one"""
    model, table = shop(final)[0], pd.read_csv(SHOP / "products.csv", dtype={"product": str})
    path = SCRATCH / "shop.ncf"
    model.update(item_features=table.assign(family=table["title"].str.split().str[-1])).save(path)
    extras = {"filter": ["price<5"], "max_per": {"family": 2}, "diversity": 0.3}
    with serving(path) as server:
        rates = [
            [server.load(for_users(model.data.users.ids, count, **more), 1).rate for more in ({}, extras)]
            for _ in range(3)
        ]
    show("with rules, over plain", float(np.median([one / other for one, other in rates])), most=2)


def clicks(final: bool) -> None:
    """diginetica's last week, each click from the earlier ones of its session"""
    path, week = DATA / "diginetica" / "log.csv.gz", 16 if final else 15
    started = time.perf_counter()
    model = neuralcf.train(path, where=f"period < {week}", **ORDER)
    show("train, seconds", time.perf_counter() - started)
    result = neuralcf.evaluate(model, path, 20, ask="next", seen="include", where=f"period = {week}")
    show(
        f"recall@20, over {result.users:,} clicks",
        result.metrics["recall@20"],
        0.52,
        error=result.standard_errors["recall@20"],
    )
    known = result.metrics["recall@20"] * result.targets / (result.targets - result.unknown_targets)
    show("  of the clicks on items that were in training, as papers report", known, 0.52)


def last_basket(final: bool) -> None:
    """ta-feng, each user's last basket, with what they have bought before"""
    train, test = split(neuralcf.read(DATA / "ta-feng" / "log.csv.gz", **ORDER), "last", final)
    result = neuralcf.evaluate(neuralcf.train(train), test, seen="include")
    show("recall@10", result.metrics["recall@10"], 0.14, error=result.standard_errors["recall@10"])


def groceries(final: bool) -> None:
    """complete-journey's latest tenth, with what users have bought before"""
    folder, items = DATA / "complete-journey", DATA / "complete-journey" / "items.csv.gz"
    train, test = split(neuralcf.read(folder / "log.csv.gz", where="quantity > 0"), "time", final)
    train.to_frame().to_parquet(SCRATCH / "train.parquet")
    run = command(
        "train", SCRATCH / "train.parquet", "--item-features", items, "-o", SCRATCH / "groceries.ncf"
    )
    show("train, seconds", run.seconds, most=600)
    show("train, peak GB", run.gigabytes, most=4)
    model = neuralcf.load(SCRATCH / "groceries.ncf").fitted
    data, allowed = model.data, ItemFilter.of(model.data, "include")
    targets = Targets.of(data, test, "include")
    targets = targets[np.flatnonzero(targets.query.users >= 0)]

    def own_items(half_life: float) -> np.ndarray:
        weights = 0.5 ** ((data.time.max() - data.time) / DAY / half_life)
        counts = sparse.csr_array((weights.astype(np.float32), (data.user, data.item)), data.shape)
        return targets.evaluate(lambda query, _: counts[query.users].toarray(), allowed, [10], None).per_user[
            "ndcg@10"
        ]

    peer = max(map(own_items, (30, 60, 120, 240)), key=np.mean)  # chosen on these rows, which favours it
    show("own items by decayed count, ndcg@10", peer.mean())
    paired("blend", targets.evaluate(model.scores, allowed, [10], None).per_user["ndcg@10"], peer, 1.1)


def views(final: bool) -> None:
    """deskdrop: ndcg@10 of the events other than views, in the latest tenth or in four earlier ones"""
    targets = ["like", "bookmark", "comment_created", "follow"]
    train = neuralcf.read(DATA / "deskdrop" / "log.csv.gz", target=targets)
    train = train if final else neuralcf.split(train, "time")[0]
    scores: dict[str, list[pd.Series]] = {"views inform": [], "views left out": [], "all alike": []}
    for _ in range(1 if final else 4):
        train, test = neuralcf.split(train, "time")
        alike = replace(train, event=None).with_schema(event_col=None, event_types=(), targets=())
        logs = train, train.take(train.liked), alike
        asked = Targets.of(train, test)
        asked = asked[np.flatnonzero((asked.query.users >= 0) & (train.activity[asked.query.users] > 0))]
        for found, data in zip(scores.values(), logs, strict=True):
            result = asked.evaluate(neuralcf.train(data).fitted.scores, ItemFilter.of(train), [10], None)
            found.append(result.per_user["ndcg@10"])
    ours, *others = map(np.concatenate, scores.values())
    for name, other in zip(list(scores)[1:], others, strict=True):
        paired(f"views inform, beside {name}", ours, other)


if __name__ == "__main__":
    main(__doc__, baskets, neighbours, diversity, audiences, rules, clicks, last_basket, groceries, views)
