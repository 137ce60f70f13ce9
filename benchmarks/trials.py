"""Trials: false winners, true lifts and the visitors needed; the cost of recording; the speed of results.

A simulated visitor is a customer of online-retail's last period. They get one list of ten, and click an item
that they really bought in that period with the probability 1 / log2(rank + 1).
"""

import json
import time
from contextlib import closing
from dataclasses import asdict
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SCRATCH, command, main, show
from live import SHOP, trained
from load import request, serving

import neuralcf
from neuralcf.core.errors import collect_notices
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.request import Request
from neuralcf.store import credit, open_store
from neuralcf.store.rows import ServedList, StoredEvent, new_list_id
from neuralcf.store.served import DAY, cell_of
from neuralcf.trials import statistics
from neuralcf.trials.design import Trial, team_draft
from neuralcf.trials.opponent import trending_control

K, TRIALS, LOOKS = 10, 1000, 1000
ATTENTION = 1 / np.log2(np.arange(K) + 2)
RANDOM = np.random.default_rng(0)


@cache
def shop(final: bool) -> tuple[Path, list[set[str]], list[list[str]], list[list[str]]]:
    """The default model's file, and each visitor's later purchases, list from it and list from trending."""
    path, test, _ = trained(SHOP, final)
    later = pd.Series(test.items.ids[test.item]).groupby(test.users.ids[test.user]).agg(set)
    model = neuralcf.load(path).fitted

    def lists(executor: Executor) -> list[list[str]]:
        with collect_notices():
            (ranked,) = executor.recommend(Request(user=later.index.tolist(), k=K))
        return [[item for item, _, _ in ranked.entries(row)] for row in range(len(later))]

    return path, later.tolist(), lists(Executor(model)), lists(Executor(trending_control(model)))


def click_chances(items: list[str], bought: set[str]) -> np.ndarray:
    return ATTENTION * [item in bought for item in items]


def split_trials(
    step: int, bought: list[set[str]], *arms: list[list[str]]
) -> tuple[statistics.Contest, float]:
    """Return each trial's contest after every `step` visitors, and the true ratio of the shares who click."""
    rates = [
        np.mean([1 - np.prod(1 - chances) for chances in map(click_chances, own, bought)]) for own in arms
    ]
    against = RANDOM.binomial(step, 0.5, (TRIALS, LOOKS))
    visitors = np.stack([step - against, against])
    clickers = RANDOM.binomial(visitors, np.array(rates)[:, None, None])
    return statistics.split(clickers.cumsum(axis=2), visitors.cumsum(axis=2)), rates[0] / rates[1]


def interleaved_trials(
    step: int, bought: list[set[str]], *arms: list[list[str]]
) -> tuple[statistics.Contest, float]:
    """Return the same for an interleaving. Its outcomes' probabilities are exact, over all tosses."""
    chances, signs = [], []
    for own, *lists in zip(bought, *arms, strict=True):
        for coins in product((0, 1), repeat=K // 2):
            picks = team_draft(lists, K, coins)
            chances.append(click_chances([lists[team][place] for team, place in picks], own))
            signs.append([1 - 2 * team for team, _ in picks])
    lead = np.tile(np.arange(-K, K + 1) == 0, (len(chances), 1)).astype(float)  # the model's, in clicks
    for chance, sign in zip(np.array(chances).T[..., None], np.array(signs).T[..., None], strict=True):
        moved = np.where(sign > 0, np.roll(lead, 1, axis=1), np.roll(lead, -1, axis=1))
        lead = (1 - chance) * lead + chance * moved
    wins, losses = lead[:, K + 1 :].sum(axis=1).mean(), lead[:, :K].sum(axis=1).mean()
    counts = RANDOM.multinomial(step, [wins, losses, 1 - wins - losses], (TRIALS, LOOKS)).cumsum(axis=1)
    return statistics.preference(counts[..., 0], counts[..., 1]), wins / losses


KINDS = {"split": split_trials, "interleaving": interleaved_trials}


def copies(final: bool) -> None:
    """Two copies of the shop's default, looked at after every 100 of 100,000 visitors, in 1,000 trials."""
    _, bought, lists, _ = shop(final)
    for name, simulate in KINDS.items():
        contest, _ = simulate(100, bought, lists, lists)
        show(
            f"{name}: share of trials that ever name a winner", contest.winner().any(axis=1).mean(), most=0.05
        )


def trending(final: bool, step: int = 20) -> None:
    """The shop's default against trending, looked at after every 20 of 20,000 visitors, in 1,000 trials."""
    _, bought, *lists = shop(final)
    needed = {}
    for name, simulate in KINDS.items():
        contest, ratio = simulate(step, bought, *lists)
        winners = contest.winner()
        first = (winners != 0).argmax(axis=1)
        is_right = winners[np.arange(TRIALS), first] == np.sign(ratio - 1)
        covers = (contest.log_evidence(np.log(ratio)) < -np.log(statistics.ALPHA)).all(axis=1)
        needed[name] = step * np.where(winners.any(axis=1), first + 1, LOOKS).mean()
        show(f"{name}: true lift", ratio - 1)
        show(f"{name}: share of trials whose first verdict is right", is_right.mean(), least=0.95)
        show(f"{name}: share whose interval holds the lift at every look", covers.mean(), least=0.95)
        show(f"{name}: mean visitors at the first verdict", needed[name])
    show(
        "visitors of an interleaving over those of a split",
        needed["interleaving"] / needed["split"],
        most=1 / 3,
    )


def recording(final: bool, count: int = 1500, rounds: int = 5) -> None:
    """POST /recommend with SQLite, from 16 clients: visitors' requests against the page's unrecorded ones."""
    users = neuralcf.load(path := shop(final)[0]).data.users.ids
    spent = {True: np.zeros(2), False: np.zeros(2)}
    with serving(path, "--store", store := SCRATCH / "recording.db") as server:
        for number, is_recorded in product(range(rounds + 1), spent):
            messages = [
                request("/recommend", user=user, placement="home") for user in RANDOM.choice(users, count)
            ]
            if not is_recorded:
                messages = [one.replace(b"\r\n", b"\r\nX-Neuralcf-Page: 1\r\n", 1) for one in messages]
            before = sum(server.process.cpu_times()[:2])
            load = server.load(messages, 16)
            time.sleep(0.5)  # the last lists are written meanwhile
            spent[is_recorded] += (
                [load.seconds, sum(server.process.cpu_times()[:2]) - before] if number else 0
            )
    show("lists lost in an orderly stop", (rounds + 1) * count - neuralcf.results(store)["lists"], most=0)
    for is_recorded, (seconds, _) in spent.items():
        show(f"requests a second, recording {'on' if is_recorded else 'off'}", rounds * count / seconds)
    for name, ratio in zip(
        ("by the clock", "by the server's CPU time"), spent[False] / spent[True], strict=True
    ):
        show(f"rate with recording on over off, {name}", ratio, least=0.85)


def scale(final: bool, days: int = 80, daily: int = 125_000) -> None:
    """`results` over 10 million lists in SQLite, with a million clicks and about 2 million visitors.

    One day is written as a server writes it. SQL copies it to the other days, with half of its visitors new.
    """
    trial, today = Trial("trending"), time.time_ns() // 1000 // DAY
    items, served = RANDOM.zipf(1.3, (daily, K)) % 4000, []
    for number, visitor in enumerate(RANDOM.integers(daily // 2, size=daily)):
        when, user, listed = today * DAY + number, f"v{visitor}", [f"i{item}" for item in items[number]]
        place = ("home", "cart", "product")[number % 3]
        served.append(
            ServedList(
                new_list_id(when), when, user, None, place, trial.id, trial.arm(user), "m", "model", listed
            )
        )
    clicks = [StoredEvent(one.items[0], one.user, None, None, one.time + 1) for one in served[::10]]
    with closing(open_store(path := SCRATCH / "large.db")) as store:
        store.lists.note_trial(
            trial.id, asdict(trial), json.dumps({"user_col": "user", "item_col": "item"}), 0
        )
        store.lists.add(served, 4000)
        store.add_events([clicks])
        while credit.settle(store.lists, len(clicks)):
            pass
        with store.database.writing() as connection:
            _copy_day(connection.exec_driver_sql, today, days, len(clicks))
        store.add_events([clicks[:5000]])  # these are not yet credited when results are asked for
        store.database.scrub()
    finished = command("results", path)
    show("lists, in millions", finished.json["lists"] / 1e6)
    show("clicks, in millions", finished.json["clicks"] / 1e6)
    show("visitors, in millions", finished.json["experiment"]["visitors"] / 1e6)
    show("bytes of store for each list", path.stat().st_size / finished.json["lists"])
    show("seconds", finished.seconds, most=10)
    show("gigabytes", finished.gigabytes, most=1)


def _copy_day(run, today: int, days: int, clicks: int) -> None:
    run("PRAGMA cache_size = -300000")
    run("CREATE TEMP TABLE moves (cell, ago, new)")
    for cell, *names in run("SELECT cell, placement, trial, arm FROM neuralcf_cells").all():
        run(
            "INSERT INTO moves VALUES (?, ?, ?)",
            [(cell, ago, cell_of(today - ago, *names)) for ago in range(1, days)],
        )
    visitor, copies = "visitor + ago * (visitor % 2)", "(SELECT DISTINCT ago FROM moves) CROSS JOIN"
    for table, values in {
        "lists": f"printf('%014x', time - ago * {DAY}) || substr(id, 15), time - ago * {DAY},"
        " ago || '-' || user_id, session, placement, trial, arm, model_id, source, item_ids, picked_by"
        f" FROM {copies} neuralcf_lists",
        "cells": "new, day - ago, placement, trial, arm, cohort, offered"
        " FROM moves JOIN neuralcf_cells USING (cell)",
        "visits": f"new, {visitor}, lists, fallbacks FROM moves JOIN neuralcf_visits USING (cell)",
        "members": f"cohort, {visitor}, day - ago FROM {copies} neuralcf_members ORDER BY 1, 2",
        "shown": "new, item FROM moves JOIN neuralcf_shown USING (cell)",
        "credited": f"position + ago * {clicks}, new, {visitor}, list + ago, feedback"
        " FROM moves JOIN neuralcf_credited USING (cell) ORDER BY 1",
    }.items():
        run(f"INSERT OR IGNORE INTO neuralcf_{table} SELECT {values}")
    run(f"UPDATE neuralcf_store SET position = {days * clicks}, credited_to = {days * clicks}")


if __name__ == "__main__":
    main(__doc__, copies, trending, recording, scale)
