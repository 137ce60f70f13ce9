"""context-ncf's accuracy and speed, beside ALS, EASE and trending, and what each of its inputs adds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product

import numpy as np
from harness import SCRATCH, als, command, main, show, split_files, warm_up
from scipy import sparse

import neuralcf
from neuralcf.data.features.trend import DAY
from neuralcf.evaluation.targets import Targets
from neuralcf.io.datasets.named import data_folder
from neuralcf.models.context.inputs import INPUTS, available_inputs
from neuralcf.ranking.item_filter import ItemFilter

MODEL = SCRATCH / "model.ncf"
ML_1M = data_folder() / "ml-1m" / "ratings-users-1-2999.dat"
FRAPPE = data_folder() / "frappe" / "frappe.csv"
SITUATION = ["daytime", "weekday", "isweekend", "homework", "weather", "country", "city"]
ALS_GRID = [
    {"factors": factors, "regularization": penalty, "alpha": alpha, "iterations": 10}
    for factors, (penalty, alpha) in product((32, 96), ((10, 1), (30, 3), (100, 3), (100, 10)))
]


def ndcg(
    train: neuralcf.Interactions, test: neuralcf.Interactions, rows: Callable, seen: str = "exclude"
) -> float:
    """ndcg@10 as `evaluate` finds it, for a peer that gives all items' scores for some users."""
    targets = Targets.of(train, test, seen)
    known = targets[np.flatnonzero(targets.query.users >= 0)]
    return known.evaluate(lambda query, _: rows(query.users), ItemFilter(train.seen, seen), [10], None).means[
        "ndcg@10"
    ]


def tuned(
    train: neuralcf.Interactions, test: neuralcf.Interactions, by: str, fit: Callable, grid: list, **how: str
) -> float:
    """Choose from `grid` on validation rows, fit again on all rows, and score."""
    inner, held = neuralcf.split(train, by)
    best = np.argmax([ndcg(inner, held, rows, **how) for rows in fit(inner, grid)])
    return ndcg(train, test, fit(train, [grid[best]])[0], **how)


def fit_als(data: neuralcf.Interactions, grid: list[dict]) -> list[Callable]:
    return [lambda users, fit=fit: fit["users"][users] @ fit["items"].T for fit in als(data, grid)]


def fit_decayed_counts(data: neuralcf.Interactions, half_lives: list[float]) -> list[Callable]:
    days = (data.time.max() - data.time) / DAY
    tables = [
        sparse.csr_array((0.5 ** (days / life), (data.user, data.item)), data.shape) for life in half_lives
    ]
    return [lambda users, table=table: table[users].toarray() for table in tables]


def against_peers(data: object, by: str, final: bool, times: float, most_seconds: float) -> tuple:
    warm_up("context-ncf")
    files = split_files(data, by, final)
    seconds = command("train", files[0], "-m", "context-ncf", "--validate-by", by, "-o", MODEL).seconds
    scores = command("evaluate", MODEL, files[1]).json
    train, test = map(neuralcf.read, files)
    peers = {
        "implicit's ALS": tuned(train, test, by, fit_als, ALS_GRID),
        "ease": neuralcf.evaluate(neuralcf.EASE().fit(train, validate_by=by), test).metrics["ndcg@10"],
    } | {name: figures["ndcg@10"] for name, figures in scores["baselines"].items()}
    for name, figure in peers.items():
        show(f"{name}, ndcg@10", figure)
    least, error = times * max(peers.values()), scores["standard_errors"]["ndcg@10"]
    show("context-ncf, ndcg@10", scores["metrics"]["ndcg@10"], least=least, error=error)
    show("train, seconds", seconds, most=most_seconds)
    return train, test


def retail(final: bool) -> None:
    """online-retail, the last tenth by time"""
    train, test = against_peers("online-retail", "time", final, 1.2, 60)
    peer = tuned(train, test, "time", fit_decayed_counts, [7, 15, 30, 60, 120, 240, 1000], seen="only")
    again = neuralcf.evaluate(neuralcf.load(MODEL), test, seen="only")
    show("--seen only: own items by decayed count, ndcg@10", peer)
    show("--seen only: context-ncf", again.metrics["ndcg@10"], peer, error=again.standard_errors["ndcg@10"])


def films(final: bool) -> None:
    """ml-1m users 1-2999, each user's last instant"""
    against_peers(ML_1M, "last", final, 2.5, 300)


def ratings(final: bool) -> None:
    """ml-100k, a random fifth: rmse"""
    train, test = map(
        neuralcf.read, split_files("ml-100k", "random", final, "--test-size", 0.2, ratings=True)
    )
    names = [model["name"] for model in neuralcf.info()["models"] if "ratings" in model["abilities"]]
    for name, preset in [*product(names, [None]), ("context-ncf", "paper")]:
        model = neuralcf.train(train, name, task="ratings", preset=preset, validate_by="random")
        scores, most = (
            neuralcf.evaluate(model, test),
            0.915 if (name, preset) == ("context-ncf", None) else None,
        )
        label = f"{name}{' --preset paper' * bool(preset)} ({model.info()['seconds']:.0f} s)"
        show(label, scores.metrics["rmse"], most=most, error=scores.standard_errors["rmse"])
    show("biases alone", scores.baselines["biases"]["rmse"])
    model = neuralcf.train(train, task="ratings")
    scores = neuralcf.evaluate(model, test)
    show("auto, validated by time", scores.metrics["rmse"], most=0.915, error=scores.standard_errors["rmse"])


@cache
def described_films() -> neuralcf.Interactions:
    folder = data_folder() / "ml-100k"
    tables = {"item_features": folder / "u.item", "user_features": folder / "u.user"}
    return neuralcf.read(folder / "u.data", encoding="latin-1", all_likes=True, **tables)


def cold_items(final: bool) -> None:
    """ml-100k with a tenth of the items kept out of training, ranked among themselves: ndcg@10"""
    data = described_films()
    tenths = np.random.default_rng(0).permutation(len(data.items)) % 10
    cold = np.flatnonzero(tenths == (0 if final else 1))
    train = data.take(tenths[data.item] > (0 if final else 1))
    model = neuralcf.ContextNCF().fit(train, validate_by="random")
    targets = Targets.of(model.data, data.take(np.isin(data.item, cold)))
    targets = targets[np.flatnonzero(targets.query.users >= 0)]
    allowed, rng = (
        ItemFilter(model.data.seen, candidates=model.data.items.indices(data.items.ids[cold])),
        np.random.default_rng(0),
    )
    chance = targets.evaluate(lambda query, items: rng.random((len(query), len(items))), allowed, [10], 1)
    found = targets.evaluate(model.fitted.scores, allowed, [10], None).per_user["ndcg@10"]
    show("chance", chance.means["ndcg@10"])
    show(
        "context-ncf",
        found.mean(),
        least=1.5 * chance.means["ndcg@10"],
        error=found.std() / len(found) ** 0.5,
    )


def inner(data: neuralcf.Interactions, by: str, final: bool) -> tuple:
    train, test = neuralcf.split(data, by)
    return (train, test) if final else neuralcf.split(train, by, seed=1)


def frappe(final: bool) -> None:
    """frappe, a tenth of the rows, --seen include: ndcg@10 of the same requests"""
    train, test = inner(neuralcf.read(FRAPPE, context_col=SITUATION), "row", final)
    for context in (None, False):
        model = neuralcf.ContextNCF(context=context).fit(train, validate_by="row")
        scores = neuralcf.evaluate(model, test, seen="include")
        label = f"{'without' if context is False else 'with'} context ({model.info()['seconds']:.0f} s)"
        show(label, scores.metrics["ndcg@10"], error=scores.standard_errors["ndcg@10"])
    show("popular", scores.baselines["popular"]["ndcg@10"])


def inputs(final: bool) -> None:
    """what the test score loses when one input is hidden from the trained model"""
    films, shop = data_folder() / "ml-1m", data_folder() / "online-retail"
    tables = {
        "item_features": films / "movies.dat",
        "user_features": films / "users.dat",
        "encoding": "latin-1",
    }
    apps = {"context_col": SITUATION, "item_features": FRAPPE.with_name("meta.csv")}
    jobs = {
        "online-retail": (
            "time",
            neuralcf.read(shop / "purchases.csv.gz", item_features=shop / "products.csv"),
        ),
        "ml-1m users 1-2999": ("last", neuralcf.read(ML_1M, all_likes=True, **tables)),
        "ml-100k ratings": ("random", described_films()),
        "frappe": ("row", neuralcf.read(FRAPPE, **apps)),
    }
    for name, (by, data) in jobs.items():
        (train, test), task = inner(data, by, final), "ratings" if "ratings" in name else "ranking"
        model = neuralcf.ContextNCF(task=task).fit(train, validate_by=by)
        off = [n for n, has in available_inputs(train).items() if has and not getattr(model.settings, n)]
        print(f"{name}: switched off {', '.join(off) or 'nothing'}")
        for seen in {"time": ("exclude", "only"), "row": ("include",)}.get(by, ("exclude",)):
            hide_each(model, test, seen, "rmse" if task == "ratings" else "ndcg@10")


@contextmanager
def hiding(model: neuralcf.ContextNCF, name: str) -> Iterator[None]:
    """Within this block, the model answers without one of its inputs."""
    scorer = model.fitted.algorithm
    whole = scorer.network
    scorer.network = whole.without(name)
    try:
        yield
    finally:
        scorer.network = whole


def hide_each(model: neuralcf.ContextNCF, test: neuralcf.Interactions, seen: str, metric: str) -> None:
    whole = neuralcf.evaluate(model, test, seen=seen)
    show(f"  --seen {seen}, all inputs: {metric}", whole.metrics[metric])
    for name in [name for name in INPUTS if getattr(model.settings, name)]:
        with hiding(model, name):
            without = neuralcf.evaluate(model, test, seen=seen)
        error = (without.per_user[metric] - whole.per_user[metric]).sem()
        show(f"  without {name}", without.metrics[metric] - whole.metrics[metric], error=error)


if __name__ == "__main__":
    main(__doc__, retail, films, ratings, cold_items, frappe, inputs)
