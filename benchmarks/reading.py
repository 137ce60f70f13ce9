"""The time and memory that `neuralcf.read` takes."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import SCRATCH, main, show, timed
from planted import planted
from release import in_turn

SIZES = ((100_000, 10_000, 1_000_000), (1_000_000, 100_000, 10_000_000))
"""Users, items and rows."""
YEAR = 365 * 86_400
READ = """
import json, sys, time
from neuralcf import read
started = time.perf_counter()
rows = len(read(sys.argv[1]))
print(json.dumps({"rows": rows, "seconds": time.perf_counter() - started}))
"""


def write_logs(users: int, items: int, rows: int, folder: Path) -> dict[str, Path]:
    """One log in each form. Its times are ISO text in the CSV, and typed in the Parquet file."""
    random, log = np.random.default_rng(0), planted(users, items, rows)
    log["rating"] = random.integers(1, 6, rows, dtype=np.int8)
    log["time"] = np.datetime64("2024-01-01T00:00:00") + random.integers(YEAR, size=rows)
    paths = {"CSV": folder / "log.csv", "Parquet": folder / "log.parquet"}
    log.to_csv(paths["CSV"], index=False)
    log.to_parquet(paths["Parquet"])
    return paths


def measure(label: str, data: object) -> None:
    """Read in a new process. The time leaves out the imports; the memory is the whole process's peak."""
    run = timed(sys.executable, "-c", READ, data)
    show(f"{label}, {run.json['rows']:,} rows: seconds", run.json["seconds"])
    show(f"{label}, {run.json['rows']:,} rows: peak GB", run.gigabytes)


def generated(final: bool) -> None:
    """generated logs with a user, an item, a rating and a time"""
    for users, items, rows in SIZES:
        with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts from its parent's
            paths = apart.submit(write_logs, users, items, rows, SCRATCH).result()
        for form, path in paths.items():
            measure(f"{form}, {users:,} users, {items:,} items", path)


def beside_earlier(final: bool) -> None:
    """10 million rows of CSV, in turn with the checkout that NEURALCF_EARLIER names"""
    with ProcessPoolExecutor(1) as apart:
        path = apart.submit(write_logs, *SIZES[-1], SCRATCH).result()["CSV"]
    earlier, now = in_turn(lambda _: timed(sys.executable, "-c", READ, path).json["seconds"], 3)
    show(f"{now:.1f} s over {earlier:.1f}", now / earlier, most=1.1)


def database(final: bool) -> None:
    """10 million rows that the PostgreSQL server at NEURALCF_POSTGRESQL generates"""
    query = (
        "SELECT n * 7919 % 1000003 AS customer, 'p' || n * 104729 % 99991 AS product, n % 5 + 1 AS rating, "
        "timestamp '2024-01-01' + n * interval '3 s' AS time FROM generate_series(1::bigint, 10000000) AS n"
    )
    code = READ.replace("sys.argv[1]", "sys.argv[1], query=sys.argv[2]")
    run = timed(sys.executable, "-c", code, os.environ["NEURALCF_POSTGRESQL"], query)
    show(f"{run.json['rows']:,} rows: seconds", run.json["seconds"])
    show("peak GB", run.gigabytes, most=2)


def named(final: bool) -> None:
    """real logs, once they are downloaded"""
    for name in ("ml-1m-ncf", "online-retail"):
        timed(sys.executable, "-c", READ, name)
        measure(name, name)


if __name__ == "__main__":
    main(__doc__, generated, beside_earlier, database, named)
