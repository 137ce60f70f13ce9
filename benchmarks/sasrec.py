"""sasrec's accuracy on each user's last item, and its speed beside RecTools' SASRec."""

import json
import time

import pandas as pd
from harness import SCRATCH, main, peer, show, show_scores

import neuralcf
from neuralcf.io.datasets.named import data_folder

TARGETS = {"ml-1m-seq": 0.180, "amazon-beauty": None}
PEER_SETTINGS = {
    "at our width, on 200 events a user": {"n_factors": 64, "n_heads": 2, "session_max_len": 200},
    "with its defaults": {},
}


def last_item_split(name: str, final: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each user's last item and what precedes it. The inner split takes the item before that."""
    rows = pd.read_csv(data_folder() / name / "log.csv.gz", usecols=["user", "item", "position"])
    later = rows.groupby("user")["position"].transform("max") - rows["position"]
    rows["time"] = pd.to_datetime(rows["position"], unit="s")
    return rows[later > (not final)], rows[later == (not final)]


def accuracy(final: bool) -> None:
    """Default settings and full ranking, knowing only the order of events."""
    for name, target in TARGETS.items():
        train, test = last_item_split(name, final)
        started = time.process_time()
        model = neuralcf.SASRec().fit(train, validate_by="last", threads=1)
        show(f"{name}, CPU seconds to train", time.process_time() - started)
        scores = neuralcf.evaluate(model, test, threads=1).to_dict()
        show_scores(name, scores, {"hr@10": None, "ndcg@10": target}, final)


def speed(final: bool) -> None:
    """An epoch on ml-1m-seq, in CPU seconds on one thread."""
    train, _ = last_item_split("ml-1m-seq", final)
    train.to_csv(SCRATCH / "log.csv", index=False)
    neuralcf.SASRec(epochs=1).fit(train[:1000], validation=False, threads=1)  # compiles the optimiser
    data, started = neuralcf.read(train), time.process_time()
    neuralcf.SASRec(epochs=1).fit(data, validation=False, threads=1)
    ours = time.process_time() - started
    show("sasrec, with its set-up", ours)
    for label, config in PEER_SETTINGS.items():
        job = json.dumps({"config": config, "batches": 6})
        theirs = peer("rectools_epoch.py", SCRATCH / "log.csv", job, environment="rectools").json
        show(f"RecTools {label}", theirs)
        show("  our share of that", ours / theirs, most=1 / 3)


if __name__ == "__main__":
    main(__doc__, accuracy, speed)
