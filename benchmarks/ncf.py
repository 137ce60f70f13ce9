"""The NCF family's accuracy and speed, beside RecBole."""

import os
import statistics
import sys
from pathlib import Path

from harness import (
    SCRATCH,
    command,
    main,
    official_split,
    recbole_epoch,
    show,
    show_scores,
    split_files,
    timed,
    warm_up,
)
from planted import planted

import neuralcf

MODEL = SCRATCH / "model.ncf"
FOUR_NEGATIVES = {"train_neg_sample_args": {"distribution": "uniform", "sample_num": 4}}


def train_on_ml_1m(final: bool, *flags: str) -> tuple[float, dict]:
    train, test = official_split("ml-1m-ncf", final, test_size=0.006)
    seconds = command("train", train, "-m", "neumf", *flags, "-o", MODEL).seconds
    return seconds, command("evaluate", MODEL, test, "--sampled", "ml-1m-ncf" if final else 99).json


def default(final: bool) -> None:
    """neumf with default settings on ml-1m-ncf"""
    warm_up()
    seconds, scores = train_on_ml_1m(final)
    epoch = recbole_epoch("ml-1m-ncf", "NeuMF", **FOUR_NEGATIVES)
    show_scores("neumf", scores, {"hr@10": 0.715, "ndcg@10": 0.435}, final)
    show("train, seconds", seconds)
    show("an epoch of RecBole's default NeuMF, seconds", epoch)
    show("train, in RecBole epochs", seconds / epoch, most=2)
    show(
        "top 10 for all users, seconds",
        command("recommend", MODEL, "--all", "-o", SCRATCH / "lists.csv").seconds,
        most=10,
    )


def paper(final: bool) -> None:
    """neumf --preset paper on ml-1m-ncf"""
    seconds, scores = train_on_ml_1m(final, "--preset", "paper")
    show_scores("neumf --preset paper", scores, {"hr@10": 0.67, "ndcg@10": 0.395}, final)
    show("train, seconds", seconds)


def epoch(final: bool) -> None:
    """an epoch on ml-1m-ncf at equal settings: 8 factors, 64-32-16-8, 4 negatives, Adam"""
    warm_up()
    same = {
        "mf_embedding_size": 8,
        "mlp_embedding_size": 32,
        "mlp_hidden_size": [32, 16, 8],
        "dropout_prob": 0.0,
    }
    for batch, target in ((2048, 3), (256, 4)):
        flags = "-m", "neumf", "--preset", "paper", "--no-validation", "-o", MODEL
        run = command("train", "ml-1m-ncf", *flags, batch_size=batch, epochs=2)
        ours = statistics.mean(epoch["seconds"] for epoch in run.json["epochs"])
        theirs = recbole_epoch("ml-1m-ncf", "NeuMF", train_batch_size=batch, **same, **FOUR_NEGATIVES)
        show(f"batch {batch}: neuralcf, seconds", ours)
        show(f"batch {batch}: RecBole, seconds", theirs)
        show(f"batch {batch}: times as fast", theirs / ours, least=target)


def other_logs(final: bool) -> None:
    """neumf with default settings against popular, ndcg@10 by full ranking"""
    for name in ("ml-100k", "ml-latest-small", "online-retail"):
        for by in ("random", "time" if name == "online-retail" else "last"):
            train, test = split_files(name, by, final)
            command("train", train, "-m", "neumf", "--validate-by", by, "-o", MODEL)
            scores = command("evaluate", MODEL, test).json
            show(
                f"{name}, by {by}",
                scores["metrics"]["ndcg@10"],
                least=scores["baselines"]["popular"]["ndcg@10"],
            )


def finishing(final: bool) -> None:
    """ndcg@10 of the closing passes over all rows, as a share of that of fitting again on all rows"""
    for name, by in (("ml-100k", "random"), ("online-retail", "random"), ("online-retail", "time")):
        train, test = map(neuralcf.read, split_files(name, by, final))
        finished, again = [], []
        for seed in range(3):
            model = neuralcf.NeuMF().fit(train, validate_by=by, seed=seed)
            finished.append(neuralcf.evaluate(model, test).metrics["ndcg@10"])
            model = neuralcf.NeuMF().fit(train, validation=False, seed=seed)
            again.append(neuralcf.evaluate(model, test).metrics["ndcg@10"])
        show(f"{name}, by {by}, mean of 3 seeds", sum(finished) / sum(again), least=0.98)


def scale(final: bool) -> None:
    """one epoch of default neumf on generated logs, whole command"""
    warm_up()
    per_row = []
    for millions in (1, 10):
        log = SCRATCH / "log.parquet"
        planted(100_000 * millions, 10_000 * millions, 1_000_000 * millions).to_parquet(log)
        run = command("train", log, "-m", "neumf", "-o", MODEL, epochs=1)
        per_row.append((run.seconds / millions, run.json["epochs"][0]["seconds"] / millions))
        show(f"{millions} million rows: seconds", run.seconds)
        show(f"{millions} million rows: seconds in the epoch", run.json["epochs"][0]["seconds"])
        show(f"{millions} million rows: peak GB", run.gigabytes, most=4)
    show("time per row, large over small", per_row[1][0] / per_row[0][0], most=2)
    show("the same for the epoch alone", per_row[1][1] / per_row[0][1], most=2)


def start(final: bool) -> None:
    """a first run with nothing compiled, a second run, and --help"""
    cache = Path(os.environ.setdefault("NUMBA_CACHE_DIR", str(SCRATCH / "compiled")))
    written = []
    for run in ("first", "second"):
        seconds = command("train", "online-retail", "-m", "context-ncf", "-o", MODEL).seconds
        seconds += command("recommend", MODEL, "--user", "12347").seconds
        show(f"{run} train and recommend on online-retail, seconds", seconds, most=60)
        written.append({(file, file.stat().st_mtime_ns) for file in cache.rglob("*.nbc")})
    del os.environ["NUMBA_CACHE_DIR"]
    show("kernels compiled by the first run", len(written[0]))
    show("kernels compiled by the second run", len(written[1] - written[0]), most=0)
    helps = [timed(sys.executable, "-m", "neuralcf", "--help").seconds for _ in range(5)]
    show("--help, median seconds", statistics.median(helps), most=0.5)


if __name__ == "__main__":
    main(__doc__, default, paper, epoch, other_logs, finishing, scale, start)
