"""The whole job in seconds, on a generated log."""

import json
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from neuralcf.data.splits import split
from neuralcf.experiments.evaluate import Evaluation, evaluate
from neuralcf.experiments.train import train
from neuralcf.io.datasets.generated import demo_log
from neuralcf.io.read import read
from neuralcf.recommender.recommender import Recommender

_USER = "u1"
_SHOWN = 5
_TIMES = ("Wed 12:00", "Sat 20:00")


@dataclass(frozen=True)
class Demo:
    """A model of the generated film log, its scores on the latest tenth, and one user's list."""

    model: Recommender[Any]
    evaluation: Evaluation
    user: str
    history: list[str]
    """The titles that `user` watched last, latest first."""
    recommendations: pd.DataFrame = field(repr=False, compare=False)
    by_time: dict[str, pd.DataFrame] = field(repr=False, compare=False)
    """The same user's list at two times of the week, if the model has learned from times."""

    def to_dict(self) -> dict[str, Any]:
        """As plain values, with the keys of an evaluation at the top."""
        return self.evaluation.to_dict() | {
            "data": "demo",
            "generated": True,
            "training": self.model.info(),
            "user": self.user,
            "history": self.history,
            "recommendations": _plain(self.recommendations),
            "by_time": {at: _plain(table) for at, table in self.by_time.items()},
        }


def _plain(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", double_precision=6))


def demo(
    model: str = "auto",
    *,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Demo:
    """Train, evaluate and recommend on the generated `demo` log. It needs no files and no network."""
    log = demo_log()
    past, future = split(read(log, title_col="title", threads=threads), by="time")
    trained = train(past, model, seed=seed, threads=threads, device=device, progress=progress)
    watched = log["title"][(log["user"] == _USER) & (log.index < len(past))]  # the log is in time order
    return Demo(
        trained,
        evaluate(trained, future, threads=threads, device=device),
        _USER,
        watched.tolist()[::-1][:_SHOWN],
        trained.recommend(_USER, k=_SHOWN, threads=threads),
        {
            at: trained.recommend(_USER, k=_SHOWN, at=at, threads=threads)
            for at in _TIMES
            if trained.uses_context
        },
    )
