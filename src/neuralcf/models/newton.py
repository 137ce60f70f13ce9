"""A newcomer's vector for any network, by a few Newton steps with everything else held still.

The vector is the likeliest one if it was drawn from a normal distribution like the trained users', and the
history from a softmax of the scores. So there is no rate or penalty to choose, and nothing is random.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.run import generator
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query

Score = Callable[[Query, Tensor, np.ndarray], Tensor]
"""The scores of requests, with these vectors, for items [K] or [B, K]."""

_POOL, _USERS_FOR_SCALE = 2048, 32
_STEPS, _HALVINGS, _SETTLED = 8, 6, 0.02


class _Fit(NamedTuple):
    place: Tensor
    """In units in which the trained users are standard normal."""
    curvature: Tensor
    pulls: Tensor
    """For each item of the history, the gradient of its log-likelihood."""


class Newton:
    def __init__(
        self, data: Interactions, users: np.ndarray, vectors: Tensor, own: Tensor, score: Score
    ) -> None:
        """`vectors` are those of some trained `users`, and `own` is the part that has to be fitted."""
        rng, self.score, self.mean = generator(0), score, own.mean(dim=0)
        _, spreads, axes = torch.linalg.svd(own - self.mean, full_matrices=False)
        self.axes = axes * spreads[:, None] / len(users) ** 0.5

        chances = np.sqrt(1 + data.popularity)
        chances = (
            np.minimum(_POOL * chances / chances.sum(), 1) if len(chances) > _POOL else np.ones(len(chances))
        )
        self.pool = np.flatnonzero(rng.random(len(chances)) < chances)
        self.offsets = -torch.tensor(chances[self.pool], dtype=torch.float32).log()
        self.scale = self._best_scale(data, users[:_USERS_FOR_SCALE], vectors)

    @torch.no_grad()
    def _best_scale(self, data: Interactions, users: np.ndarray, vectors: Tensor) -> float:
        """Losses differ in the scale of their scores. This one makes trained users' histories likeliest."""
        query, vectors = Query(users), vectors[: len(users)]
        others, rows = self.score(query, vectors, self.pool), data.matrix[users]
        picks = (np.linspace(0, 1, 32, endpoint=False) * np.diff(rows.indptr)[:, None]).astype(int)
        own = self.score(query, vectors, rows.indices[rows.indptr[:-1, None] + picks]).mean(dim=1)
        scales = torch.logspace(-1, 0.7, 35) / others.std(dim=1, correction=0).mean().clamp(min=1e-6)
        fits = [(scale * own - (scale * others + self.offsets).logsumexp(dim=1)).mean() for scale in scales]
        return float(scales[int(torch.stack(fits).argmax())])

    def _slopes(self, query: Query, vector: Tensor, items: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each item's logit, and its gradient by the place."""
        with torch.enable_grad():
            copies = vector.repeat(len(items), 1).requires_grad_()
            scores = self.score(query[np.zeros(len(items), int)], copies, items[:, None])[:, 0]
            slopes = torch.autograd.grad(scores.sum(), copies)[0]
        return self.scale * scores.detach(), self.scale * slopes @ self.axes.T

    @torch.no_grad()
    def _fit(self, query: Query, start: Tensor, history: np.ndarray) -> _Fit:
        items, count = np.concatenate([history, self.pool]), len(history)

        def cost(place: Tensor, logits: Tensor) -> float:
            return float(
                count * (logits[count:] + self.offsets).logsumexp(0)
                - logits[:count].sum()
                + place @ place / 2
            )

        place = start.new_zeros(len(self.axes))
        for _ in range(_STEPS):
            logits, slopes = self._slopes(query, start + place @ self.axes, items)
            chances = (logits[count:] + self.offsets).softmax(dim=0)
            slopes -= chances @ slopes[count:]
            curvature = count * (slopes[count:].T * chances) @ slopes[count:] + torch.eye(len(place))
            pull = slopes[:count].sum(dim=0) - place
            step, before = torch.linalg.solve(curvature, pull), cost(place, logits)
            for _ in range(_HALVINGS):
                trial = place + step
                if (
                    cost(trial, self.scale * self.score(query, (start + trial @ self.axes)[None], items)[0])
                    < before
                ):
                    place = trial
                    break
                step /= 2
            if step @ pull < _SETTLED * len(place):
                break
        return _Fit(place, curvature, slopes[:count])

    def vector(self, query: Query, guess: Tensor, history: np.ndarray) -> Tensor:
        """For one request, of whose vector `guess` is the part that needs no fitting."""
        return guess + self.mean + self._fit(query, guess + self.mean, history).place @ self.axes

    @torch.no_grad()
    def lifts(self, query: Query, guess: Tensor, history: np.ndarray, item: int) -> np.ndarray:
        """To first order, how much lower the item would score without each item of the history."""
        fit = self._fit(query, start := guess + self.mean, history)
        slope = self._slopes(query, start + fit.place @ self.axes, np.array([item]))[1][0] / self.scale
        return (fit.pulls @ torch.linalg.solve(fit.curvature, slope)).numpy()
