"""What test_workers.py runs under torchrun: worker_script.py LOG FOLDER."""

import json
import os
import signal
import sys
from pathlib import Path

import pandas as pd

import neuralcf
from neuralcf.cli import main
from neuralcf.core import resources
from neuralcf.models.registry import BUILT_IN, scorer_class
from neuralcf.recommender.recommender import recommender_class
from neuralcf.training.checkpoint import Checkpoint

log, folder, rank = sys.argv[1], Path(sys.argv[2]), int(os.environ["RANK"])
write, results = Checkpoint.write, {}


def write_and_die_once(self, stage, state, tensors):
    write(self, stage, state, tensors)
    if rank == 1 and len(state.records) == 2 and not (folder / "killed").exists():
        (folder / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)


Checkpoint.write = write_and_die_once
for name in ("survivor", "unbroken"):
    if main(
        ["train", log, "-m", "neumf", "-s", "epochs=4", "-s", "batch_size=4096", "-o", str(folder / name)]
    ):
        sys.exit(1)
assert main(["recommend", str(folder / "survivor"), "--all", "-o", str(folder / "lists")]) == 0

rows = pd.read_csv(log)[:600]
rows["rating"] = rows["item"].str.len() + rows["user"].str.len() + rows.index % 3
for name in (name for name in BUILT_IN if scorer_class(name).distributes):
    model = recommender_class(scorer_class(name))(epochs=1, batch_size=512).fit(rows, validation=False)
    results[name] = model.recommend(k=3)["score"].tolist()
blend = neuralcf.train(pd.read_csv(log), settings={"epochs": 2, "batch_size": 1024})
results["validated blend"] = [blend.info()["validation"], blend.recommend(k=3)["score"].tolist()]
blend.save(folder / f"blend-{rank}")
assert main(["recommend", str(folder / f"blend-{rank}"), "--all", "-o", str(folder / "blend-lists")]) == 0
results["few rows"] = neuralcf.GMF(epochs=1, batch_size=1).fit(rows[:9]).recommend(k=3)["score"].tolist()

# With no negatives, nothing is drawn at random but the order of rows, which all workers share.
for name in ("neumf", "lightgcn", "svdpp"):
    model = neuralcf.train(rows, name, task="ratings", validation=False, settings=json.loads(sys.argv[3]))
    results[f"{name} ratings"] = model.predict(rows)["predicted_rating"].tolist()
try:
    neuralcf.GMF().fit(rows[rank:])
except neuralcf.NeuralCFError as error:
    results["other data"] = str(error)
resources.usable_memory = lambda: 10**12 if rank == 0 else 1000
try:
    neuralcf.GMF().fit(rows)
except neuralcf.NeuralCFError as error:
    results["no memory"] = str(error)
(folder / f"{rank}.json").write_text(json.dumps(results))
