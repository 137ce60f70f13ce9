"""The graph models' accuracy and speed, beside RecBole and implicit."""

import statistics
import time
from functools import cache

from harness import (
    SCRATCH,
    als,
    command,
    main,
    official_split,
    recbole_epoch,
    show,
    show_scores,
    split_files,
    warm_up,
)
from planted import planted

import neuralcf

MODEL = SCRATCH / "model.ncf"


@cache
def peer_epoch() -> float:
    seconds = recbole_epoch("gowalla", "NGCF", batches=25, train_batch_size=2048)
    show("an epoch of RecBole's NGCF, scaled from 25 batches, seconds", seconds)
    return seconds


def on_gowalla(final: bool, model: str, recall: float, ndcg: float | None, *flags: str) -> None:
    warm_up(model)
    train, test = official_split("gowalla", final)
    run = command("train", train, "-m", model, *flags, "-o", MODEL)
    show_scores(
        model, command("evaluate", MODEL, test, "-k", 20).json, {"recall@20": recall, "ndcg@20": ndcg}, final
    )
    show("train, seconds", run.seconds)
    show("train, in RecBole epochs", run.seconds / peer_epoch(), most=1)
    show("peak GB", run.gigabytes, most=2)


def ngcf(final: bool) -> None:
    """ngcf with default settings on Gowalla"""
    on_gowalla(final, "ngcf", 0.165, 0.138)


def lightgcn(final: bool) -> None:
    """lightgcn with default settings on Gowalla, and its top 20 for all users"""
    on_gowalla(final, "lightgcn", 0.180, 0.150)
    model = neuralcf.load(MODEL)
    started = time.perf_counter()
    model.recommend(k=20)
    ours = time.perf_counter() - started
    theirs = als(model.data, [{"factors": 64, "iterations": 1}], k=20)[0]["recommend"]
    show("top 20 for all users: implicit, seconds", theirs)
    show("top 20 for all users: neuralcf, seconds", ours, most=theirs)


def softmax(final: bool) -> None:
    """ngcf and lightgcn with --preset softmax on Gowalla; lightgcn also on every row, as it is published"""
    on_gowalla(final, "ngcf", 0.172, None, "--preset", "softmax")
    on_gowalla(final, "lightgcn", 0.183, None, "--preset", "softmax")
    on_gowalla(final, "lightgcn", 0.183, None, "--preset", "softmax", "--no-validation")


def epoch(final: bool) -> None:
    """an NGCF epoch on Gowalla at equal settings: BPR, batch 2,048, 3 layers, dropout 0.1"""
    warm_up("ngcf")
    flags = "-m", "ngcf", "--preset", "paper", "--no-validation", "-o", MODEL
    ours = command("train", "gowalla", *flags, batch_size=2048, epochs=1).json["epochs"][0]["seconds"]
    show("neuralcf, seconds", ours)
    show("times as fast", peer_epoch() / ours, least=4)


def other_logs(final: bool) -> None:
    """default settings on other logs, ndcg@10 by full ranking on a random tenth"""
    for name in ("ml-1m-ncf", "online-retail"):
        train, test = split_files(name, "random", final)
        for model in ("lightgcn", "ngcf"):
            seconds = command("train", train, "-m", model, "--validate-by", "random", "-o", MODEL).seconds
            scores = command("evaluate", MODEL, test).json
            popular = scores["baselines"]["popular"]["ndcg@10"]
            show(f"{name}, {model} ({seconds:.0f} s)", scores["metrics"]["ndcg@10"], least=popular)


def negatives(final: bool) -> None:
    """each loss and sampler with lightgcn on ml-100k, ndcg@10 by full ranking on a random tenth"""
    train, test = map(neuralcf.read, split_files("ml-100k", "random", final))
    trials = [
        {"loss": "softmax", "sampler": name} for name in ("popular", "unconsumed", "random", "in-batch")
    ]
    trials += [{"loss": "softmax", "sampler": name, "logq": False} for name in ("popular", "in-batch")]
    trials += [{"loss": name} for name in ("bsl", "log", "probit", "squared")]
    samplers = "unconsumed", "random", "popular", "hard", "mixgcf", "dens"
    for settings in trials + [{"loss": "bpr", "sampler": name} for name in samplers]:
        model = neuralcf.LightGCN(**settings).fit(train, validate_by="random")
        scores, s = neuralcf.evaluate(model, test), model.settings
        label = f"{s.loss}, {s.sampler}{', logq' * s.logq} ({model.info()['seconds']:.0f} s)"
        show(label, scores.metrics["ndcg@10"], error=scores.standard_errors["ndcg@10"])


def scale(final: bool) -> None:
    """an epoch with default settings on generated graphs of Gowalla's size, and of ten times that"""
    for model in ("lightgcn", "ngcf"):
        warm_up(model)
        seconds, gigabytes = [], []
        for times in (1, 10):
            log = SCRATCH / "log.parquet"
            planted(29_858 * times, 40_981 * times, 810_128 * times).to_parquet(log)
            run = command("train", log, "-m", model, "--no-validation", "-o", MODEL, epochs=1)
            seconds.append(statistics.mean(epoch["seconds"] for epoch in run.json["epochs"]))
            gigabytes.append(run.gigabytes)
            show(f"{model}, {run.json['interactions']:,} edges: seconds", seconds[-1])
            show(f"{model}, {run.json['interactions']:,} edges: peak GB", gigabytes[-1])
        show(f"{model}: time, large over small", seconds[1] / seconds[0])
        show(f"{model}: memory, large over small", gigabytes[1] / gigabytes[0])


if __name__ == "__main__":
    main(__doc__, ngcf, lightgcn, softmax, epoch, other_logs, negatives, scale)
