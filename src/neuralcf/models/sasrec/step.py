"""A batch's next-item loss and gradients, with each packed row encoded once for all of its positions."""

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.device import upload
from neuralcf.models.sasrec.network import SASRecNetwork
from neuralcf.models.sasrec.packing import row_width
from neuralcf.models.sasrec.settings import SASRecSettings
from neuralcf.training.batches import Batch
from neuralcf.training.losses import pool_losses
from neuralcf.training.step import Gradient, LossAndGradients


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
