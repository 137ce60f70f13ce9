"""Rough times of runs on two cores: enough to tell a minute from an hour before starting."""

import math
from itertools import pairwise
from typing import Any

from neuralcf.data.interactions import Interactions
from neuralcf.experiments.comparison.protocol import Contest
from neuralcf.models.ncf.reranker import Reranker
from neuralcf.recommender.recommender import Recommender
from neuralcf.training.settings import POINTWISE

# All in seconds.
_SAMPLE, _SAMPLE_FACTOR, _SAMPLE_WEIGHT = 2e-7, 1e-9, 4e-11
_STEP, _STEP_NUMBER = 4e-4, 5e-10
_EDGE_FACTOR, _NODE_FACTOR, _GRAPH_POSITIVE = 6e-10, 2.4e-8, 3e-6
_EVENT = 2.5e-5
_RERANKED_PAIR = 2e-5
_SCORE, _SCORE_WEIGHT = 6e-9, 2e-11
_PER_PAIR = {"itemknn": 2e-5, "graph-filter": 1.5e-5, "itemrank": 2e-5, "ials": 5e-5, "eals": 7e-5}
_MOST_SEARCHED_PAIRS = 3e5  # on a larger log, those models try fewer settings
_INVERTED_NUMBER = 2e-11


def seconds_for(model: Recommender[Any], contest: Contest) -> float:
    """To train and to score. Raises NeuralCFError for a model that can tell that it will not fit."""
    data = contest.parts.train
    settings = dict(model._resolve(model.settings, data))
    weights = sum(inputs * outputs for inputs, outputs in pairwise(settings.get("layers") or ()))
    if contest.rates or contest.sampled is not None:
        scores = 100 * len(contest.parts.test)
    else:
        scores = len(contest.parts.test.users) * len(data.items)
    scoring = scores * (_SCORE + _SCORE_WEIGHT * weights)
    if "batch_size" in settings:
        return scoring + _by_gradient(model, settings, weights, data)
    if model.name == "ease":
        return scoring + 3e-5 * data.matrix.nnz + _INVERTED_NUMBER * len(data.items) ** 3
    searched = min(data.matrix.nnz, _MOST_SEARCHED_PAIRS)
    sweeps = settings["epochs"] / model.Settings.default("epochs") if "epochs" in settings else 1
    return scoring + _PER_PAIR.get(model.name, 1e-6) * sweeps * (searched + (data.matrix.nnz - searched) / 5)


def _by_gradient(model: Recommender[Any], s: dict[str, Any], weights: int, data: Interactions) -> float:
    pairs, nodes, factors = data.matrix.nnz, sum(data.shape), s.get("factors") or 0
    samples = pairs * (1 + (0 if s["shared_negatives"] else s["negatives"] or 0))
    steps = math.ceil((samples if s["loss"] in POINTWISE else pairs) / s["batch_size"])
    epoch = steps * (_STEP + _STEP_NUMBER * nodes * factors * (s["optimizer"] == "adam"))
    if model.uses_context:
        epoch += _EVENT * len(data)
    elif "depth" in s:
        layer = factors * (_EDGE_FACTOR * pairs + _NODE_FACTOR * nodes)
        epoch += steps * (s["depth"] or 0) * layer + _GRAPH_POSITIVE * pairs
    elif isinstance(model, Reranker):  # pre-training is a default bpr, of about a dozen epochs
        return s["epochs"] * (epoch + _RERANKED_PAIR * samples) + s["pretrain"] * 100 * _SAMPLE * pairs
    else:
        epoch += samples * (_SAMPLE + _SAMPLE_FACTOR * factors + _SAMPLE_WEIGHT * weights)
    return s["epochs"] * epoch * (2 if s.get("pretrain") else 1)


def duration(seconds: float) -> str:
    """`40 s`, `12 min`, `3.5 h`."""
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
