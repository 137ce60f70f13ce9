"""A live server on each database: its lists, its speed, its start, and a soak with faults.

The load generator and PostgreSQL run on the same cores as the servers. PostgreSQL waits for the disk at each
commit, as SQLite does.
"""

import json
import resource
import shutil
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from http.client import HTTPConnection, HTTPException
from itertools import count, cycle, takewhile
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pandas as pd
from harness import HERE, SCRATCH, main, show
from live import trained
from load import Server, request, serving

import neuralcf
from neuralcf.io.datasets.named import data_folder
from neuralcf.store import open_store
from neuralcf.store.rows import StoredEvent

sys.path.append(str(HERE.parent / "tests"))
from databases import postgresql_server

DESKDROP = data_folder() / "deskdrop" / "log.csv.gz"


@cache
def deskdrop() -> tuple[Path, pd.DataFrame]:
    """The default model of deskdrop's first nine tenths, and the later rows with their types and sessions."""
    path, log = trained("deskdrop", final=True)[0], pd.read_csv(DESKDROP, dtype=str).astype({"time": int})
    is_later = log["time"] > neuralcf.load(path).data.time.max() // 10**6
    return path, log[is_later].sort_values("time", kind="stable")


def stores() -> Iterator[tuple[str, str, Any]]:
    """Yield the name and the location of a new store in each database, and PostgreSQL's controls."""
    yield "SQLite", f"{mkdtemp(dir=SCRATCH)}/events.db", None
    with postgresql_server(syncs=True) as database:
        yield "PostgreSQL", database.url, database


def random_events(model: Path, size: int, users: int = 50_000) -> list[dict[str, str]]:
    """Events of many visitors, whose items are as popular as in the model's log."""
    data, random = neuralcf.load(model).data, np.random.default_rng(0)
    items, visitors = data.items.ids[random.choice(data.item, size)], random.integers(users, size=size)
    return [
        {"user": f"v{user}", "item": item, "event": "view", "id": random.bytes(16).hex()}
        for user, item in zip(visitors.tolist(), items, strict=True)
    ]


def replay(final: bool, instants: int = 1000) -> None:
    """deskdrop's last tenth over HTTP and through `Live`, with a list before some of its instants."""
    model, later = deskdrop()
    groups = [rows.dropna(axis=1).to_dict("records") for _, rows in later.groupby(["time", "user"])]
    warnings.filterwarnings("ignore", ".* unknown user")
    live, messages, expected, step = neuralcf.Live(model), [], [], len(groups) // instants
    for first in range(0, len(groups) - step, step):
        live.record(events := [event for group in groups[first : first + step] for event in group])
        user, at = groups[first + step][0]["user"], groups[first + step][0]["time"]
        messages += [request("/events", events=events), request("/recommend", user=user, at=at)]
        expected.append(live.recommend(user, at=at)["item"].tolist())
    for name, store, _ in stores():
        with serving(model, "--store", store) as server:
            answers = server.load(messages, 1, keep=True).answers[1::2]
        lists = [[entry["item"] for entry in json.loads(answer)["items"]] for answer in answers]
        same = sum(one == other for one, other in zip(lists, expected, strict=True))
        show(f"{name}, lists of {len(lists):,} that are the same", same, least=len(lists))


def speed(final: bool, seconds: float = 3, rounds: int = 3) -> None:
    """Events a second, and lists a second with and without 200 events a second. One worker."""
    model, _ = deskdrop()
    events, users = random_events(model, 60_000), neuralcf.load(model).data.users.ids
    batches = [request("/events", events=events[first : first + 1000]) for first in range(0, 50_000, 1000)]
    singles = [request("/events", events=[event]) for event in events[50_000:]]
    lists = [request("/recommend", user=user) for user in users]

    def for_a_while(messages: list[bytes]) -> Iterator[bytes]:
        end = time.perf_counter() + seconds
        return takewhile(lambda _: time.perf_counter() < end, cycle(messages))

    for name, store, _ in stores():
        with serving(model, "--store", store) as server, ThreadPoolExecutor(8) as pool:
            started, load = time.perf_counter(), server.load(batches, 2)
            while server.ask("/info")["serving"]["store"]["events"] < 50_000 and not load.errors:
                time.sleep(0.01)
            rate = 50_000 / (time.perf_counter() - started)
            show(f"{name}, events a second in batches, until they are in use", rate, least=10_000)
            one_by_one = server.load(singles[:4000], 16)
            show(f"{name}, events a second one at a time from 16 clients", one_by_one.rate, least=500)
            show(f"{name}, in batches, for each of the server's CPU seconds", 50_000 / load.cpu_seconds)
            show(f"{name}, one at a time, for each of them", 4000 / one_by_one.cpu_seconds)
            show(f"{name}, errors", load.errors + one_by_one.errors, most=0)
            waiting, rates = iter(singles[4000:]), []
            for _ in range(rounds):
                alone = server.load(for_a_while(lists), 8).rate
                beside = [pool.submit(server.load, paced(waiting, 25, seconds, n / 8), 1) for n in range(8)]
                busy = server.load(for_a_while(lists), 8).rate
                rates.append((alone, busy, sum(len(one.result().milliseconds) for one in beside) / seconds))
            alone, busy, arriving = np.mean(rates, axis=0)
            show(f"{name}, lists a second with no events", alone)
            show(f"{name}, with {arriving:.0f} events a second, as a share of that", busy / alone, least=0.7)


def paced(messages: Iterator[bytes], rate: float, seconds: float, phase: float) -> Iterator[bytes]:
    """Yield messages at a steady rate, until the time is up."""
    started = time.perf_counter()
    for number in range(int(rate * seconds)):
        time.sleep(max(started + (number + phase) / rate - time.perf_counter(), 0))
        if time.perf_counter() < started + seconds:
            yield next(messages)


def start(final: bool, size: int = 1_000_000) -> None:
    """From the command to the first list, with a million events that the model lacks."""
    model, _ = deskdrop()
    now, events = time.time_ns() // 1000, random_events(model, size)
    for name, store, _ in stores():
        with closing(open_store(store)) as opened:
            for first in range(0, size, 100_000):
                part = enumerate(events[first : first + 100_000], first - size)
                rows = [
                    StoredEvent(one["item"], one["user"], None, None, now + n * 10**5, "view")
                    for n, one in part
                ]
                opened.add_events([rows])
        started = time.perf_counter()
        with serving(model, "--store", store) as server:
            assert not server.load([request("/recommend", user="v1")], 1).errors
            show(f"{name}, seconds", time.perf_counter() - started, most=15)
            show(f"{name}, the server's CPU seconds", sum(server.process.cpu_times()[:2]))
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            show(f"{name}, peak GB", int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9, most=1)
            show(f"{name}, events in memory", server.ask("/info")["serving"]["store"]["events"], least=size)


def send(servers: Iterator[Server], method: str, path: str, refusals: Counter[Any], **fields: Any) -> Any:
    """Send a request to one server after another until it is acknowledged, as a client should."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with closing(HTTPConnection("127.0.0.1", next(servers).port, timeout=60)) as connection:
            try:
                connection.request(method, path, json.dumps(fields) if fields else None)
                if (response := connection.getresponse()).status == 200:
                    return json.load(response)
                refusals[response.status] += 1
            except (OSError, HTTPException):
                refusals["no answer"] += 1
        time.sleep(0.1)
    raise TimeoutError(f"{method} {path} was never acknowledged: {refusals}")


@contextmanager
def full_disk(store: str, servers: list[Server]) -> Iterator[None]:
    """Make writes fail: for SQLite by a limit of 0 on the size of files, for PostgreSQL by its own error."""
    if not store.startswith("postgresql"):
        workers = [worker for server in servers for worker in server.process.children()]
        for worker in workers:
            worker.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        yield
        for worker in workers:
            worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        return
    with closing(open_store(store)) as opened:
        with opened.database.writing() as connection:
            connection.exec_driver_sql(
                "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS "
                "'BEGIN RAISE disk_full; END'; "
                "CREATE TRIGGER full_disk AFTER INSERT ON neuralcf_events EXECUTE FUNCTION full_disk()"
            )
        yield
        with opened.database.writing() as connection:
            connection.exec_driver_sql("DROP FUNCTION full_disk CASCADE")


def soak(final: bool) -> None:
    """Two servers of two workers, with kills, a restart of PostgreSQL, a full disk, swaps and a rollback."""
    first = neuralcf.train("demo", "itemknn", validation=False)
    for name, store, database in stores():
        first.save(path := Path(mkdtemp(dir=SCRATCH)) / "model.ncf")
        shutil.copy(path, backup := path.with_name("first.ncf"))
        with ExitStack() as stack:
            servers = [stack.enter_context(serving(path, "--store", store, "--workers", 2)) for _ in range(2)]
            soak_servers(name, store, database, path, backup, servers)


def soak_servers(
    name: str, store: str, database: Any, path: Path, backup: Path, servers: list[Server]
) -> None:
    first, refusals, stopping = neuralcf.load(backup), Counter[Any](), threading.Event()
    items, any_server, deleted = first.data.items.ids, cycle(servers), ["u3", "u4", "u5"]

    def write(client: int) -> set[str]:
        acknowledged = set()
        for number in takewhile(lambda _: not stopping.wait(0.1), count()):
            events = [
                {
                    "user": f"c{client}-{number % 20}",
                    "item": items[(number + n) % 240],
                    "id": f"{client}-{number}-{n}",
                }
                for n in range(5)
            ]
            send(any_server, "POST", "/events", refusals, events=events)
            acknowledged |= {event["id"] for event in events}
        return acknowledged

    def delete(user: str) -> None:
        event = {"user": user, "item": items[0], "id": f"of {user}"}
        send(any_server, "POST", "/events", refusals, events=[event])
        send(any_server, "DELETE", f"/users/{user}", refusals)
        send(any_server, "POST", "/events", refusals, events=[event])  # a late retry

    def settled(model: Any) -> list[dict[str, Any]]:
        """Wait until many connections in a row, and so all workers, have a model. Return their states."""
        states: list[dict[str, Any]] = []
        while len(states) < 40:
            info = send(any_server, "GET", "/info", refusals)
            states = [*states, info["serving"]] if info["model_id"] == model.fitted.model_id else []
            time.sleep(0 if states else 0.2)
        return states

    def update() -> Any:
        with warnings.catch_warnings(action="ignore"):  # the demo log ends long before today
            (model := neuralcf.load(path).update(store=store, threads=1)).save(path)
        return model

    def still_served() -> int:
        answers = [
            send(any_server, "POST", "/recommend", refusals, user=user, seen="only") for user in deleted * 8
        ]
        return sum(bool(answer["items"]) for answer in answers)

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, client) for client in range(4)]
        try:
            delete(deleted[0])
            servers[0].process.children()[0].kill()
            settled(update())
            if database is not None:
                database.stop()
                time.sleep(2)
                database.start()
            delete(deleted[1])
            with full_disk(store, servers):
                time.sleep(2)
            servers[1].process.children()[0].kill()
            settled(update())
            delete(deleted[2])
            time.sleep(1)
            back = still_served()
            shutil.copy(backup, path.with_name("rollback")).replace(path)
            settled(first)
        finally:
            stopping.set()
        acknowledged = set().union(*(writer.result() for writer in writers))
    time.sleep(1)
    in_memory, back = {state["store"]["events"] for state in settled(first)}, back + still_served()
    last = update()
    in_memory_after, back = {state["store"]["events"] for state in settled(last)}, back + still_served()
    with closing(open_store(store)) as opened:
        stored = Counter(event.id for part, _ in opened.events(0, opened.position()) for event in part)
    logged = (~np.isin(first.data.users.ids[first.data.user], deleted)).sum()
    show(f"{name}, events acknowledged, after refusals of {dict(refusals)}", len(acknowledged))
    stored.subtract(acknowledged)
    show(f"{name}, lost or extra in the store", sum(map(abs, stored.values())), most=0)
    show(
        f"{name}, in a worker after the rollback", max(abs(n - len(acknowledged)) for n in in_memory), most=0
    )
    wrong = abs(len(last.data) - logged - len(acknowledged)) + max(in_memory_after)
    show(f"{name}, in the last model and its workers", wrong, most=0)
    show(
        f"{name}, deleted users who came back",
        back + sum(user in last.data.users for user in deleted),
        most=0,
    )


if __name__ == "__main__":
    main(__doc__, replay, speed, start, soak)
