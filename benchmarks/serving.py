"""The server's speed on a real shop, and its memory over swaps.

The load generator runs on the same cores as the server.
"""

import shutil
import time
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from harness import SCRATCH, command, main, show
from load import Load, request, serving

import neuralcf

CLIENTS = 8


@cache
def retail() -> Path:
    command("train", "online-retail", "-o", path := SCRATCH / "retail.ncf")
    return path


def for_users(ids: np.ndarray, count: int, **fields: object) -> list[bytes]:
    """Every user in turn, in a random order. The server caches no answer."""
    users = islice(cycle(np.random.default_rng(0).permutation(ids)), count)
    return [request("/recommend", user=user, **fields) for user in users]


def show_load(
    label: str, load: Load, rate: float | None = None, median: float | None = None, tail: float | None = None
) -> None:
    show(f"{label}, requests a second", load.rate, least=rate)
    show(f"{label}, median ms", np.median(load.milliseconds), most=median)
    show(f"{label}, 99% under ms", np.quantile(load.milliseconds, 0.99), most=tail)
    show(f"{label}, server CPU ms a request", 1000 * load.cpu_seconds / len(load.milliseconds))
    if load.errors:
        show(f"{label}, errors", load.errors, most=0)


def throughput(final: bool, count: int = 10_000) -> None:
    """POST /recommend for the default model of online-retail, with GET /health beside it."""
    data, random = neuralcf.load(retail()).data, np.random.default_rng(0)
    users, chances = data.users.ids, data.popularity / data.popularity.sum()
    histories = [
        request("/recommend", history=random.choice(data.items.ids, 20, replace=False, p=chances).tolist())
        for _ in range(count // 5)
    ]
    with serving(retail()) as server:
        show_load("GET /health", server.load([request("/health")] * count, CLIENTS))
        show_load("known user", server.load(for_users(users, count), CLIENTS), rate=500, tail=40)
        show_load("known user, one client", server.load(for_users(users, count // 10), 1))
        dated = for_users(users, count // 5, at="2011-12-10 20:00")
        show_load("known user at a date and time", server.load(dated, CLIENTS))
        show_load("history of 20 items", server.load(histories, CLIENTS), median=30)


def workers(final: bool, count: int = 6000, rounds: int = 3) -> None:
    """Two workers beside one, taking turns."""
    asked = for_users(neuralcf.load(retail()).data.users.ids, count)
    with serving(retail()) as one, serving(retail(), "--workers", 2) as two:
        rates = np.array([[server.load(asked, 32).rate for server in (one, two)] for _ in range(rounds)])
        show("one worker, requests a second", rates[:, 0].mean())
        show("two workers, requests a second", rates[:, 1].mean())
        ratios = rates[:, 1] / rates[:, 0]
        show("two over one", ratios.mean(), least=1.5, error=ratios.std(ddof=1) / rounds**0.5)
        processes = {"one worker": one.process, "the supervisor of two": two.process}
        workers = sorted(two.process.children(), key=lambda child: child.memory_full_info().uss)
        processes |= {"the worker that loaded the model": workers[1], "the further worker": workers[0]}
        for name, process in processes.items():
            memory = process.memory_full_info()
            show(f"{name}, MB", memory.rss / 1e6)
            show(f"{name}, MB of its own", memory.uss / 1e6, most=150 if process is workers[0] else None)


def swaps(final: bool, count: int = 100_000, times: int = 20) -> None:
    """The model file is replaced again and again under load."""
    model, live, other = neuralcf.load(retail()), SCRATCH / "live.ncf", SCRATCH / "other.ncf"
    users = model.data.users.ids
    model.update(forget_user=users[:10]).save(other)
    shutil.copy(retail(), live)
    loads, megabytes, asked = [], [], for_users(users, count // times)
    with serving(live) as server:
        for swap, source in enumerate(islice(cycle([other, retail()]), times), 1):
            Path(shutil.copy(source, SCRATCH / "next.ncf")).replace(live)
            loads.append(server.load(asked, CLIENTS))
            while (state := server.ask("/info")["serving"])["swaps"] < swap and not state["problems"]:
                loads.append(server.load(asked[:200], CLIENTS))  # no swap goes without load
            time.sleep(1)  # the old model is let go just after
            megabytes.append(server.process.memory_info().rss / 1e6)
    milliseconds = np.concatenate([load.milliseconds for load in loads])
    show("requests", len(milliseconds), least=count)
    show("swaps", state["swaps"], least=times)
    show("errors", sum(load.errors for load in loads), most=0)
    show("99% under ms", np.quantile(milliseconds, 0.99))
    show("the slowest, ms", milliseconds.max())
    print("MB after each swap:", *(f"{size:.0f}" for size in megabytes))
    quarter = max(times // 4, 1)
    growth = np.mean(megabytes[-quarter:]) / np.mean(megabytes[:quarter])
    show("memory in the last quarter of the swaps, over that in the first", growth, most=1.05)


if __name__ == "__main__":
    main(__doc__, throughput, workers, swaps)
