"""Every model's accuracy on the papers' data, iALS's speed beside implicit's, and a whole comparison."""

import os
import time

import numpy as np
from harness import SCRATCH, als, command, main, official_split, show, split_files, warm_up

import neuralcf
from neuralcf.data.query import Query
from neuralcf.ranking.scores import Reranked

PUBLISHED = {"ease": 0.719, "ials": 0.730, "itemknn": 0.669, "popular": 0.453}


def scored(name: str, data: str, final: bool, preset: str | None = None) -> tuple[str, object]:
    """A label with the training time, and the evaluation under the protocol of that data's paper."""
    sampled = data == "ml-1m-ncf"
    train, test = official_split(data, final, 0.006 if sampled else 0.1)
    model = neuralcf.train(train, name, preset=preset)
    how = {"sampled": data if final else 99} if sampled else {"k": 20}
    scores = neuralcf.evaluate(model, test, **how)
    ndcg = scores.metrics["ndcg@10" if sampled else "ndcg@20"]
    return f"{name} ({model.info()['seconds']:.0f} s, ndcg {ndcg:.4f})", scores


def published(final: bool) -> None:
    """the published settings on ml-1m-ncf: hr@10, to be within .006"""
    for name, figure in PUBLISHED.items():
        label, scores = scored(name, "ml-1m-ncf", final, None if name == "popular" else "paper")
        show(label, scores.metrics["hr@10"], *((figure - 0.006, figure + 0.006) if final else ()))


def defaults(final: bool) -> None:
    """every personalised model with default settings on ml-1m-ncf: hr@10"""
    for name in [
        model["name"] for model in neuralcf.info()["models"] if "personalised" in model["abilities"]
    ]:
        label, scores = scored(name, "ml-1m-ncf", final)
        least = (0.69 if name in ("eals", "bpr") else 0.55) if final else None
        show(label, scores.metrics["hr@10"], least, error=scores.standard_errors["hr@10"])


def rank_by_product(model: neuralcf.Recommender) -> None:
    """Make a reranker's lists from the dot product of its embeddings, leaving its layers out."""
    scorer = model.fitted.algorithm

    def product(query: Query, items: np.ndarray | None) -> np.ndarray:
        scores = scorer.approximate_scores(query, None)
        return scores if items is None else np.take_along_axis(scores, np.atleast_2d(items), axis=1)

    scorer.for_lists = lambda: Reranked(product, product, model.settings.shortlist)


def rerankers(final: bool) -> None:
    """what the layers of cmn and convncf add to a dot product on ml-100k: ndcg@10 on a random tenth"""
    train, test = map(neuralcf.read, split_files("ml-100k", "random", final))

    def by_user(model: neuralcf.Recommender) -> np.ndarray:
        return neuralcf.evaluate(model, test).per_user["ndcg@10"].to_numpy()

    for name in ("cmn", "convncf"):
        model = neuralcf.train(train, name, validate_by="random")
        whole = by_user(model)
        show(f"{name} ({model.info()['seconds']:.0f} s)", whole.mean())
        start = by_user(neuralcf.BPR(factors=model.settings.factors).fit(train, validate_by="random"))
        rank_by_product(model)
        for label, other in (("bpr of its width", start), ("its own embeddings' product", by_user(model))):
            gains = whole - other
            show(f"{name}, less {label}", gains.mean(), error=gains.std() / len(gains) ** 0.5)


def graph_filter(final: bool) -> None:
    """graph-filter on Gowalla: recall@20. `neuralcf reproduce ngcf --study main` gives the other models"""
    label, scores = scored("graph-filter", "gowalla", final)
    show(
        label,
        scores.metrics["recall@20"],
        0.190 if final else None,
        error=scores.standard_errors["recall@20"],
    )


def ials_speed(final: bool) -> None:
    """ials beside implicit's ALS, at the same width and 15 sweeps: the best of two fits"""
    neuralcf.train("demo", "ials", validation=False)
    for name, factors in (("ml-1m-ncf", 64), ("ml-1m-ncf", 192), ("gowalla", 64)):
        data, ours = neuralcf.read(name), []
        theirs = min(fit["fit"] for fit in als(data, [{"factors": factors, "iterations": 15}] * 2))
        for _ in range(2):
            started = time.perf_counter()
            neuralcf.IALS(factors=factors, epochs=15).fit(data, validation=False)
            ours.append(time.perf_counter() - started)
        show(
            f"{name}, {factors} factors: {min(ours):.2f} s over implicit's {theirs:.2f}",
            min(ours) / theirs,
            most=1.25,
        )


def compare(final: bool) -> None:
    """compare with no options on online-retail, with its report and nothing cached"""
    warm_up()
    os.environ["XDG_CACHE_HOME"] = str(SCRATCH)
    run = command("compare", "online-retail", "--report", SCRATCH / "report.html")
    show("seconds", run.seconds, most=600)


if __name__ == "__main__":
    main(__doc__, published, defaults, rerankers, graph_filter, ials_speed, compare)
