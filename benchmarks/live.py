"""The default model as a live site would serve it, beside live counts, and what being live costs.

Each log keeps only its users, items and times. Its latest tenth is replayed, as `evaluate --replay` does.
"""

import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from blend import DATA, split
from harness import SCRATCH, main, show

import neuralcf
from neuralcf.experiments.replay import MOST_REQUESTS, Requests
from neuralcf.models.live import live_trending

METRIC = "ndcg@10"
SHOP = "online-retail"


def bare_log(name: str) -> neuralcf.Interactions:
    """Return a log's users, items and times, with every row as a like."""
    source = name if name in ("ml-100k", SHOP) else DATA / name / "log.csv.gz"
    return neuralcf.read(neuralcf.read(source, all_likes=True).to_frame()[["user", "item", "time"]])


@cache
def trained(name: str, final: bool) -> tuple[Path, neuralcf.Interactions, float]:
    """Return the file of the default model of a log's early rows, the later rows, and the CPU seconds."""
    train, test = split(bare_log(name), "time", final)
    started = time.process_time()
    neuralcf.train(train, threads=1).save(path := SCRATCH / f"{name}-{final}.ncf")
    return path, test, time.process_time() - started


def best_trend(model: neuralcf.Recommender, test: neuralcf.Interactions, days: float) -> tuple[float, float]:
    """Return the best score of live trending at four half-lives around one, and that half-life in days.

    The requests are those that `evaluate` asks, so this baseline is tuned on the test itself.
    """
    (requests,) = Requests.of([model.fitted.data], test, "exclude", 0, MOST_REQUESTS)
    state, half_lives = requests.new_state(model.fitted.learned), [days * n for n in (1 / 4, 1 / 2, 2, 4)]
    counts = [live_trending(state, requests.replay.data, one) for one in half_lives]
    lists, _ = requests.lists(state, None, counts, 10)
    scores = [requests.targets.score_lists(one, [10]).means[METRIC] for one in lists[1:]]
    return max(zip(scores, half_lives, strict=True))


def replay(name: str, final: bool, least: float | None = None, over_trend: float | None = None) -> None:
    """Train on a log's early rows, and show the scores of a replay of the rest."""
    path, test, training = trained(name, final)
    model, started = neuralcf.load(path), time.process_time()
    result = neuralcf.evaluate(model, test, replay=True)
    seconds, score = time.process_time() - started, result.metrics[METRIC]
    show(f"requests, of {result.users + result.unasked_requests:,}", result.users)
    show(f"live blend, {METRIC}", score, least if final else None, error=result.standard_errors[METRIC])
    for baseline, metrics in result.baselines.items():
        show(f"live {baseline}", metrics[METRIC])
    trend, days = max(
        (result.baselines["trending"][METRIC], result.half_life), best_trend(model, test, result.half_life)
    )
    show(f"the best live trend, at a half-life of {24 * days:g} hours", trend)
    show("the blend over that", score / trend, over_trend if final else None)
    show("CPU seconds of training", training)
    show("CPU seconds of the replay", seconds)


def deskdrop(final: bool) -> None:
    """deskdrop: articles read inside a company"""
    replay("deskdrop", final, 0.58)


def films(final: bool) -> None:
    """ml-100k"""
    replay("ml-100k", final, 0.14)


def retail(final: bool) -> None:
    """online-retail"""
    replay(SHOP, final, 0.12)


def globo(final: bool) -> None:
    """all of globo: clicks on a news site"""
    replay("globo", final, over_trend=1.08)


def cpu_seconds(job: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.process_time()
    job(*arguments, **options)
    return time.process_time() - started


def cost(final: bool, requests: int = 300) -> None:
    """On one thread: `record`, a live request over a frozen one, and a day's `update` over training"""
    warnings.simplefilter("ignore", neuralcf.NeuralCFWarning)
    for name in ("deskdrop", SHOP):
        path, test, training = trained(name, final)
        model, later = neuralcf.load(path), test.to_frame().sort_values("time", kind="stable")
        show_recording(name, model, later)
        show_requests(name, model, later, requests)
        day = later[later["time"] < later["time"].min() + pd.Timedelta(days=1)]
        share = cpu_seconds(model.update, day, threads=1) / training
        show(f"{name}, an update with a day's {len(day):,} rows, over training", share)


def show_recording(name: str, model: neuralcf.Recommender, later: pd.DataFrame) -> None:
    """Record mappings with ids and ISO times in batches of 1,000, while the trends are in use."""
    events = later.assign(time=later["time"].map(pd.Timestamp.isoformat), id=later.index).to_dict("records")
    live = neuralcf.Live(model)
    live.record(events[:10])
    live.recommend(history=(), threads=1)
    seconds = sum(cpu_seconds(live.record, events[n : n + 1000]) for n in range(10, len(events), 1000))
    show(f"{name}, events recorded a second", (len(events) - 10) / seconds, least=20_000)


def show_requests(name: str, model: neuralcf.Recommender, later: pd.DataFrame, count: int) -> None:
    """Ask for known users' lists, each straight after that user's event, which outdates the live counts."""
    rows = np.flatnonzero(later["user"].isin(model.data.users.ids))[-count - 20 :]
    live, done, seconds = neuralcf.Live(model), 0, []
    for number, row in enumerate(rows):
        live.record(later[done : row + 1])
        done, user = row + 1, later["user"].iloc[row]
        turn = 1 if number % 2 else -1  # the second of the two finds the processor's caches warm
        seconds.append([cpu_seconds(one.recommend, user, threads=1) for one in (live, model)[::turn]][::turn])
    of_live, of_frozen = np.mean(seconds[20:], axis=0)
    show(f"{name}, milliseconds of a frozen request", 1000 * of_frozen)
    show(f"{name}, a live request over that", of_live / of_frozen, most=1.5)


if __name__ == "__main__":
    main(__doc__, deskdrop, films, retail, cost, globo)
