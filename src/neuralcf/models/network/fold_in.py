"""Fold-in for any network: the embedding of a history that it has not learned, and what each item adds to it.

The part of an embedding that must be fitted is its maximum a posteriori (MAP) estimate, found by Gauss-Newton
steps. The prior is a Gaussian fitted to the trained users' embeddings, and the likelihood of the history is a
sampled softmax of the scores. So there is no rate or penalty to choose, and nothing is random.

Write the embedding as `p = c + m + z A`. c is the part that follows from the history in closed form, or 0. m
and A are the mean and the scaled principal axes of the remaining part, over up to 4,096 trained users, so z
is standard normal under the prior. With s the network's score and H a history of n items, z minimises

```text
L(z) = |z|^2 / 2 - sum over i in H of t s(p, i) + n ln sum over j in N of exp(t s(p, j)) / q_j
```

N is a fixed sample of about 2,048 items. Item j is in it with a probability `q_j` that grows as the square
root of its popularity. The scale t is the one under which 32 trained users' own items are likeliest.

L is minimised by up to eight Gauss-Newton steps with backtracking. Let w be the softmax over N, and `g_j` the
gradient of `t s(p, j)` by z, centred on its mean under w. The Hessian is then `G = I + n sum_j w_j g_j g_j'`,
and item i's influence on the score of item k is `g_i' G^-1 ds(p, k)/dz`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neuralcf.core.run import generator
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.network.fitted import EncodedQuery, FittedNetwork, softmax
from neuralcf.ranking.protocols import INFLUENCE, REMOVAL, Attribution

_PRIOR_USERS, _NEGATIVES = 4096, 2048
_CALIBRATION_USERS, _CALIBRATION_POSITIVES = 32, 32
_MOST_STEPS, _MOST_HALVINGS = 8, 6
_TOLERANCE = 0.02  # of the squared Newton decrement, for each dimension
_MOST_REFITS = 8
_BLOCK_REMOVALS, _FEWEST_REMOVALS, _REMOVAL_WORK = 256, 20, 2**22


class HistoryEncoder:
    """Embeds histories for one trained network, and attributes a score to a history's items."""

    def __init__(self, network: FittedNetwork, data: Interactions) -> None:
        self._network, self._data = network, data

    def encode(self, query: Query) -> np.ndarray:
        """Embed each row's history. New events move a known user's embedding as far as a cold one's."""
        embeddings = self._embed_as_cold(query)
        known = np.flatnonzero((query.users >= 0) & (self._data.activity[query.users] > 0))
        if len(known):
            logged = query.without_history()[known]
            embeddings[known] += self._network.encode(logged) - self._embed_as_cold(logged)
        return embeddings

    def attribute(
        self, query: Query, item: int, score: Callable[[EncodedQuery, np.ndarray], np.ndarray]
    ) -> Attribution:
        """Leave each item out of the closed-form part in turn, and add its influence on the fitted part."""
        history, wanted = query.interactions(self._data.matrix).indices, np.array([item])
        if self._estimator is not None and 0 < len(history) <= _MOST_REFITS:
            return Attribution(history, self._lifts_by_refitting(query, history, wanted, score), INFLUENCE)
        closed_form, lifts = self._closed_form(query), np.zeros(len(history), np.float32)
        tried = self._worth_removing(history, item)
        if closed_form.any():
            whole = self.encode(query)
            whole_score = score(EncodedQuery(query, whole), wanted)
            for start in range(0, len(tried), _BLOCK_REMOVALS):
                block = tried[start : start + _BLOCK_REMOVALS]
                ablated = replace(query.repeated(len(block)), target=history[block])
                moved = whole + self._closed_form(ablated) - closed_form
                lifts[block] = (whole_score - score(EncodedQuery(ablated, moved), wanted))[:, 0]
        if self._estimator is None:
            return Attribution(history[tried], lifts[tried], REMOVAL)
        influences = self._estimator.influences(query.as_cold_users(), closed_form[0], history, item)
        return Attribution(history[tried], (lifts + influences)[tried], INFLUENCE)

    def _lifts_by_refitting(
        self,
        query: Query,
        history: np.ndarray,
        wanted: np.ndarray,
        score: Callable[[EncodedQuery, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Fold a short history in again without each of its items, and return what each removal costs.

        An influence function is right only to first order, and one item of a few is no small change.
        """
        whole, ablated = self.encode(query), replace(query.repeated(len(history)), target=history)
        moved = whole + self._embed_as_cold(ablated) - self._embed_as_cold(query)
        return (score(EncodedQuery(query, whole), wanted) - score(EncodedQuery(ablated, moved), wanted))[:, 0]

    def _embed_as_cold(self, query: Query) -> np.ndarray:
        """Return the embeddings that cold users with these rows' items would get."""
        histories, cold = query.interactions(self._data.matrix), query.as_cold_users()
        embeddings = self._network.embed_histories(cold, histories)
        if self._estimator is not None:
            for row, items in enumerate(np.split(histories.indices, histories.indptr[1:-1])):
                embeddings[row] = self._estimator.embedding(cold[row : row + 1], embeddings[row], items)
        return embeddings

    def _closed_form(self, query: Query) -> np.ndarray:
        return self._network.embed_histories(query.as_cold_users(), query.interactions(self._data.matrix))

    @cached_property
    def _estimator(self) -> "_MAPEstimator | None":
        """None for a network that learns no embedding for each user, and so has nothing to fit."""
        if "users" not in self._network.tensors:
            return None
        users = generator(0).permutation(np.flatnonzero(self._data.activity))[:_PRIOR_USERS]
        return _MAPEstimator(self._network, self._data, users, self._closed_form(Query(users)))

    def _worth_removing(self, history: np.ndarray, item: int) -> np.ndarray:
        """Return positions in a history: all, or of a very long one those whose items are nearest to `item`.

        Each removal reads the whole history, so trying all would take time in the square of its length.
        """
        most = max(_REMOVAL_WORK // max(len(history), 1), _FEWEST_REMOVALS)
        if len(history) <= most:
            return np.arange(len(history))
        nearness = self._network.items[history] @ self._network.items[item]
        return np.sort(np.argpartition(-nearness, most)[:most])


class _Posterior(NamedTuple):
    """The Laplace approximation for one user, in whitened coordinates, where the prior is standard normal."""

    mode: np.ndarray
    hessian: np.ndarray
    item_gradients: np.ndarray
    """For each item of the history, the gradient of its log-likelihood."""


class _MAPEstimator:
    """The prior and the sampled softmax of one trained network, from which any user can be folded in."""

    def __init__(
        self, network: FittedNetwork, data: Interactions, users: np.ndarray, closed_form: np.ndarray
    ) -> None:
        """Fit the prior to some trained users' embeddings, less their `closed_form` part."""
        embeddings = network.encode(Query(users))
        learned = embeddings - closed_form
        self._network, self._prior_mean = network, learned.mean(axis=0, dtype=float).astype(np.float32)
        centred = (learned - self._prior_mean).astype(float)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(users))
        self._prior_axes = (axes * np.sqrt(variances.clip(0))).T[-len(users) :].astype(np.float32)

        inclusion = np.ones(len(data.items))
        if len(data.items) > _NEGATIVES:
            weights = np.sqrt(1 + data.popularity)
            inclusion = np.minimum(_NEGATIVES * weights / weights.sum(), 1)
        self._negatives = np.flatnonzero(generator(0).random(len(inclusion)) < inclusion)
        self._log_q_correction = -np.log(inclusion[self._negatives], dtype=np.float32)
        self._inverse_temperature = self._calibrate(data, users[:_CALIBRATION_USERS], embeddings)

    def embedding(self, query: Query, closed_form: np.ndarray, history: np.ndarray) -> np.ndarray:
        """Return the MAP embedding for a query of one row, given the part of it that needs no fitting."""
        start = closed_form + self._prior_mean
        return start + self._posterior(query, start, history).mode @ self._prior_axes

    def influences(self, query: Query, closed_form: np.ndarray, history: np.ndarray, item: int) -> np.ndarray:
        """Return each history item's influence function: to first order, what it adds to an item's score."""
        start = closed_form + self._prior_mean
        posterior = self._posterior(query, start, history)
        embedding = start + posterior.mode @ self._prior_axes
        score_gradient = self._prior_axes @ self._network.gradients(query, embedding, np.array([item]))[0]
        return posterior.item_gradients @ np.linalg.solve(posterior.hessian, score_gradient)

    def _calibrate(self, data: Interactions, users: np.ndarray, embeddings: np.ndarray) -> float:
        """Return the scale of scores under which trained users' histories are likeliest."""
        query, embeddings, rows = Query(users), embeddings[: len(users)], data.matrix[users]
        negatives = self._network.score(query, embeddings, self._negatives)
        shares = np.linspace(0, 1, _CALIBRATION_POSITIVES, endpoint=False)
        picks = rows.indptr[:-1, None] + (shares * np.diff(rows.indptr)[:, None]).astype(int)
        positives = self._network.score(query, embeddings, rows.indices[picks]).mean(axis=1)
        scales = np.logspace(-1, 0.7, 35) / max(negatives.std(axis=1).mean(), 1e-6)
        likelihoods = [
            (scale * positives - self._log_partition(scale * negatives)).mean() for scale in scales
        ]
        return float(scales[np.argmax(likelihoods)])

    def _log_partition(self, negative_logits: np.ndarray) -> np.ndarray:
        """Estimate the log of the softmax's denominator from the logits [..., negatives]."""
        logits = negative_logits + self._log_q_correction
        top = logits.max(axis=-1)
        return top + np.log(np.exp(logits - top[..., None]).sum(axis=-1))

    def _posterior(self, query: Query, start: np.ndarray, history: np.ndarray) -> _Posterior:
        """Minimise the negative log-posterior by Gauss-Newton steps with a backtracking line search."""
        items, count = np.concatenate([history, self._negatives]), len(history)
        axes, scale = self._prior_axes, self._inverse_temperature

        def evaluate(z: np.ndarray) -> tuple[np.ndarray, float]:
            """Return the items' logits at a point, and the objective there."""
            logits = scale * self._network.score(query, (start + z @ axes)[None], items)[0]
            return logits, float(
                count * self._log_partition(logits[count:]) - logits[:count].sum() + z @ z / 2
            )

        z, identity = np.zeros(len(axes), np.float32), np.eye(len(axes), dtype=np.float32)
        logits, objective = evaluate(z)
        for _ in range(_MOST_STEPS):
            jacobian = self._network.gradients(query, start + z @ axes, items) @ (scale * axes.T)
            probabilities = softmax(logits[count:] + self._log_q_correction)
            jacobian -= probabilities @ jacobian[count:]
            weighted = jacobian[count:] * np.sqrt(count * probabilities)[:, None]
            hessian = weighted.T @ weighted + identity
            ascent = jacobian[:count].sum(axis=0) - z
            step = np.linalg.solve(hessian, ascent)
            for _ in range(_MOST_HALVINGS):
                trial_logits, trial_objective = evaluate(z + step)
                if trial_objective < objective:
                    z, logits, objective = z + step, trial_logits, trial_objective
                    break
                step /= 2
            if step @ ascent < _TOLERANCE * len(z):
                break
        return _Posterior(z, hessian, jacobian[:count])
