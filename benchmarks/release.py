"""Start-up, training and serving, timed in turn with another checkout's.

git worktree add ../earlier COMMIT
NEURALCF_EARLIER=../earlier python benchmarks/release.py
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from harness import HERE, SCRATCH, command, main, show, timed
from load import request, serving
from serving import CLIENTS, for_users

import neuralcf
from neuralcf.io.datasets.named import data_folder

VERSIONS = ("earlier", "now")


@contextmanager
def running(version: str) -> Iterator[None]:
    """Make new processes import one checkout, with its bytecode cached as after `pip install`."""
    if "NEURALCF_EARLIER" not in os.environ:
        sys.exit("Set NEURALCF_EARLIER to the folder of the checkout to compare with.")
    root = Path(os.environ["NEURALCF_EARLIER"]) if version == "earlier" else HERE.parent
    with patch.dict(os.environ, PYTHONPATH=str(root / "src"), PYTHONDONTWRITEBYTECODE=""):
        yield


def in_turn(measure: Callable[[str], Any], rounds: int) -> tuple[Any, Any]:
    """Return each version's median of a figure, or of several. They alternate, since the machine drifts."""
    values: dict[str, list[Any]] = {version: [] for version in VERSIONS}
    for number in range(rounds):
        for version in VERSIONS[:: -1 if number % 2 else 1]:
            with running(version):
                values[version].append(measure(version))
    return np.median(values["earlier"], axis=0), np.median(values["now"], axis=0)


@cache
def shop_model(version: str, name: str) -> Path:
    """Train briefly on online-retail, which also compiles that version's kernels."""
    path, epochs = SCRATCH / f"{version}.{name}.ncf", {} if name == "ease" else {"epochs": 1}
    with running(version):
        command("train", "online-retail", "-m", name, "--no-validation", "-o", path, **epochs)
        command("recommend", path, "--user", 12347)
    return path


def start(final: bool, rounds: int = 5) -> None:
    """`recommend MODEL --user ID` on online-retail, over the time of `import torch`."""
    for name in ("context-ncf", "neumf", "lightgcn", "ease"):

        def ratio(version: str, name: str = name) -> float:
            seconds = command("recommend", shop_model(version, name), "--user", 12347).seconds
            return seconds / timed(sys.executable, "-c", "import torch").seconds

        earlier, now = in_turn(ratio, rounds)
        show(f"{name}, earlier", earlier)
        show(f"{name}, now", now, most=1.5)


def training(final: bool, rounds: int = 3) -> None:
    """The seconds of `train` on online-retail, with validation and, for a network, one epoch."""
    for name in ("context-ncf", "neumf", "lightgcn", "ease"):

        def seconds(version: str, name: str = name) -> float:
            shop_model(version, name)
            epochs = {} if name == "ease" else {"epochs": 1}
            return command(
                "train", "online-retail", "-m", name, "-o", SCRATCH / "timed.ncf", **epochs
            ).seconds

        earlier, now = in_turn(seconds, rounds)
        show(f"{name}, earlier", earlier)
        show(f"{name}, now", now, most=earlier)


def epoch(final: bool, rounds: int = 3) -> None:
    """The seconds of an epoch of context-ncf with the defaults: the second, as the first builds indexes."""
    shop, films = data_folder() / "online-retail", SCRATCH / "films.csv"
    sequences = pd.read_csv(data_folder() / "ml-1m-seq" / "log.csv.gz")
    times = 10**9 + sequences.pop("position")  # both checkouts can read these
    sequences.assign(time=times).to_csv(films, index=False)
    jobs = {
        "online-retail": (3.0, [shop / "purchases.csv.gz", "--item-features", shop / "products.csv"]),
        "ml-1m-seq": (1.5, [films]),
    }
    for name, (least, log) in jobs.items():

        def seconds(version: str, log: list = log) -> float:
            flags = "-m", "context-ncf", "--no-validation", "-o", SCRATCH / "timed.ncf"
            return command("train", *log, *flags, epochs=2).json["epochs"][1]["seconds"]

        earlier, now = in_turn(seconds, rounds)
        show(f"{name}, earlier", earlier)
        show(f"{name}, now", now)
        show(f"{name}, times as fast", earlier / now, least=least)


def requests(final: bool, rounds: int = 3, count: int = 2500) -> None:
    """POST /recommend a second, for known users of online-retail."""

    def rate(version: str) -> float:
        path = shop_model(version, "context-ncf")
        with serving(path) as server:
            return server.load(for_users(neuralcf.load(path).data.users.ids, count), CLIENTS).rate

    earlier, now = in_turn(rate, rounds)
    show("context-ncf, earlier", earlier)
    show("context-ncf, now", now, least=earlier)


def default_model(final: bool, rounds: int = 3, count: int = 3000) -> None:
    """The default model of online-retail with its products: the file, the shell, and a server on one core."""
    shop = data_folder() / "online-retail"
    paths = {version: SCRATCH / f"{version}.default.ncf" for version in VERSIONS}
    for version, path in paths.items():
        with running(version):
            command("train", shop / "purchases.csv.gz", "--item-features", shop / "products.csv", "-o", path)
            command("recommend", path, "--user", 12347)
            with serving(path):  # it compiles the kernels that only a server uses
                pass
    data, random = neuralcf.load(paths["now"]).data, np.random.default_rng(0)
    known = for_users(data.users.ids, count)
    with_history = [
        request("/recommend", user=user, history=data.items.ids[random.choice(data.item, 20)].tolist())
        for user in random.choice(data.users.ids, count)
    ]

    def figures(version: str) -> list[float]:
        seconds = command("recommend", paths[version], "--user", 12347).seconds
        shell = seconds / timed(sys.executable, "-c", "import torch").seconds
        with serving(paths[version], "--threads", 1) as server:
            start = sum(server.process.cpu_times()[:2])
            for thread in server.process.threads():
                os.sched_setaffinity(thread.id, [max(os.sched_getaffinity(0))])
            loads = [server.load(requests, CLIENTS) for requests in (known, with_history)]
            megabytes = server.process.memory_info().rss / 1e6
        if any(load.errors for load in loads):
            sys.exit("Some requests failed.")
        return [megabytes, start, *(load.rate for load in loads), paths[version].stat().st_size / 1e6, shell]

    earlier, now = in_turn(figures, rounds)
    targets = {
        "the server's MB after all requests": {"most": 350},
        "its CPU seconds to start": {"most": earlier[1] / 3},
        "requests a second, known users": {"least": 2.5 * earlier[2]},
        "the same with a history of 20": {"least": 2.5 * earlier[3]},
        "the file's MB": {"most": earlier[4] / 3},
        "recommend --user, over import torch": {"most": 0.6},
    }
    for (label, target), then, value in zip(targets.items(), earlier, now, strict=True):
        show(f"{label}, earlier", then)
        show(f"{label}, now", value, **target)


def overhead(final: bool, rounds: int = 3, count: int = 10_000) -> None:
    """The server's CPU microseconds for a request to `popular`, whose scores cost next to nothing."""

    def microseconds(version: str) -> float:
        command("train", "online-retail", "-m", "popular", "-o", path := SCRATCH / "popular.ncf")
        requests = for_users(neuralcf.load(path).data.users.ids, count)
        with serving(path) as server:
            return 1e6 * server.load(requests, CLIENTS).cpu_seconds / count

    earlier, now = in_turn(microseconds, rounds)
    show("popular, earlier", earlier)
    show("popular, now", now)


if __name__ == "__main__":
    main(__doc__, default_model, overhead, start, training, epoch, requests)
