"""Large catalogues: the time of a list, and how close it is to the list from scoring every item.

The part `epinions` compares with another checkout, as release.py does. Each server runs on one core.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import SCRATCH, command, main, peer, show, timed
from load import Server, serving
from planted import planted
from release import in_turn, running
from scipy import sparse
from serving import CLIENTS, for_users, show_load

import neuralcf
from neuralcf.core.run import Run
from neuralcf.data.query import Query
from neuralcf.evaluation.targets import Targets
from neuralcf.io.datasets.named import data_folder
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import best_items
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.indexing import with_indexes

EPINIONS = data_folder() / "epinions" / "log.csv.gz"
GROUP_SIZE = 1000
ONE_REQUEST = """
import sys, time, numpy as np, neuralcf
model = neuralcf.load(sys.argv[1])
seconds = []
for user in np.random.default_rng(0).choice(model.data.users.ids, 300):
    started = time.perf_counter()
    model.recommend(user, threads=1)
    seconds.append(time.perf_counter() - started)
print(1000 * np.median(seconds[50:]))
"""


def trained(name: str, *arguments: object, **settings: object) -> Path:
    """Train a model, unless an earlier part has."""
    if not (path := SCRATCH / f"{name}.ncf").exists():
        command("train", *arguments, "-o", path, **settings)
    return path


@contextmanager
def on_one_core(path: Path) -> Iterator[Server]:
    with serving(path, "--threads", 1) as server:
        for thread in server.process.threads():
            os.sched_setaffinity(thread.id, [max(os.sched_getaffinity(0))])
        yield server


def epinions(final: bool, count: int = 3000) -> None:
    """The default model of 296,000 products: one request, and a server beside that of online-retail."""
    with running("earlier"):  # how long it was trained makes no difference to the time of a request
        paths = {"earlier": trained("earlier", EPINIONS, "--time-col", "period", "--no-validation", epochs=1)}
    paths["now"] = trained("epinions", EPINIONS, "--time-col", "period")
    earlier, now = in_turn(lambda name: timed(sys.executable, "-c", ONE_REQUEST, paths[name]).json, 3)
    show("model.recommend(user), median ms, earlier", earlier)
    show("model.recommend(user), median ms, now", now, most=earlier / 20)
    rates = []
    for path in (trained("retail", "online-retail"), paths["now"]):
        with on_one_core(path) as server:
            load = server.load(for_users(neuralcf.load(path).data.users.ids, count), CLIENTS)
            show_load(f"{path.stem}, {CLIENTS} clients", load)
            rates.append(load.rate)
    show("the rate of epinions over that of online-retail", rates[1] / rates[0], least=0.5)


def million(final: bool, count: int = 2000) -> None:
    """Generated logs of three rows an item, in which each user favours one group of 1,000 items."""
    for name, settings in (("blend", {}), ("neumf", {"epochs": 3})):
        medians = []
        for items in (100_000, 1_000_000):
            if not (log := SCRATCH / f"planted-{items}.parquet").exists():
                rows = planted(items // 10, items, 3 * items, groups=items // GROUP_SIZE)
                seconds = np.random.default_rng(0).integers(90 * 86_400, size=len(rows))
                rows.assign(time=1_700_000_000 + seconds).to_parquet(log)
            path, label = trained(f"{name}-{items}", log, "-m", name, **settings), f"{name}, {items:,} items"
            fitted, is_largest = neuralcf.load(path).fitted, items == 1_000_000
            asked = for_users(fitted.data.users.ids, count)
            with on_one_core(path) as server:
                show(f"{label}, the server's CPU seconds to start", sum(server.process.cpu_times()[:2]))
                alone = server.load(asked, 1)
                show_load(f"{label}, one client", alone, tail=10 if is_largest else None)
                show_load(
                    f"{label}, {CLIENTS} clients", server.load(asked, CLIENTS), 500 if is_largest else None
                )
                show(f"{label}, the server's GB", server.process.memory_info().rss / 1e9)
            medians.append(np.median(alone.milliseconds))
            users = np.random.default_rng(0).choice(len(fitted.data.users), 200, replace=False)
            found = show_kept(label, fitted, Query(users.astype(np.int32)))
            groups = [
                ids.astype(int) % (items // GROUP_SIZE)
                for ids in (fitted.data.users.ids[users, None], fitted.data.items.ids[found])
            ]
            show(f"{label}, share of listed items in the user's group", np.mean(groups[0] == groups[1]))
        show(f"{name}, a request's time at a million items over 100,000", medians[1] / medians[0], most=2)


def show_kept(label: str, fitted: FittedModel, query: Query) -> np.ndarray:
    """Show the share of the exact top ten that the lists hold, and return the lists."""
    allowed = ItemFilter.of(fitted.data)
    found, exact = (
        best_items(score, query, 10, allowed).items for score in (fitted.for_lists(), fitted.scores)
    )
    kept = [np.isin(best, own).mean() for best, own in zip(exact, found, strict=True)]
    error = np.std(kept) / len(kept) ** 0.5
    show(f"{label}, share of the exact top ten found", np.mean(kept), least=0.95, error=error)
    return found


def _split(
    final: bool, data: neuralcf.Interactions, by: str
) -> tuple[neuralcf.Interactions, neuralcf.Interactions]:
    train, test = neuralcf.split(data, by=by)
    return (train, test) if final else neuralcf.split(train, by=by, seed=1)


def _model_of(
    name: str, train: neuralcf.Interactions, final: bool, **settings: object
) -> neuralcf.Recommender:
    if not (path := SCRATCH / f"{name}-split-{final}.ncf").exists():
        neuralcf.train(train, settings=settings, threads=1).save(path)
    return neuralcf.load(path)


def _known_targets(fitted: FittedModel, test: neuralcf.Interactions, most: int) -> Targets:
    targets = Targets.of(fitted.data, test)
    known = np.flatnonzero(np.append(fitted.learned.activity, 0)[targets.query.users])
    return targets[np.sort(np.random.default_rng(0).permutation(known)[:most])]


def accuracy(final: bool, most: int = 3000) -> None:
    """Lists through an index against scoring every item. All but epinions get an index only here."""
    by_session = {"user_col": "session", "session_col": "none", "time_col": "position"}
    logs: dict[str, tuple[object, str, dict[str, str]]] = {
        "epinions": (EPINIONS, "last", {"time_col": "period"}),
        "tmall-sessions": (data_folder() / "tmall-sessions" / "log.csv.gz", "last", by_session),
        "globo": (data_folder() / "globo" / "log.csv.gz", "time", {}),
        "gowalla": ("gowalla", "random", {}),
    }
    for name, (source, by, options) in logs.items():
        train, test = _split(final, neuralcf.read(source, **options), by)
        # Gowalla's usual members cannot use an index, so it gets those of a large catalogue.
        settings = {"members": "neumf,popular,cooccurrence"} if name == "gowalla" else {}
        fitted = _model_of(name, train, final, **settings).fitted
        if not fitted.indexes:
            with patch("neuralcf.ranking.index.LARGE_CATALOG", 0):
                fitted = with_indexes(fitted, Run())
        targets, allowed = _known_targets(fitted, test, most), ItemFilter.of(fitted.data)
        targets = replace(targets, query=replace(targets.query, time=None))  # a past time is scored whole
        found, exact = (
            targets.evaluate(score, allowed, [10], None).per_user["ndcg@10"]
            for score in (fitted.for_lists(), fitted.scores)
        )
        show(f"{name}, NDCG@10 of scoring every item", exact.mean())
        error = (found - exact).std() / len(found) ** 0.5 / exact.mean()
        show(f"{name}, NDCG@10 through the index, over that", found.mean() / exact.mean(), 0.98, error=error)
        show_kept(name, fitted, targets.query)


def beside_implicit(final: bool) -> None:
    """Ten items for every user of epinions, on one core, beside implicit's ALS with its Faiss index."""
    train, test = _split(final, neuralcf.read(EPINIONS, time_col="period"), "last")
    model = _model_of("epinions", train, final)
    fitted, targets = model.fitted, _known_targets(model.fitted, test, len(test))
    model.recommend(fitted.data.users.ids[:10], threads=1)
    started = time.process_time()
    lists = model.recommend(threads=1)
    show("the default, CPU seconds for all users", time.process_time() - started)
    ours = np.full((len(fitted.data.users), 10), -1)
    ours[fitted.data.users.indices(lists["user"].to_numpy()), lists["rank"] - 1] = fitted.data.items.indices(
        lists["item"].to_numpy()
    )

    def show_ndcg(label: str, items: np.ndarray) -> None:
        values = targets.score_lists(items[targets.query.users], [10]).per_user["ndcg@10"]
        show(f"{label}, NDCG@10", values.mean(), error=values.std() / len(values) ** 0.5)

    show_ndcg("the default", ours)
    (folder := SCRATCH / "implicit").mkdir(exist_ok=True)
    sparse.save_npz(folder / "pairs.npz", sparse.csr_matrix(fitted.data.matrix))
    settings = {"factors": 64, "regularization": 10.0, "alpha": 10.0, "iterations": 10}
    for name, seconds in peer(
        "implicit_index.py", folder, json.dumps(settings), environment="implicit"
    ).json.items():
        show(f"implicit, {name}, CPU seconds for all users", seconds)
        show_ndcg(f"implicit, {name}", np.load(folder / f"{name}.npy"))


if __name__ == "__main__":
    main(__doc__, epinions, million, accuracy, beside_implicit)
