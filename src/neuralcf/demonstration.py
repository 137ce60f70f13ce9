"""Train, evaluate and recommend in seconds, on a generated log."""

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
from neuralcf.serving.demo import demo_server

_USER = "u1"
_LIST_LENGTH = 5
_TIMES_OF_WEEK = ("Wed 12:00", "Sat 20:00")


@dataclass(frozen=True)
class Demo:
    """The result of `neuralcf.demo`.

    Attributes:
        model: A model trained on the generated film log, without its latest tenth.
        evaluation: The model's scores on that tenth.
        user: The id of one user.
        history: The titles that this user watched last, latest first.
        recommendations: This user's list.
        by_time: This user's list at two times of the week. It is empty unless the model learns from times.

    Example:
        >>> result = neuralcf.demo()
        >>> print(result.evaluation.metrics["ndcg@10"])
    """

    model: Recommender[Any]
    evaluation: Evaluation
    user: str
    history: list[str]
    recommendations: pd.DataFrame = field(repr=False, compare=False)
    by_time: dict[str, pd.DataFrame] = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain values, with the evaluation's keys at the top level."""
        return self.evaluation.to_dict() | {
            "data": "demo",
            "generated": True,
            "training": self.model.info(),
            "user": self.user,
            "history": self.history,
            "recommendations": _records(self.recommendations),
            "by_time": {at: _records(table) for at, table in self.by_time.items()},
        }


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows as plain values."""
    return json.loads(table.to_json(orient="records", double_precision=6))


def demo(
    model: str = "auto",
    *,
    serve: bool = False,
    port: int = 8000,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Demo:
    """Train, evaluate and recommend on the generated `demo` log. It needs no files and no network.

    Args:
        model: The model's name. `auto` chooses one as `neuralcf.train` does.
        serve: Whether to run a live server with the model until interrupted, before returning. On its page, a
            click on an item changes the list. It needs the `serve` extra.
        port: The server's port, or 0 for any free port.
        seed: The seed of training. The log is always the same.
        threads: How many CPU threads to use. The default is all.
        device: Where to train, such as `auto`, `cpu` or `cuda`.
        progress: Whether to show progress bars.

    Returns:
        A `Demo`, with the trained `model`, its `evaluation`, and one user's `history` and `recommendations`.

    Example:
        >>> print(neuralcf.demo("ease").recommendations)
    """
    table = demo_log()
    train_part, test_part = split(read(table, title_col="title", threads=threads), by="time")
    trained = train(train_part, model, seed=seed, threads=threads, device=device, progress=progress)
    in_training = table.index < len(train_part)  # the table is in time order
    watched = table["title"][(table["user"] == _USER) & in_training].tolist()
    times = _TIMES_OF_WEEK if trained.scorer_class.uses_context else ()
    result = Demo(
        model=trained,
        evaluation=evaluate(trained, test_part, threads=threads, device=device),
        user=_USER,
        history=watched[::-1][:_LIST_LENGTH],
        recommendations=trained.recommend(_USER, k=_LIST_LENGTH, threads=threads),
        by_time={at: trained.recommend(_USER, k=_LIST_LENGTH, at=at, threads=threads) for at in times},
    )
    if serve:
        with demo_server(trained, port, threads) as server:
            server.run()
    return result
