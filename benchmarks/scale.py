"""Several workers, very large logs, and the GPU."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from harness import HERE, SCRATCH, command, main, official_split, show, timed, warm_up
from scipy.stats import sem

MODEL, LOG = SCRATCH / "model.ncf", SCRATCH / "log.parquet"
EPOCHS, ROUNDS = 6, 7


def train_seconds(data: object, model: str, count: int, output: Path = MODEL) -> tuple[float, float]:
    """Train on one-thread workers. Gives the seconds in the epochs, and those of them in exchange."""
    flags = "-m", model, "--workers", count, "--threads", 1, "--no-validation", "-o", output
    epochs = command("train", data, *flags, epochs=EPOCHS).json["epochs"]
    return sum(epoch["seconds"] for epoch in epochs), sum(epoch["exchange_seconds"] or 0 for epoch in epochs)


def workers(final: bool) -> None:
    """two one-thread workers against one one-thread process, for EPOCHS epochs"""
    for model, data, metric in (("neumf", "ml-1m-ncf", "ndcg@10"), ("lightgcn", "gowalla", "recall@20")):
        warm_up(model)
        train, test = official_split(data, final, 0.006 if model == "neumf" else 0.1)
        protocol = ("--sampled", data if final else 99) if model == "neumf" else ("-k", 20)
        scores = []
        for count in (1, 2):
            seconds, exchange = train_seconds(train, model, count)
            scores.append(command("evaluate", MODEL, test, *protocol).json["metrics"][metric])
            times = f"compute {seconds - exchange:.1f} s, exchange {exchange:.1f} s"
            show(f"{model} on {count}: {times}; {metric}", scores[-1])
        show(f"{model}: {metric}, two over one", scores[1] / scores[0], least=0.98)


def speed(final: bool) -> None:
    """neumf's rows a second on two one-thread workers, over one one-thread process, in ROUNDS rounds"""
    warm_up()
    job, rounds = ("ml-1m-ncf", "neumf"), []
    for _ in range(ROUNDS):
        one, _ = train_seconds(*job, 1)
        two, exchange = train_seconds(*job, 2)
        with ThreadPoolExecutor() as pool:  # two jobs that share nothing show what the two cores can give
            apart = max(pool.map(lambda name: train_seconds(*job, 1, SCRATCH / name)[0], ("a.ncf", "b.ncf")))
        show(f"one {one:.1f} s; two {two:.1f} s; two separate jobs {apart:.1f} s", one / two)
        rounds.append((one, two - exchange, exchange, one / two, 2 * one / apart))
    labels = "one process, seconds", "two workers, compute", "two workers, exchange"
    labels += "two workers over one", "two separate jobs over one"
    for label, values in zip(labels, np.transpose(rounds), strict=True):
        least = 1.4 if label == "two workers over one" else None
        show(label, values.mean(), least, error=sem(values))


def nodes(final: bool) -> None:
    """two torchrun nodes on this machine, of which one loses its worker after the first checkpoint"""
    launch = "--nnodes 2 --max-restarts 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:29400"
    launch += " --local-addr 127.0.0.1"
    train = f"-m neuralcf train ml-100k --all-likes -m neumf --threads 1 -o {MODEL}"
    words = [sys.executable, "-m", "torch.distributed.run", *launch.split(), *train.split()]
    MODEL.unlink(missing_ok=True)
    with (SCRATCH / "nodes.txt").open("w+") as output:
        agents = [subprocess.Popen(words, stdout=output, stderr=output) for _ in range(2)]
        while not MODEL.with_suffix(".ncf.checkpoint").exists() and agents[1].poll() is None:
            time.sleep(0.02)
        psutil.Process(agents[1].pid).children()[0].kill()
        killed, statuses = time.perf_counter(), [agent.wait() for agent in agents]
        output.seek(0)
        text = output.read()
    show("seconds from the kill to the end", time.perf_counter() - killed)
    show("nodes that failed", sum(status != 0 for status in statuses), most=0)
    show("resumed, and saved a model", "Resuming after" in text and MODEL.exists(), least=1)


def generate(users: int, items: int, events: int) -> None:
    """In a process of its own, whose memory is then not counted against the next."""
    code = f"from planted import planted; planted({users}, {items}, {events}).to_parquet({str(LOG)!r})"
    subprocess.run([sys.executable, "-c", code], cwd=HERE, check=True)


def rows(final: bool) -> None:
    """one epoch of default neumf on 10 and on 100 million rows of Parquet, whole command"""
    warm_up()
    per_row = []
    for millions in (10, 100):
        generate(50_000 * millions, 10_000 * millions, 1_000_000 * millions)
        run = command("train", LOG, "-m", "neumf", "-o", MODEL, epochs=1)
        per_row.append(run.seconds / millions)
        show(f"{millions} million rows, {run.json['parameters']:,} parameters: seconds", run.seconds)
        show(f"{millions} million rows: seconds in the epoch", run.json["epochs"][0]["seconds"])
        show(f"{millions} million rows: peak GB", run.gigabytes, most=12)
    show("time per row, large over small", per_row[1] / per_row[0], most=2)


def gpu(final: bool) -> None:
    """neumf, 64 factors, 256-256-128-64, batch 2^20, on a generated log of ml-20m's size"""
    if not timed(sys.executable, "-c", "import torch; print(torch.cuda.device_count())").json:
        print("Not run: there is no CUDA GPU.")
        return
    generate(138_000, 27_000, 20_000_000)
    settings = {"factors": 64, "layers": "256-256-128-64", "batch_size": 2**20, "negatives": 4, "epochs": 3}
    run = command("train", LOG, "-m", "neumf", "--device", "cuda", "--no-validation", "-o", MODEL, **settings)
    show("million samples a second", 5 * run.json["interactions"] / run.json["epochs"][-1]["seconds"] / 1e6)


if __name__ == "__main__":
    main(__doc__, workers, speed, nodes, rows, gpu)
