"""Fold-in for any network: the maximum a posteriori (MAP) embedding of a cold user, by Gauss-Newton steps.

The prior is a Gaussian fitted to the trained users' embeddings, and the likelihood of the history is a
sampled softmax of the scores. So there is no rate or penalty to choose, and nothing is random. docs/using.md
has the formulas.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.run import generator
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query

EmbeddingScores = Callable[[Query, Tensor, np.ndarray], Tensor]
"""Returns the scores of a query's rows, given their embeddings, for items [K] or [B, K]."""

_NEGATIVES = 2048
_CALIBRATION_USERS, _CALIBRATION_POSITIVES = 32, 32
_MOST_STEPS, _MOST_HALVINGS = 8, 6
_TOLERANCE = 0.02  # of the squared Newton decrement, for each dimension


class _Posterior(NamedTuple):
    """The Laplace approximation for one user, in whitened coordinates, where the prior is standard normal."""

    mode: Tensor
    hessian: Tensor
    item_gradients: Tensor
    """For each item of the history, the gradient of its log-likelihood."""


class MAPFoldIn:
    """The prior and the sampled softmax of one trained network, from which any user can be folded in."""

    def __init__(
        self,
        data: Interactions,
        users: np.ndarray,
        embeddings: Tensor,
        learned: Tensor,
        score: EmbeddingScores,
    ) -> None:
        """`embeddings` are those of some trained `users`, and `learned` is the part of them to be fitted."""
        self.score, self.prior_mean = score, learned.mean(dim=0)
        _, singular_values, axes = torch.linalg.svd(learned - self.prior_mean, full_matrices=False)
        self.prior_axes = axes * singular_values[:, None] / len(users) ** 0.5

        inclusion = np.ones(len(data.items))
        if len(data.items) > _NEGATIVES:
            weights = np.sqrt(1 + data.popularity)
            inclusion = np.minimum(_NEGATIVES * weights / weights.sum(), 1)
        self.negatives = np.flatnonzero(generator(0).random(len(inclusion)) < inclusion)
        self.log_q_correction = -torch.tensor(inclusion[self.negatives], dtype=torch.float32).log()
        self.inverse_temperature = self._calibrate(data, users[:_CALIBRATION_USERS], embeddings)

    def embedding(self, query: Query, closed_form: Tensor, history: np.ndarray) -> Tensor:
        """Return the MAP embedding for a query of one row, given the part of it that needs no fitting."""
        start = closed_form + self.prior_mean
        return start + self._posterior(query, start, history).mode @ self.prior_axes

    @torch.no_grad()
    def influences(self, query: Query, closed_form: Tensor, history: np.ndarray, item: int) -> np.ndarray:
        """Return each history item's influence function: to first order, what it adds to an item's score."""
        start = closed_form + self.prior_mean
        posterior = self._posterior(query, start, history)
        _, jacobian = self._linearise(query, start + posterior.mode @ self.prior_axes, np.array([item]))
        score_gradient = jacobian[0] / self.inverse_temperature
        return (posterior.item_gradients @ torch.linalg.solve(posterior.hessian, score_gradient)).numpy()

    @torch.no_grad()
    def _calibrate(self, data: Interactions, users: np.ndarray, embeddings: Tensor) -> float:
        """Return the scale of scores under which trained users' histories are likeliest."""
        query, embeddings, rows = Query(users), embeddings[: len(users)], data.matrix[users]
        negatives = self.score(query, embeddings, self.negatives)
        shares = np.linspace(0, 1, _CALIBRATION_POSITIVES, endpoint=False)
        picks = (shares * np.diff(rows.indptr)[:, None]).astype(int)
        positives = self.score(query, embeddings, rows.indices[rows.indptr[:-1, None] + picks]).mean(dim=1)
        scales = torch.logspace(-1, 0.7, 35) / negatives.std(dim=1, correction=0).mean().clamp(min=1e-6)
        likelihoods = [
            (scale * positives - (scale * negatives + self.log_q_correction).logsumexp(dim=1)).mean()
            for scale in scales
        ]
        return float(scales[int(torch.stack(likelihoods).argmax())])

    def _linearise(self, query: Query, embedding: Tensor, items: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return each item's logit, and its gradient in whitened coordinates."""
        with torch.enable_grad():
            copies = embedding.repeat(len(items), 1).requires_grad_()
            scores = self.score(query.repeated(len(items)), copies, items[:, None])[:, 0]
            jacobian = torch.autograd.grad(scores.sum(), copies)[0]
        scale = self.inverse_temperature
        return scale * scores.detach(), scale * jacobian @ self.prior_axes.T

    @torch.no_grad()
    def _posterior(self, query: Query, start: Tensor, history: np.ndarray) -> _Posterior:
        """Minimise the negative log-posterior by Gauss-Newton steps with a backtracking line search."""
        items, count = np.concatenate([history, self.negatives]), len(history)

        def objective(z: Tensor, logits: Tensor) -> float:
            log_partition = (logits[count:] + self.log_q_correction).logsumexp(0)
            return float(count * log_partition - logits[:count].sum() + z @ z / 2)

        z = start.new_zeros(len(self.prior_axes))
        for _ in range(_MOST_STEPS):
            logits, jacobian = self._linearise(query, start + z @ self.prior_axes, items)
            probabilities = (logits[count:] + self.log_q_correction).softmax(dim=0)
            jacobian -= probabilities @ jacobian[count:]
            hessian = count * (jacobian[count:].T * probabilities) @ jacobian[count:] + torch.eye(len(z))
            ascent = jacobian[:count].sum(dim=0) - z
            step, current = torch.linalg.solve(hessian, ascent), objective(z, logits)
            for _ in range(_MOST_HALVINGS):
                trial = z + step
                scores = self.score(query, (start + trial @ self.prior_axes)[None], items)[0]
                if objective(trial, self.inverse_temperature * scores) < current:
                    z = trial
                    break
                step /= 2
            if step @ ascent < _TOLERANCE * len(z):
                break
        return _Posterior(z, hessian, jacobian[:count])
