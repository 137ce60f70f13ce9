"""What the benchmarks share: options, splits, timed commands, peers and the table of results."""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import neuralcf

HERE = Path(__file__).parent
PEERS = HERE.parent / ".peers"
_ENVIRONMENTS = {
    "": (["-r", HERE / "peers" / "requirements.txt"], ["--no-deps", "recbole==1.2.1"]),
    "implicit": (["implicit==0.7.3", "faiss-cpu"],),
    "rectools": (["-r", HERE / "peers" / "rectools.txt"],),
}
_scratch = tempfile.TemporaryDirectory(prefix="neuralcf-")
SCRATCH = Path(_scratch.name)


def main(about: str | None, *parts: Callable[[bool], None]) -> None:
    """Run the parts named on the command line, or all of them. Each is told whether the run is final."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(by_name)}")
    parser.add_argument("--final", action="store_true", help="score the test sets, not an inner split")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(by_name):
        parser.error(f"no such part: {', '.join(unknown)}")
    print("Scores are on the test sets." if options.final else "Scores are on inner splits of training rows.")
    for name in options.parts or by_name:
        print(f"\n## {name}: {by_name[name].__doc__}", flush=True)
        by_name[name](options.final)


def show(
    label: str, value: float, least: float | None = None, most: float | None = None, error: float = 0
) -> None:
    """Print a figure, and whether it meets its target. Within one standard `error` counts as met."""
    line = f"{label:<66}{value:>10.4f}" if abs(value) < 1 else f"{label:<66}{value:>10,.2f}"
    line += f" ± {error:.4f}" if error else ""
    if least is not None:
        line += f"   at least {least:.4g}: {'met' if value + error >= least else 'MISSED'}"
    if most is not None:
        line += f"   at most {most:.4g}: {'met' if value - error <= most else 'MISSED'}"
    print(line, flush=True)


def show_scores(label: str, scores: dict[str, Any], targets: dict[str, float | None], final: bool) -> None:
    """Show metrics from `evaluate`. Targets belong to the test sets, so an inner split has none."""
    for metric, least in targets.items():
        error = scores["standard_errors"][metric]
        show(f"{label}, {metric}", scores["metrics"][metric], least if final else None, error=error)


@dataclass(frozen=True)
class Finished:
    json: Any
    seconds: float
    gigabytes: float
    """The process's peak memory."""
    cpu_seconds: float


_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
seconds = time.perf_counter() - started
print(f"\\n{seconds} {usage.ru_maxrss * 1024 / 1e9} {usage.ru_utime + usage.ru_stime}", file=sys.stderr)
sys.exit(status != 0)
"""
"""A program's peak memory starts at its parent's, so a small process starts it and reports its costs."""


def timed(*arguments: object) -> Finished:
    """Run a program to its end, and parse its output if that is JSON."""
    words = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    process = subprocess.run(words, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(f"{arguments} failed:\n{process.stderr[-3000:]}")
    text, costs = process.stdout, map(float, process.stderr.splitlines()[-1].split())
    return Finished(json.loads(text) if text and text[0] in "{[0123456789" else None, *costs)


def command(*arguments: object, **settings: object) -> Finished:
    """Run a neuralcf command in a new process. `settings` become `-s KEY=VALUE`."""
    flags = [part for name, value in settings.items() for part in ("-s", f"{name}={value}")]
    return timed(sys.executable, "-m", "neuralcf", *arguments, *flags, "--json")


@cache
def warm_up(model: str = "neumf") -> None:
    """Compile the kernels, which only the first run after installing pays for."""
    command("train", "demo", "-m", model, "-o", SCRATCH / "warm.ncf", epochs=1)


def split_files(
    data: object, by: str, final: bool, *flags: object, ratings: bool = False
) -> tuple[Path, Path]:
    """A training file and a test file: the split of `data` if final, else a split of its training part.

    Unless `ratings` are asked for, the files have none, so that every row is a like, as in the papers.
    """
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    command("split", data, "--by", by, "--all-likes", "-o", folder, *flags)
    files = folder / "train.csv", folder / "test.csv"
    if not final:
        return split_files(files[0], by, True, "--seed", 1, *flags, ratings=ratings)
    for file in () if ratings else files:
        rows = pd.read_csv(file, dtype=str, keep_default_na=False)
        rows.drop(columns="rating", errors="ignore").to_csv(file, index=False)
    return files


@cache
def official_split(name: str, final: bool, test_size: float = 0.1) -> tuple[object, object]:
    """A named set's own two parts if final, else a random split of its training part."""
    return (name, name) if final else split_files(name, "random", True, "--test-size", test_size)


def peer(script: str, *arguments: object, environment: str = "") -> Finished:
    """Run a script of peers/ in one of the peers' own environments, which is built on first use."""
    folder = PEERS / environment
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        venv.create(folder, with_pip=True)
        for wanted in _ENVIRONMENTS[environment]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        (folder / "installed").touch()
    return timed(python, HERE / "peers" / script, *arguments)


def als(data: neuralcf.Interactions, settings: list[dict[str, Any]], k: int = 0) -> list[dict[str, Any]]:
    """Fit implicit's ALS with each of `settings`. Each gives its seconds, and its `users` and `items`."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    sparse.save_npz(folder / "pairs.npz", sparse.csr_matrix(data.matrix))
    timings = peer("implicit_als.py", folder, json.dumps({"settings": settings, "k": k})).json
    return [timing | dict(np.load(folder / f"{number}.npz")) for number, timing in enumerate(timings)]


def recbole_epoch(data: object, model: str, batches: int | None = None, **config: object) -> float:
    """The seconds that RecBole takes for one epoch on `data`, not counting its loading."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    (folder / "log").mkdir()
    pairs = neuralcf.read(data).to_frame()[["user", "item"]].drop_duplicates()
    pairs.to_csv(
        folder / "log" / "log.inter", sep="\t", index=False, header=["user_id:token", "item_id:token"]
    )
    return peer(
        "recbole_epoch.py", folder, json.dumps({"model": model, "batches": batches, "config": config})
    ).json
