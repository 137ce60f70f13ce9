"""The two networks of context-ncf in NumPy. network.py and paper_network.py have their formulas."""

from collections.abc import Collection
from copy import copy
from functools import cached_property
from itertools import pairwise, product
from typing import Self

import numpy as np
from scipy import sparse

from neuralcf.data.clocks import WEEK_PARTS
from neuralcf.data.histories import Histories
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.kernels import repeats
from neuralcf.kernels.plain import has_numba
from neuralcf.models.context.inputs import (
    NUMBERS,
    RECENCY,
    TIME_TOKENS,
    WEEK_TOKENS,
    Inputs,
    Recent,
    repeat_codes,
)
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.ncf.fitted import FittedNCF, Tower
from neuralcf.models.network.fitted import FittedNetwork, checked

ENCODER = "encoder."
"""Starts the stored names of the encoders' arrays."""
REPEAT_UNITS = 16
REPEAT_GRID = np.array(
    [*product(np.linspace(0, 3, repeats.COUNT_BUCKETS), np.linspace(-4, 1, repeats.AGE_BUCKETS), [1])],
    np.float32,
)
"""The inputs of the repeats' MLP for each code but 0: a frequency, an age and a 1."""
SCALAR_GAIN = 5.0
"""A factor on the few weights of trend, repeats and the query's bias, which must move far in few steps."""
_BLOCK_EVENTS = 2**12


class FittedContext(FittedNetwork):
    """A trained `ContextNetwork`. All that does not depend on the request is computed once."""

    def __init__(self, tensors: Tensors, inputs: Inputs, settings: ContextSettings) -> None:
        self.tensors = checked(tensors, _shapes(inputs, settings))
        self.inputs, self.active = inputs, frozenset(settings.active_inputs)
        self.items = self._item_vectors()
        self.users = self.items[:0]

    def state(self) -> Tensors:
        state = dict(self.tensors)
        for name, encoder in self.inputs.encoders.items():
            state |= encoder.to_tensors(ENCODER + name)
        return state

    def without(self, name: str) -> Self:
        """Return a network that shares these arrays, with one input switched off."""
        ablated = copy(self)
        ablated.active = self.active - {name}
        if name == "item_features":
            ablated.items = ablated._item_vectors()  # noqa: SLF001
        return ablated

    # The two towers

    def _item_vectors(self) -> np.ndarray:
        """Return each item's [embedding ; bias ; 1 ; 0]."""
        vectors = np.pad(self.tensors["items"], [(0, 0), (0, 2)])
        vectors[:, -2] = 1
        if "item_features" in self.active:
            vectors[:, :-2] += self.inputs.features["item_features"] @ self.tensors["item_features"] / 2
        return vectors

    def encode(self, query: Query) -> np.ndarray:
        """Return each request's [v ; 1 ; its bias ; its weight for trend]."""
        tensors, factors = self.tensors, self.items.shape[1] - 3
        mlp_input = np.zeros((len(query), tensors["first"].shape[1]), np.float32)
        parts = mlp_input[:, :-NUMBERS].reshape(len(query), 2 + len(RECENCY), factors)  # a view
        users = self._described_users if "user_features" in self.active else tensors["users"]
        np.multiply(users[query.users], (query.users >= 0)[:, None], out=parts[:, 0])
        self._add_situations(query, parts[:, 1])
        if "history" in self.active:
            recent = self.inputs.recent(query, threads=1 if has_numba() else None)
            _sum_histories(recent, tensors["taken"], parts[:, 2:])
            mlp_input[:, -NUMBERS:] = recent.numbers

        hidden = mlp_input @ tensors["first"].T + tensors["first_offset"]
        vectors = np.maximum(hidden, 0, out=hidden) @ self._output_weights
        vectors[:, :factors] += (parts * self._gains).sum(axis=1)
        vectors[:, -2] += SCALAR_GAIN * (mlp_input[:, -NUMBERS:] @ tensors["level"])
        vectors[:, -3::2] += 1
        return vectors

    def embed_histories(self, query: Query, histories: sparse.csr_array) -> np.ndarray:
        return self.encode(query)

    def _add_situations(self, query: Query, out: np.ndarray) -> None:
        """Add half the sum of the embeddings of each request's time and context tokens to `out`."""
        if query.week_hour is not None:
            for name, vectors in self._week_vectors.items():
                if name in self.active:
                    out += vectors[query.week_hour]
        if query.context is not None and "context" in self.active:
            tokens = self.inputs.encoders["context"].encode(query.context)
            out += tokens @ self.tensors["situations"][TIME_TOKENS:] / 2

    @cached_property
    def _described_users(self) -> np.ndarray:
        return self.tensors["users"] + self.inputs.features["user_features"] @ self.tensors["user_features"]

    @cached_property
    def _week_vectors(self) -> dict[str, np.ndarray]:
        """For the weekday and for the hour, its part of the situation in each row of WEEK_PARTS."""
        table = self.tensors["situations"]
        return {
            name: (table[ids] * (ids >= 0)[..., None]).sum(axis=1) / 2 for name, ids in WEEK_TOKENS.items()
        }

    @cached_property
    def _gains(self) -> np.ndarray:
        """The factors in v of the user, the situation and each sum of the history."""
        return np.pad(self.tensors["gains"][:, 0], [(2, 0), (0, 0)], constant_values=1)

    @cached_property
    def _output_weights(self) -> np.ndarray:
        """The output layer [hidden, factors + 3], with zeros in the column of a vector's constant 1."""
        return np.insert(self.tensors["second"].T, -2, 0, axis=1)

    # Scores

    def score(self, query: Query, embeddings: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        scores = self.dot_products(embeddings, items)
        if "trend" in self.active:
            scores += embeddings[:, -1:] * self._trend_scores(query, items)
        if "repeats" in self.active:
            self._add_repeat_scores(self.inputs.likes(query), items, scores)
        return scores

    def item_vectors(self) -> np.ndarray:
        """Return the items' vectors with their trends in the last column. They leave out only repeats."""
        return (
            np.column_stack([self.items[:, :-1], self._latest_trends])
            if "trend" in self.active
            else self.items
        )

    def gradients(self, query: Query, embedding: np.ndarray, items: np.ndarray) -> np.ndarray:
        gradients = self.items[items]
        if "trend" in self.active:
            gradients[:, -1] = self._trend_scores(query, items)
        return gradients

    def _trend_scores(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        """Return each item's trend at each request's time: [B, K], or [K] if all ask after the log's end."""
        trend = self.inputs.trend
        if trend.is_at_end(query.time):
            return self._latest_trends if items is None else self._latest_trends[items]
        if items is not None and items.ndim == 2:
            return self._weigh_trends(trend.of_pairs(query.time, items))
        marks, mark_of_row = trend.marks_at(query.time, len(query))
        return self._weigh_trends(trend.counts(marks, items))[mark_of_row]

    def _weigh_trends(self, counts: np.ndarray) -> np.ndarray:
        return np.log1p(counts) @ (SCALAR_GAIN * self.tensors["trend"])

    @cached_property
    def _latest_trends(self) -> np.ndarray:
        return self._weigh_trends(self.inputs.trend.latest)[0]

    def _add_repeat_scores(self, likes: Histories, items: np.ndarray | None, scores: np.ndarray) -> None:
        if items is None:
            events = likes.events.item, likes.events.time
            repeats.add_scores(likes.first, likes.stop, likes.now, *events, self._code_scores, scores)
        else:
            scores += self._code_scores.take(repeat_codes(likes, np.atleast_2d(items)))

    @cached_property
    def _code_scores(self) -> np.ndarray:
        """The score of every code of `kernels.repeats`. Code 0, never taken, scores 0."""
        hidden = np.hstack([np.tanh(REPEAT_GRID @ self.tensors["repeat_in"]), REPEAT_GRID])
        return np.pad(SCALAR_GAIN * (hidden @ self.tensors["repeat_out"]), (1, 0))


def _shapes(inputs: Inputs, settings: ContextSettings) -> dict[str, tuple[int, ...]]:
    (users, items), factors, hidden = inputs.data.shape, settings.factors or 0, settings.hidden
    tokens = {name: encoder.size for name, encoder in inputs.encoders.items()}
    return {
        "users": (users, factors),
        "items": (items, factors + 1),
        "taken": (items if settings.history else 0, factors),
        "situations": (TIME_TOKENS + tokens.get("context", 0), factors),
        "user_features": (tokens.get("user_features", 0), factors),
        "item_features": (tokens.get("item_features", 0), factors + 1),
        "gains": (len(RECENCY), 1, factors),
        "first": (hidden, (2 + len(RECENCY)) * factors + NUMBERS),
        "first_offset": (hidden,),
        "second": (factors + 2, hidden),
        "level": (NUMBERS,),
        "trend": (3,),
        "repeat_in": (3, REPEAT_UNITS),
        "repeat_out": (REPEAT_UNITS + 3,),
    }


def _sum_histories(recent: Recent, table: np.ndarray, out: np.ndarray) -> None:
    """Write the weighted sums of each row's items to `out` [B, RECENCY, factors], in padded blocks."""
    counts = recent.starts[1:] - recent.starts[:-1]
    width = max(counts.max(initial=0), 1)
    step, places = max(_BLOCK_EVENTS // width, 1), np.arange(width)
    for start in range(0, len(counts) if len(recent.items) else 0, step):
        rows = slice(start, start + step)
        positions = np.minimum(recent.starts[:-1][rows, None] + places, len(recent.items) - 1)
        weights = recent.weights.take(positions, axis=1) * (places < counts[rows, None])
        out[rows] = weights.swapaxes(0, 1) @ table.take(recent.items[positions], axis=0)


def paper_context(week_hour: np.ndarray) -> np.ndarray:
    """Return c [B, 2] for hours since Monday 00:00: the weekday, from Monday = 1, and the hour, unscaled."""
    return (WEEK_PARTS[week_hour] + [1, 0]).astype(np.float32)


class FittedPaperForm(FittedNCF):
    """A trained `PaperNetwork`: an NCF whose user vector is [p ; c], with alpha folded into its weights."""

    buffers = ("usual",)

    def __init__(self, tensors: Tensors, users: int, items: int, settings: ContextSettings) -> None:
        layers = settings.layers or (2,)
        factors, sizes = (layers[0] - 2) // 2, list(enumerate(pairwise((*layers, 1))))
        shapes = {"users": (users, factors), "items": (items, factors), "h": (factors,), "usual": (2,)}
        for number, (inputs, outputs) in sizes:
            shapes |= {f"weights.{number}": (outputs, inputs), f"offsets.{number}": (outputs,)}
        checked(tensors, shapes)
        weights, biases = (
            [tensors[f"{kind}.{number}"] for number, _ in sizes] for kind in ("weights", "offsets")
        )
        weights[-1], biases[-1] = (1 - settings.alpha) * weights[-1], (1 - settings.alpha) * biases[-1]
        for_p, for_q, for_c = np.split(weights[0], [factors, 2 * factors], axis=1)
        tower = Tower(slice(None), slice(None), [np.hstack([for_p, for_c]), for_q, *weights[1:]], biases)
        no_users = np.zeros((0, factors + 2), np.float32)
        super().__init__(tensors, no_users, tensors["items"], settings.alpha * tensors["h"], tower)
        self.active: Collection[str] = settings.active_inputs

    def without(self, name: str) -> Self:
        """Return a network that shares these arrays, with "weekday" or "hour" switched off."""
        ablated = copy(self)
        ablated.active = set(self.active) - {name}
        return ablated

    def encode(self, query: Query) -> np.ndarray:
        week_hour = np.full(len(query), -1) if query.week_hour is None else query.week_hour
        is_given = (WEEK_PARTS[week_hour] >= 0) & [name in self.active for name in ("weekday", "hour")]
        c = np.where(is_given, paper_context(week_hour), self.tensors["usual"])
        return np.hstack([self.tensors["users"][query.users] * (query.users >= 0)[:, None], c])

    def embed_histories(self, query: Query, histories: sparse.csr_array) -> np.ndarray:
        return self.encode(query)
