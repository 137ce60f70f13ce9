"""The time and memory of training the default model: beside another checkout's, and on generated logs.

git worktree add ../earlier COMMIT
NEURALCF_EARLIER=../earlier python benchmarks/training.py

Times are CPU seconds of the whole command on one thread, which other programs disturb less than the clock.
"""

import subprocess
import sys
from functools import cache

from harness import HERE, SCRATCH, Finished, command, main, show
from release import VERSIONS, running

from neuralcf.io.datasets.named import data_folder

DATA = data_folder()
SHOP = DATA / "online-retail" / "purchases.csv.gz", "--item-features", DATA / "online-retail" / "products.csv"
MODEL, LOG = SCRATCH / "model.ncf", SCRATCH / "log.parquet"


@cache
def compile_kernels(version: str) -> None:
    """Train on a small log, since only the first run after installing pays for compiling."""
    command("train", "demo", "-o", MODEL, epochs=1)


def beside_earlier(*log: object, most: float, threads: int = 1) -> Finished:
    """Train with each checkout in turn. Show their figures, and the ratio of their times."""
    runs = []
    for version in VERSIONS:
        with running(version):
            compile_kernels(version)
            runs.append(run := command("train", *log, "--threads", threads, "-o", MODEL))
        validation = run.json["validation"]
        show(f"{version}: CPU seconds, of {run.seconds:.0f} by the clock", run.cpu_seconds)
        show(f"{version}: peak GB", run.gigabytes)
        show(
            f"{version}: validation ndcg@10, of {validation['users']:,} users",
            validation["metrics"]["ndcg@10"],
        )
    earlier, now = runs
    if threads == 1:
        show("CPU seconds, now over earlier", now.cpu_seconds / earlier.cpu_seconds, most=most)
    else:
        show("seconds by the clock, now over earlier", now.seconds / earlier.seconds, most=most)
    return now


def retail(final: bool) -> None:
    """online-retail with its item table"""
    beside_earlier(*SHOP, most=1.25)


def two_cores(final: bool) -> None:
    """the same on two threads, by the clock, which needs two idle cores"""
    beside_earlier(*SHOP, most=0.6, threads=2)


def epinions(final: bool) -> None:
    """epinions: 922,000 rows and 296,000 items"""
    beside_earlier(DATA / "epinions" / "log.csv.gz", "--time-col", "period", most=1 / 3)


def globo(final: bool) -> None:
    """globo: 3 million rows and 323,000 users"""
    show("peak GB", beside_earlier(DATA / "globo" / "log.csv.gz", most=0.5).gigabytes, most=1.5)


def others(final: bool) -> None:
    """four more logs, of which two have no times"""
    yelp = DATA / "yelp-2019"
    logs = {
        "deskdrop": [DATA / "deskdrop" / "log.csv.gz"],
        "yelp-2019": [yelp / "log.csv.gz", "--item-features", yelp / "items.csv.gz"],
    }
    for name in (*logs, "ml-1m-ncf", "gowalla"):
        print(name)
        beside_earlier(*logs.get(name, [name]), most=1.25)


def generated(millions: int, most_gigabytes: float | None = None, threads: int = 1) -> None:
    """Train for one epoch on a log with times, and with a user for 10 rows and an item for 100."""
    sizes = 100_000 * millions, 10_000 * millions, 1_000_000 * millions
    times = "time=lambda log: 1_600_000_000 + 3 * log.index"
    code = f"from planted import planted; planted{sizes}.assign({times}).to_parquet({str(LOG)!r})"
    subprocess.run([sys.executable, "-c", code], cwd=HERE, check=True)
    compile_kernels("now")
    run = command("train", LOG, "--threads", threads, "-o", MODEL, epochs=1)
    show(f"{millions} million rows: CPU seconds, of {run.seconds:.0f} by the clock", run.cpu_seconds)
    show(f"{millions} million rows: peak GB", run.gigabytes, most=most_gigabytes)
    show(f"{millions} million rows: the file's MB", MODEL.stat().st_size / 1e6)
    show(f"{millions} million rows: validation ndcg@10", run.json["validation"]["metrics"]["ndcg@10"])


def rows(final: bool) -> None:
    """one epoch on generated logs of 1 and 10 million rows"""
    generated(1)
    generated(10, 3)


def hundred_million(final: bool) -> None:
    """one epoch on a generated log of 100 million rows, on two threads"""
    generated(100, 24, threads=2)


if __name__ == "__main__":
    main(__doc__, retail, two_cores, epinions, globo, others, rows, hundred_million)
