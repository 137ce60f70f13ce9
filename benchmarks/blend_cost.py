"""What the default model costs: timed in turn with another checkout's default, and on very large logs.

git worktree add ../earlier COMMIT
NEURALCF_EARLIER=../earlier python benchmarks/blend_cost.py
"""

import subprocess
import sys
from pathlib import Path

from harness import HERE, SCRATCH, command, main, show, timed
from load import serving
from release import in_turn
from serving import CLIENTS, for_users

import neuralcf
from neuralcf.io.datasets.named import data_folder

DATA = data_folder()
SHOP = DATA / "online-retail" / "purchases.csv.gz", "--item-features", DATA / "online-retail" / "products.csv"


def shop_model(version: str) -> Path:
    """Train the default model briefly, which also compiles that version's kernels."""
    path = SCRATCH / f"{version}.default.ncf"
    if not path.exists():
        command("train", *SHOP, "-o", path, epochs=1)
    return path


def training_time(label: str, log: tuple, most: float, rounds: int = 1) -> None:
    def seconds(version: str) -> float:
        shop_model(version)
        return command("train", *log, "-o", SCRATCH / "timed.ncf").seconds

    earlier, now = in_turn(seconds, rounds)
    show(f"{label}: {now:.1f} s over {earlier:.1f}", now / earlier, most=most)


def shop(final: bool) -> None:
    """the whole default `train` on online-retail with its item table"""
    training_time("online-retail", SHOP, 1)


def others(final: bool) -> None:
    """the whole default `train` on the other logs that both checkouts can read"""
    yelp = DATA / "yelp-2019"
    training_time("deskdrop", (DATA / "deskdrop" / "log.csv.gz",), 2)
    training_time("yelp-2019", (yelp / "log.csv.gz", "--item-features", yelp / "items.csv.gz"), 2)
    training_time("ml-1m-ncf", ("ml-1m-ncf",), 2)
    training_time("gowalla", ("gowalla",), 2)


def answering(final: bool, rounds: int = 3, count: int = 2000) -> None:
    """POST /recommend for known users of online-retail, and `recommend --all`"""

    def rate(version: str) -> float:
        with serving(path := shop_model(version)) as server:
            return server.load(for_users(neuralcf.load(path).data.users.ids, count), CLIENTS).rate

    def seconds(version: str) -> float:
        arguments = "recommend", shop_model(version), "--all", "-o", SCRATCH / "lists.csv"
        return timed(sys.executable, "-m", "neuralcf", *arguments).seconds

    earlier, now = in_turn(rate, rounds)
    show(f"{now:.0f} requests a second over {earlier:.0f}", now / earlier, least=2 / 3)
    earlier, now = in_turn(seconds, rounds)
    show(f"all lists: {now:.1f} s over {earlier:.1f}", now / earlier, most=3)


def rows(final: bool) -> None:
    """the default model, with one epoch, on timed logs of 1 and 10 million rows"""
    log, per_row = SCRATCH / "log.parquet", []
    for millions in (1, 10):
        sizes = 100_000 * millions, 10_000 * millions, 1_000_000 * millions
        times = "time=lambda log: 1_600_000_000 + 3 * log.index"
        code = f"from planted import planted; planted{sizes}.assign({times}).to_parquet({str(log)!r})"
        subprocess.run([sys.executable, "-c", code], cwd=HERE, check=True)
        run = command("train", log, "-o", SCRATCH / "large.ncf", epochs=1)
        per_row.append(run.seconds / millions)
        show(f"{millions} million rows: seconds", run.seconds)
        show(f"{millions} million rows: peak GB", run.gigabytes, most=6)
    show("time per row, large over small", per_row[1] / per_row[0], most=2)


if __name__ == "__main__":
    main(__doc__, shop, others, answering, rows)
