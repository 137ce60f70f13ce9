"""A nightly job on online-retail: what the gate stops and lets through, and a soak beside the server."""

import json
import shutil
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from copy import copy
from functools import cache, partial
from itertools import cycle, takewhile

import numpy as np
import pandas as pd
from harness import SCRATCH, command, main, show
from load import request, serving

import neuralcf

NIGHTS = 30
FAULTS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "shuffled items": lambda log: log.assign(item=np.random.default_rng(0).permutation(log["item"])),
    "item ids in a new format": lambda log: log.assign(item="SKU-" + log["item"].astype(str)),
    "user ids in a new format": lambda log: log.assign(user="C" + log["user"].astype(str)),
}
FAULTS_OF_A_WHOLE_EXPORT = FAULTS | {
    "a cut-off export": lambda log: log[: int(0.9 * len(log))],
    "half the catalogue gone": lambda log: log[pd.factorize(log["item"])[0] % 2 == 0],
}


@cache
def nights() -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The log without its last 30 trading days, and each of those."""
    log = (
        neuralcf.read("online-retail").to_frame()[["user", "item", "time"]].sort_values("time", kind="stable")
    )
    days = [rows for _, rows in log.groupby(log["time"].dt.date)]
    return pd.concat(days[:-NIGHTS]), days[-NIGHTS:]


def is_rejected(step: Callable[[], object]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            step()
    except neuralcf.Rejected:
        return True
    return False


def updates(final: bool) -> None:
    """The default model is updated with each day, and offered that day spoiled on every fifth."""
    log, days = nights()
    model, passed, stopped = neuralcf.train(log, settings={"epochs": 3}), 0, dict.fromkeys(FAULTS, 0)
    for night, day in enumerate(days):
        for name, spoil in FAULTS.items() if night % 5 == 0 else ():
            stopped[name] += is_rejected(partial(copy(model).update, spoil(day), gate=True))
        passed += not is_rejected(partial(model.update, day, gate=True))
    show("ordinary nights that pass", passed, least=NIGHTS)
    for name, count in stopped.items():
        show(f"nights of {name} that are stopped", count, least=NIGHTS // 5)


def drift(final: bool, count: int = 60, tested: int = 15) -> None:
    """The default model after sixty daily updates, against a fresh one, on the next fifteen trading days."""
    log, days = nights()
    days = [rows for _, rows in log.groupby(log["time"].dt.date)] + (days if final else days[:-tested])
    known, test = days[:-tested], pd.concat(days[-tested:])
    model, started = neuralcf.train(pd.concat(known[:-count])), time.process_time()
    for day in known[-count:]:
        model.update(day, gate=False)
    show("CPU seconds of an update", (time.process_time() - started) / count)
    result = neuralcf.evaluate(model, test, against=neuralcf.train(pd.concat(known)))
    assert result.against is not None
    fresh, (low, high) = (
        result.against["metrics"]["ndcg@10"],
        result.against["differences"]["ndcg@10"]["interval"],
    )
    show("fresh, ndcg@10", fresh)
    show(
        "updated over fresh", result.metrics["ndcg@10"] / fresh, least=0.95, error=(high - low) / 3.92 / fresh
    )


def trainings(final: bool) -> None:
    """`ials` is trained afresh each night, and offered a spoiled export on every tenth."""
    log, days = nights()
    train = partial(neuralcf.train, model="ials", validation=False)
    live, passed, stopped = train(log), 0, dict.fromkeys(FAULTS_OF_A_WHOLE_EXPORT, 0)
    for night, day in enumerate(days):
        log = pd.concat([log, day])
        for name, spoil in FAULTS_OF_A_WHOLE_EXPORT.items() if night % 10 == 0 else ():
            stopped[name] += is_rejected(partial(train, spoil(log), gate=live))
        try:
            live, passed = train(log, gate=live), passed + 1
        except neuralcf.Rejected as rejected:
            print(rejected)
    show("ordinary nights that pass", passed, least=NIGHTS)
    for name, count in stopped.items():
        show(f"nights of {name} that are stopped", count, least=NIGHTS // 10)


def soak(final: bool, rounds: int = 4) -> None:
    """Two workers under load, through killed updates, bad exports, and updates that overlap deletions."""
    (log, days), live = nights(), SCRATCH / "live" / "shop.ncf"
    live.parent.mkdir()
    log.to_parquet(SCRATCH / "log.parquet")
    command("train", SCRATCH / "log.parquet", "-o", live, epochs=1)
    gone = sorted(set(log["user"]) - set(pd.concat(days)["user"]))[:rounds]
    asked = [request("/recommend", user=user) for user in log["user"].unique()]
    done, loads, statuses = threading.Event(), [], []

    def update(*arguments: object) -> subprocess.Popen:
        words = [sys.executable, "-m", "neuralcf", "update", live, "-o", live, "--gate", *arguments]
        return subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill_while_saving(process: subprocess.Popen) -> None:
        while process.poll() is None and not any(live.parent.glob(".neuralcf-*/shop.ncf")):
            time.sleep(0.002)
        process.kill()
        process.wait()

    with serving(live, "--workers", 2) as server:
        requests = takewhile(lambda _: not done.is_set(), cycle(asked))
        loader = threading.Thread(target=lambda: loads.append(server.load(requests, 2)))
        loader.start()
        try:
            for day, user, spoil in zip(days, gone, cycle(FAULTS.values())):
                day.to_csv(good := SCRATCH / "good.csv", index=False)
                spoil(day).to_csv(bad := SCRATCH / "bad.csv", index=False)
                kill_while_saving(update(good))
                statuses.append(update(bad).wait())
                statuses += [job.wait() for job in [update(good), update("--forget-user", user)]]
            model = neuralcf.load(shutil.copy(live, SCRATCH / "last.ncf"))
            time.sleep(10)
        finally:
            done.set()
            loader.join()
        answers = [server.load(asked[:1], 1, keep=True).answers[0] for _ in range(20)]
    expected = pd.concat([log, *days[:rounds]])
    show("requests", len(loads[0].milliseconds))
    show("99% under ms", np.quantile(loads[0].milliseconds, 0.99))
    show("failed requests", loads[0].errors, most=0)
    show(
        "jobs that ended otherwise than they should", np.sum(np.array(statuses) != [3, 0, 0] * rounds), most=0
    )
    show(
        "events lost or left over", abs(model.info()["events"] - (~expected["user"].isin(gone)).sum()), most=0
    )
    show("deleted users who are back", np.isin(gone, model.data.users.ids).sum(), most=0)
    stale = [json.loads(answer)["model_id"] != model.info()["model_id"] for answer in answers]
    show("answers from an earlier model at the end", sum(stale), most=0)
    show("hidden files left", len(list(live.parent.glob(".*"))), most=0)


if __name__ == "__main__":
    main(__doc__, updates, drift, trainings, soak)
