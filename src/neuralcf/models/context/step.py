"""The training step of context-ncf on a CPU, with its gradients worked out by hand.

The rows that share a pool of negatives go forward and back through the network together, on one thread, while
their arrays are in the cache. Tests hold the step equal to autograd. Importing this module imports Numba.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from neuralcf.core.run import generator
from neuralcf.data.query import Query
from neuralcf.kernels import request_tower
from neuralcf.kernels.request_softmax import Layout, Past, Terms, loss_and_gradients
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.models.context.fitted import REPEAT_GRID, REPEAT_UNITS, SCALAR_GAIN
from neuralcf.models.context.inputs import NUMBERS
from neuralcf.models.context.network import ITEM_DROPOUT, SITUATION_DROPOUT, TOKEN_DROPOUT, ContextNetwork
from neuralcf.nn.sparse import Bags, CompiledBags
from neuralcf.training.batches import POOL_ROWS, Batch
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient, LossAndGradients

_REQUESTS_PER_SHARD = 256
_PART_OF_TABLE = {"users": 0, "user_features": 0, "situations": 1, "taken": 2}
"""The first part of a request's input that each table's sums are added to."""


class _Prepared(NamedTuple):
    """A batch as its pools read it, with the arrays in which they leave their gradients.

    A request that lies across two pools counts as two. A slot is a position among the batch's distinct items.
    """

    batch: Batch
    query: Query
    """A row for each request."""
    row_starts: np.ndarray
    """The first row of each request, and last the number of rows."""
    bags: dict[str, CompiledBags]
    """For each table of the query's tower, a bag for each request."""
    statistics: np.ndarray
    past: Past
    slots: np.ndarray
    """The slots of each pool's positives and then of its negatives, pool after pool."""
    item_vectors: np.ndarray
    repeats: np.ndarray
    of_inputs: np.ndarray
    """The gradient of each request's parts."""
    of_items: np.ndarray
    """The gradient of the vector of each of `slots`."""


class RequestStep:
    """Computes the softmax loss over shared negatives, for the batches of `RequestExamples`.

    A request is encoded once, so its rows share one draw of dropout. The query's bias is the same for all of
    its items, and so has no gradient under this loss.
    """

    def __init__(self, network: ContextNetwork, settings: GradientSettings, threads: int) -> None:
        self.network, self.settings, self._threads = network, settings, threads
        self.parameters: dict[str, torch.Tensor] = dict(network.named_parameters())
        self._arrays = {name: values.detach().numpy() for name, values in self.parameters.items()}
        longest = max(len(self._arrays[name]) for name in network.tables)
        self._scratch = np.zeros((threads, longest), np.uint32)

    @np.errstate(over="ignore", invalid="ignore")  # the trainer reports a loss that is not finite
    def __call__(self, batch: Batch) -> LossAndGradients:
        network, rng = self.network, generator(batch.seed)
        parts = [batch.items[n * POOL_ROWS : (n + 1) * POOL_ROWS, 0] for n in range(len(batch.pools))]
        every_item = np.concatenate(
            [one for own, pool in zip(parts, batch.pools, strict=True) for one in (own, pool.items)]
        )
        items, slots = np.unique(every_item, return_inverse=True)
        item_bags = self._item_bags(items, rng)
        item_vectors = np.zeros((len(items), network.factors + 1), np.float32)
        for name, bags in item_bags.items():
            bags.add_sums(self._arrays[name], item_vectors)
        activations = np.tanh(REPEAT_GRID @ self._arrays["repeat_hidden_weight"])
        units = np.hstack([activations, REPEAT_GRID])
        repeats = np.append(np.float32(0), SCALAR_GAIN * (units @ self._arrays["repeat_output_weight"]))
        prepared = self._prepare(batch, slots, item_vectors, repeats, rng)

        shards = min(shard_count(len(prepared.query), _REQUESTS_PER_SHARD, self._threads), len(batch.pools))
        pools = [pool for part in in_shards(self._run_pools, shards, prepared) for pool in part]
        sums: dict[str, Any] = {name: sum(pool[name] for pool in pools) for name in pools[0]}
        loss = float(sums.pop("loss"))
        if "repeats" in sums:
            of_codes = SCALAR_GAIN * sums.pop("repeats")[1:]
            of_activations = of_codes[:, None] * self._arrays["repeat_output_weight"][:REPEAT_UNITS]
            sums["repeat_hidden_weight"] = REPEAT_GRID.T @ (of_activations * (1 - activations**2))
            sums["repeat_output_weight"] = of_codes @ units

        gradients = {name: Gradient(torch.from_numpy(values)) for name, values in sums.items()}
        for name, bags in prepared.bags.items():
            gradients[name] = self._gradient(
                name, bags, prepared.of_inputs, _PART_OF_TABLE[name] * network.factors
            )
        of_items = self._gradient(
            "items", _single(slots, np.ones(len(slots))), prepared.of_items
        ).values.numpy()
        if "item_features" in item_bags:
            gradients["item_features"] = self._gradient("item_features", item_bags["item_features"], of_items)
            of_items *= item_bags["items"].weights.T
        gradients["items"] = Gradient(torch.from_numpy(of_items), torch.from_numpy(items.astype(np.int64)))
        return loss, {name: gradient for name, gradient in gradients.items() if gradient.values.numel()}

    def _gradient(self, table: str, bags: CompiledBags, of_sums: np.ndarray, column: int = 0) -> Gradient:
        width = self._arrays[table].shape[1]
        rows, values = bags.table_gradient(of_sums, column, width, self._scratch[0], self._threads)
        return Gradient(torch.from_numpy(values), torch.from_numpy(rows))

    # The whole batch's inputs, with dropout

    def _kept(self, count: int, rate: float, rng: np.random.Generator) -> np.ndarray:
        """Return `count` ones. In training each is 0 with probability `rate`."""
        if not self.network.training or not rate:
            return np.ones(count, np.float32)
        return (_draws(count, rng) >= _least_draw(rate)).astype(np.float32)

    def _item_bags(self, items: np.ndarray, rng: np.random.Generator) -> dict[str, CompiledBags]:
        """Return, for each table of the items' tower, a bag for each item."""
        if "item_features" not in self.network.active:
            return {"items": _single(items, np.ones(len(items)))}
        features = Bags.of(self.network.inputs.features["item_features"][items])
        return {
            "items": _single(items, self._kept(len(items), ITEM_DROPOUT, rng)),
            "item_features": CompiledBags(features._replace(weights=features.weights / 2)),
        }

    def _prepare(
        self,
        batch: Batch,
        slots: np.ndarray,
        items: np.ndarray,
        repeats: np.ndarray,
        rng: np.random.Generator,
    ) -> _Prepared:
        assert batch.query is not None and batch.requests is not None
        network, active, inputs = self.network, self.network.active, self.network.inputs
        is_first = np.diff(batch.requests, prepend=-1) != 0
        is_first[::POOL_ROWS] = True
        row_starts = np.append(np.flatnonzero(is_first), len(is_first))
        query = batch.query[row_starts[:-1]]

        user_dropout = network.user_dropout if "history" in active else 0
        bags = {"users": _single(query.users, self._kept(len(query), user_dropout, rng))}
        if "user_features" in active:
            bags["user_features"] = CompiledBags(Bags.of(inputs.features["user_features"][query.users]))
        tokens = Bags.of(inputs.situation(query, active))
        kept = np.repeat(self._kept(len(query), SITUATION_DROPOUT, rng), np.diff(tokens.starts))
        kept *= self._kept(len(kept), TOKEN_DROPOUT, rng) / 2
        bags["situations"] = CompiledBags(tokens._replace(weights=tokens.weights * kept))
        statistics = np.zeros((len(query), NUMBERS), np.float32)
        if "history" in active:
            starts, taken, weights, statistics = inputs.recent(query, self._threads)
            rate = network.history_dropout if network.training else 0
            weights *= self._kept(len(taken), rate, rng) / (1 - rate)
            bags["taken"] = CompiledBags(Bags(starts, taken, weights))

        of_inputs = np.empty((len(query), self._arrays["hidden_weight"].shape[1] - NUMBERS), np.float32)
        of_items = np.zeros((len(slots), items.shape[1]), np.float32)
        if "trend" in active:
            inputs.trend.changes  # noqa: B018  (so that no two threads build it)
        past = self._past(query)
        return _Prepared(
            batch, query, row_starts, bags, statistics, past, slots, items, repeats, of_inputs, of_items
        )

    def _past(self, query: Query) -> Past:
        """Return the events among which repeats are counted, which are none if that input is off."""
        if "repeats" not in self.network.active:
            zeros = np.zeros(len(query), np.int64)
            return Past(zeros, zeros, zeros, np.zeros(0, np.int32), zeros)
        likes = self.network.inputs.likes(query)
        return Past(likes.first, likes.stop, likes.now, likes.events.item, likes.events.time)

    # One pool's rows, forward and back

    def _run_pools(self, shard: int, shards: int, prepared: _Prepared) -> list[dict[str, np.ndarray]]:
        count = len(prepared.batch.pools)
        numbers = range(count * shard // shards, count * (shard + 1) // shards)
        with np.errstate(over="ignore", invalid="ignore"):  # each thread has its own error state
            return [self._run_pool(prepared, number, self._scratch[shard]) for number in numbers]

    def _run_pool(self, prepared: _Prepared, number: int, scratch: np.ndarray) -> dict[str, np.ndarray]:
        """Return a pool's part of the loss and of each dense gradient, and write its other gradients."""
        network, arrays, factors = self.network, self._arrays, self.network.factors
        rows = slice(number * POOL_ROWS, min((number + 1) * POOL_ROWS, len(prepared.batch.users)))
        requests = slice(*np.searchsorted(prepared.row_starts, [rows.start, rows.stop]))
        first, dropout = arrays["hidden_weight"], network.dropout if network.training else 0
        output = arrays["output_weight"] / np.float32(1 - dropout)
        to_vector, to_gate = output[:factors], SCALAR_GAIN * output[-1]
        gains = np.vstack([np.ones((2, factors), np.float32), arrays["history_gains"][:, 0]])

        inputs = np.zeros((requests.stop - requests.start, first.shape[1]), np.float32)
        for name, bags in prepared.bags.items():
            bags.add_sums(arrays[name], inputs, _PART_OF_TABLE[name] * factors, requests.start)
        inputs[:, -NUMBERS:] = prepared.statistics[requests]
        hidden = inputs @ first.T
        draws = _draws(hidden.size, generator(prepared.batch.seed, number)).reshape(hidden.shape)
        request_tower.activate(hidden, arrays["hidden_bias"], draws, _least_draw(dropout))
        vectors = hidden @ to_vector.T
        request_tower.add_parts(inputs, gains, vectors)
        gates = hidden @ to_gate + np.float32(SCALAR_GAIN)

        of_vectors, of_gates, results = self._softmax(
            prepared, number, rows, requests, vectors, gates, scratch
        )

        of_outputs = np.column_stack([of_vectors, np.zeros_like(of_gates), SCALAR_GAIN * of_gates])
        of_hidden, of_inputs = of_outputs @ output, prepared.of_inputs[requests]
        results["output_weight"] = of_outputs.T @ hidden / np.float32(1 - dropout)
        results["hidden_bias"] = request_tower.activation_gradient(hidden, of_hidden)
        results["hidden_weight"] = of_hidden.T @ inputs
        np.matmul(of_hidden, first[:, :-NUMBERS], out=of_inputs)
        results["history_gains"] = request_tower.parts_gradient(inputs, gains, of_vectors, of_inputs)[
            2:, None
        ]
        return results | {"statistics_weight": np.zeros(NUMBERS, np.float32)}

    def _softmax(
        self,
        prepared: _Prepared,
        number: int,
        rows: slice,
        requests: slice,
        vectors: np.ndarray,
        gates: np.ndarray,
        scratch: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Return the gradients of the requests' vectors and gates, and the loss with its other gradients."""
        batch, pool, count = prepared.batch, prepared.batch.pools[number], rows.stop - rows.start
        own = slice(rows.start + number * len(pool.items), rows.stop + (number + 1) * len(pool.items))
        items = np.concatenate([batch.items[rows, 0], pool.items], dtype=np.int64)
        row_starts = prepared.row_starts[requests.start : requests.stop + 1] - rows.start
        snapshots, row_logs, pool_logs = self._trend_logs(prepared.query, requests, row_starts, items)
        layout = Layout(
            row_starts,
            items,
            np.zeros(len(items), np.float32) if batch.log_q is None else batch.log_q[items],
            np.bincount(pool.false_negatives[0], minlength=count),
            (batch.weights[rows] / len(batch.users)).astype(np.float32),
            snapshots,
        )
        trend_weight = self._arrays["trend_weight"]
        trends = row_logs @ trend_weight, (pool_logs @ trend_weight).reshape(-1, len(pool.items))
        terms = Terms(
            vectors, gates, prepared.item_vectors.take(prepared.slots[own], axis=0), *trends, prepared.repeats
        )
        found = Terms._make(
            prepared.of_items[own] if one is terms.items else np.zeros_like(one) for one in terms
        )
        past = prepared.past
        past = past._replace(first=past.first[requests], stop=past.stop[requests], now=past.now[requests])

        negatives = terms.items[count:, :-1]
        cells, temperature = vectors @ negatives.T, float(self.settings.temperature or 1)
        results = {"loss": loss_and_gradients(layout, past, terms, temperature, cells, scratch, found)}
        found.items[count:, :-1] = cells.T @ vectors
        if "trend" in self.network.active:
            results["trend_weight"] = found.row_trends @ row_logs + found.pool_trends.ravel() @ pool_logs
        if "repeats" in self.network.active:
            results["repeats"] = found.repeats
        return found.requests + cells @ negatives, found.gates, results

    def _trend_logs(
        self, query: Query, requests: slice, row_starts: np.ndarray, items: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each request's snapshot, and the log counts of the positives and of the pool's snapshots.

        They are [B, half-lives] and [snapshots * P, half-lives], and are zeros if that input is off.
        """
        count, requests_count = row_starts[-1], len(row_starts) - 1
        if "trend" not in self.network.active:
            zeros = np.zeros((len(items), len(self._arrays["trend_weight"])), np.float32)
            return np.zeros(requests_count, np.int64), zeros[:count], zeros[count:]
        assert query.time is not None
        trend = self.network.inputs.trend
        marks, snapshots = trend.marks_at(query.time[requests], requests_count)
        row_marks, changes = np.repeat(marks[snapshots], np.diff(row_starts)), tuple(trend.changes)
        of_rows = request_tower.trend_counts(changes, items[:count], row_marks[None])[0]
        of_pool = request_tower.trend_counts(changes, items[count:], marks.reshape(-1, 1))
        return snapshots, np.log1p(of_rows), np.log1p(of_pool).reshape(-1, of_pool.shape[2])


def _single(rows: np.ndarray, weights: np.ndarray) -> CompiledBags:
    """Return bags that each hold one row of a table."""
    return CompiledBags(Bags(np.arange(len(rows) + 1), rows, weights[None]))


def _draws(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return uniform 16-bit integers, which are several times quicker to draw than floats."""
    return rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count]


def _least_draw(rate: float) -> int:
    """Return the least of `_draws` that survives a rate of dropout."""
    return round(rate * 2**16)
