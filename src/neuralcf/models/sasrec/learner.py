"""How SASRec is trained: each packed row is encoded once, and every position predicts the next item."""

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.device import upload
from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.models.network.learner import Learner
from neuralcf.models.sasrec.network import SASRecNetwork
from neuralcf.models.sasrec.packing import PackedSequences, row_width
from neuralcf.models.sasrec.settings import SASRecSettings
from neuralcf.training.batches import Batch, Examples
from neuralcf.training.losses import pool_losses
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient, LossAndGradients, Step

_ACTIVATIONS_PER_FACTOR = 24  # what a block keeps of a token for the backward pass, with its gradients


class SASRecLearner(Learner[SASRecSettings, SASRecNetwork]):
    reads_log = True

    def build(self, users: int, items: int) -> SASRecNetwork:
        options = {"factors", "depth", "heads", "history_length", "dropout", "recency_bias"}
        return SASRecNetwork(items, **self.settings.model_dump(include=options))

    def make_step(self, settings: GradientSettings, run: Run) -> Step:
        return NextItemStep(self.module, self.settings)

    def make_examples(self, data: Interactions, settings: GradientSettings) -> Examples:
        return PackedSequences(data, self.settings)

    def working_floats(self, module: SASRecNetwork, data: Interactions) -> int:
        settings = self.settings
        per_token = (
            _ACTIVATIONS_PER_FACTOR * settings.factors * settings.depth
            + 2 * settings.heads * (settings.history_length or 0)
            + 2 * min(settings.negatives or 0, len(data.items))
        )
        return per_token * min(settings.batch_size or 0, len(data))


class NextItemStep:
    """Differentiates the softmax loss of a batch of `PackedSequences`. Only its items' rows get gradients."""

    def __init__(self, network: SASRecNetwork, settings: SASRecSettings) -> None:
        self.network = network
        self.settings = settings
        self.parameters: dict[str, Tensor] = dict(network.named_parameters())

    def __call__(self, batch: Batch) -> LossAndGradients:
        self.network.generator.manual_seed(batch.seed)
        tokens, positions = self._rows(batch)
        (pool,), size = batch.pools, len(batch.users)
        scored = np.append(batch.items, pool.items)
        indices = self._tensor(np.append(tokens.clip(0), scored)).long()
        vectors = self.network.items.detach().index_select(0, indices).requires_grad_()
        read, compared = vectors.split([tokens.size, len(scored)])

        states = self.network.encode(
            self._tensor(tokens), read.view(*tokens.shape, -1), self._tensor(positions)
        ).flatten(0, 1)
        log_q = np.zeros(len(scored), np.float32) if batch.log_q is None else batch.log_q[scored]
        offsets = self._tensor(-log_q)
        false_negatives = self._tensor(pool.false_negatives)
        losses = pool_losses(
            self.settings, states[:size], compared, offsets[:size], offsets[size:], false_negatives
        )
        loss = (self._tensor(batch.weights) * losses).mean()

        layers = {name: parameter for name, parameter in self.parameters.items() if name != "items"}
        of_vectors, *of_layers = torch.autograd.grad(loss, [vectors, *layers.values()])
        rows, slots = indices.unique(return_inverse=True)
        of_items = of_vectors.new_zeros(len(rows), of_vectors.shape[1]).index_add_(0, slots, of_vectors)
        gradients = {name: Gradient(part.contiguous()) for name, part in zip(layers, of_layers, strict=True)}
        return loss.item(), gradients | {"items": Gradient(of_items, rows)}

    def _rows(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return the batch's tokens and their positions as matrices. An epoch's last row is padded."""
        assert batch.query is not None and batch.query.new_events is not None
        sequences, width = batch.query.new_events, row_width(self.settings)
        positions = np.arange(len(sequences.items)) - np.repeat(sequences.starts[:-1], sequences.lengths)
        padding = np.zeros(-len(positions) % width, np.int64)
        tokens, positions = (np.append(part, padding) for part in (sequences.items, positions))
        return tokens.reshape(-1, width), positions.reshape(-1, width)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return upload(array, self.network.items.device)
