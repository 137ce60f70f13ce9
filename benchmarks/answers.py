"""Record every model's seeded answers on a small real log, or compare them with an earlier record.

    PYTHONPATH=OTHER_CHECKOUT/src python benchmarks/answers.py record before.json
    python benchmarks/answers.py compare before.json [CASE ...]

It uses public names alone, so it runs against any release. A refactoring must leave every number within 1e-4.
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import neuralcf

DATA = Path(os.environ.get("NEURALCF_DATA", Path(__file__).parents[2] / "shared" / "data"))
TOLERANCE = 1e-4
NETWORKS = "neumf gmf mlp mf bpr hoprec ngcf lightgcn gcmc pinsage spectralcf convncf cmn lrml fism svdpp"
CASES = [
    *(f"{name} epochs=3" for name in [*NETWORKS.split(), "context-ncf", "ials", "eals"]),
    *("ease", "graph-filter", "graph-filter form=gf-cf", "itemknn", "itemrank", "popular", "trending"),
    *(
        f"{name} epochs=2 task=ratings"
        for name in ("neumf", "mf", "lightgcn", "gcmc", "svdpp", "context-ncf")
    ),
    "context-ncf epochs=2 form=paper",
    "context-ncf epochs=2 preset=paper",
    "context-ncf epochs=2 history=false",
    "neumf epochs=2 pretrain=true",
    "neumf epochs=2 fusion=additive",
    "neumf epochs=2 embeddings=shared dropout=0.2 loss=bpr sampler=hard",
    "neumf epochs=2 shortlist=50 optimizer=row-adam",
    "mf epochs=2 loss=softmax",
    "mf epochs=2 biases=true l2=0.01",
    "ngcf epochs=2 pretrain=true equations=code combine=concat message_dropout=0.1 edge_dropout=0.1",
    "lightgcn epochs=2 loss=bpr sampler=mixgcf",
    "lightgcn epochs=2 loss=bpr sampler=dens",
    "lrml epochs=2 equations=code",
]


def small_log():
    """The ratings of MovieLens 100K's first 150 users, with a context and a feature of the films."""
    rows = pd.read_csv(DATA / "ml-100k/u.data", sep="\t", names=["user", "item", "rating", "time"])
    rows = rows[rows["user"] <= 150].sort_values("time", kind="stable")
    films = pd.read_csv(DATA / "ml-100k/u.item", sep="|", header=None, encoding="latin-1")
    features = pd.DataFrame({"item": films[0], "decade": films[2].str[-4:-1] + "0s"})
    return rows.assign(device=np.where(rows["time"] % 3, "tv", "web")), features


def questions(model, later):
    """The scores and metrics that one model gives."""
    items = ["50", "181", "100", "1", "258", "300", "7", "56"]

    def scores(user=None, **request):
        table = model.recommend(user, only=items, seen="include", threads=1, **request)
        return table.sort_values(["user", "item"])["score"].tolist()

    found = {
        "known": scores(["1", "13", "nobody"]),
        "at": scores("13", at="1998-01-10 20:00"),
        "cold": scores(history=["50", "172", "174", "50"]),
        "fresh": scores("13", history=["300", "258"]),
        "top": model.recommend("1", threads=1)["score"].tolist(),
        "predict": model.predict(later.head(30), threads=1).iloc[:, -1].fillna(-99).tolist(),
        "metrics": list(neuralcf.evaluate(model, later, threads=1).metrics.values()),
    }
    if model.name not in ("popular", "trending"):
        why = model.explain("1", "300", threads=1)
        found["explain"] = [why.score, *(reason["lift"] for reason in why.reasons), *why.inputs.values()]
        found["explain"] += [path["weight"] for path in why.paths]
        found["similar"] = model.similar("50", threads=1)["score"].tolist()
        found["similar users"] = model.similar(user="1", threads=1)["score"].tolist()
    return found


def answers(case, rows, features):
    """What a model answers after training, after reloading, and after an update."""
    name, *given = case.split()
    settings = dict(part.split("=") for part in given)
    earlier, later = rows.iloc[:-1500], rows.iloc[-1500:]
    reading = {"context_col": "device", "item_features": features} if name == "context-ncf" else {}
    options = {"preset": settings.pop("preset", None), "validate_by": "last", "threads": 1}
    model = neuralcf.train(earlier, name, settings=settings, seed=1, all_likes=True, **options, **reading)
    info = model.info()
    found = {f"fit {key}": value for key, value in questions(model, later).items()}
    found["settings"] = json.dumps(info["settings"], sort_keys=True)
    found["stages"] = " ".join(epoch["stage"] for epoch in info["epochs"])
    found["losses"] = [epoch["loss"] for epoch in info["epochs"]]
    report = info["validation"]
    found["validation"] = [info["parameters"], info["half_life"] or 0, report["best_epoch"] or 0]
    for metrics in (report["metrics"], *report["baselines"].values()):
        found["validation"] += metrics.values()
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.ncf")
        model = neuralcf.load(f"{folder}/model.ncf")
        found |= {f"load {key}": value for key, value in questions(model, later).items()}
        model.update(later.iloc[:700], forget_user="2", threads=1)
        return found | {f"update {key}": value for key, value in questions(model, later.iloc[700:]).items()}


def gap(now, before):
    if isinstance(before, str) or len(now) != len(before):
        return 0.0 if now == before else np.inf
    return float(np.abs(np.subtract(now, before)).max(initial=0))


def main(action, path, *chosen):
    warnings.simplefilter("ignore", neuralcf.NeuralCFWarning)
    log = small_log()
    cases = [case for case in CASES if not chosen or case in chosen or case.split()[0] in chosen]
    if action == "record":
        Path(path).write_text(json.dumps({case: answers(case, *log) for case in cases}))
        return 0
    record, worst = json.loads(Path(path).read_text()), 0.0
    for case in cases:
        gaps = {key: gap(value, record[case][key]) for key, value in answers(case, *log).items()}
        worst = max(worst, *gaps.values())
        print(f"{max(gaps.values()):9.2g}  {case}", *(f"[{k}]" for k, v in gaps.items() if v > TOLERANCE))
    print(f"The largest difference is {worst:.2g}.")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
