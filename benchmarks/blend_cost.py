"""How quickly the default model answers, timed in turn with another checkout's default.

git worktree add ../earlier COMMIT
NEURALCF_EARLIER=../earlier python benchmarks/blend_cost.py
"""

import sys
from pathlib import Path

from harness import SCRATCH, command, main, show, timed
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


if __name__ == "__main__":
    main(__doc__, answering)
