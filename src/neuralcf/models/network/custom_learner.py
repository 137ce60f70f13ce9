"""Training and running a PyTorch module of the user's own, which maps user and item indices to scores."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from neuralcf.core.device import upload
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.own_code import code_name
from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors
from neuralcf.models.network.fitted import FittedNetwork
from neuralcf.models.network.learner import Learner
from neuralcf.nn.graph import GraphModule
from neuralcf.nn.network import Network, add_tile_scores
from neuralcf.ranking.protocols import UpdatePlan
from neuralcf.training.batches import Batch
from neuralcf.training.losses import LossInputs, default_loss
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient, LossAndGradients, Step

_TILE_PAIRS = 2**14
_GRAPH_TILE_PAIRS = 2**17  # each tile pays for a pass over the whole graph
_PREFIX = "wrapped."
_CPU = torch.device("cpu")


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Seed PyTorch's global generator, which a plain module draws from, and restore it afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield


def edges_of(data: Interactions) -> Tensor:
    """Return a log's liked pairs as [2, pairs]."""
    return torch.from_numpy(np.stack(data.matrix.tocoo().coords)).long()


class WrappedModule(Network):
    """A user's module as the trainer and the model file see it."""

    def __init__(self, module: nn.Module, users: int, items: int) -> None:
        super().__init__()
        self.wrapped = module
        self.sides = dict(self._indexed_tensors(users, items))
        """For each tensor that has a row for each user or each item, "user" or "item"."""
        self.tables = {
            name: self.sides[name]
            for name, parameter in self.named_parameters()
            if name in self.sides and parameter.ndim == 2 and parameter.requires_grad
        }

    def _indexed_tensors(self, users: int, items: int) -> Iterator[tuple[str, str]]:
        """Recognise such tensors by their length, or by their name if there are as many users as items."""
        for name, tensor in (*self.named_parameters(), *self.named_buffers()):
            owner = self.get_submodule(name.rpartition(".")[0])
            is_layer = type(owner).__module__.startswith("torch.") and not isinstance(owner, nn.Embedding)
            if not tensor.ndim or (is_layer and not isinstance(owner, nn.ParameterList | nn.ParameterDict)):
                continue
            sides = [side for side, count in (("user", users), ("item", items)) if len(tensor) == count]
            sides = [side for side in sides if len(sides) == 1 or side in name.lower()]
            if len(sides) == 1:
                yield name, sides[0]

    def reset_parameters(self) -> None:
        """Leave the parameters as the module's constructor drew them."""

    def set_data(self, data: Interactions) -> None:
        if callable(set_edges := getattr(self.wrapped, "set_edges", None)):
            set_edges(edges_of(data))

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the scores [B, K] of users [B], each against items [B, K], by one call of the module."""
        scores = self.wrapped(users.repeat_interleave(items.shape[1]), items.flatten())
        if not isinstance(scores, Tensor) or scores.shape not in ((items.numel(),), (items.numel(), 1)):
            found = f"the shape {list(scores.shape)}" if isinstance(scores, Tensor) else type(scores).__name__
            raise NeuralCFError(
                f"{code_name(self.wrapped)}.forward must return one score for each pair. "
                f"For {items.numel():,} pairs it returned {found}."
            )
        return scores.reshape(items.shape)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        """Return a graph module's final embeddings, or else each side's tables joined and padded alike."""
        if isinstance(self.wrapped, GraphModule):
            return self.wrapped.embeddings()
        users, items = (
            [table for name, table in self.named_parameters() if self.sides.get(name) == side]
            for side in ("user", "item")
        )
        if not users or not items:
            raise NeuralCFError(f"{code_name(self.wrapped)} has no embedding for each user and each item.")
        p, q = (torch.column_stack(tuple(tables)) for tables in (users, items))
        width = max(p.shape[1], q.shape[1])
        return pad(p, (0, width - p.shape[1])), pad(q, (0, width - q.shape[1]))

    def stored_name(self, name: str) -> str:
        return name.removeprefix(_PREFIX)

    def load_tensors(self, tensors: Mapping[str, np.ndarray]) -> None:
        state = self.wrapped.state_dict()
        for name in sorted(state.keys() | tensors.keys()):
            if name not in state or name not in tensors or state[name].numel() != tensors[name].size:
                raise NeuralCFError(
                    f"{code_name(self.wrapped)} is not the network that this model was trained with: "
                    f"they differ in the tensor {name}."
                )
        self.wrapped.load_state_dict(
            {name: torch.from_numpy(array).view(state[name].shape) for name, array in tensors.items()}
        )


class FittedModule(FittedNetwork):
    """Scores trained users by calling the module, in evaluation mode, on tiles of pairs."""

    def __init__(self, module: WrappedModule, item_count: int) -> None:
        self.module, self._item_count = module, item_count
        self.buffers = tuple(module.stored_name(name) for name, _ in module.named_buffers())

    @cached_property
    def tensors(self) -> Tensors:  # type: ignore[override]
        return {name: np.atleast_1d(array) for name, array in self.module.to_tensors().items()}

    @cached_property
    @torch.no_grad()
    def _embeddings(self) -> list[np.ndarray]:
        return [table.cpu().numpy() for table in self.module.embed_all()]

    @property
    def users(self) -> np.ndarray:  # type: ignore[override]
        return self._embeddings[0]

    @property
    def items(self) -> np.ndarray:  # type: ignore[override]
        return self._embeddings[1]

    @torch.no_grad()
    def score_users(self, users: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        """Return the scores [B, K] of users [B] against all items, shared items [K] or their own [B, K]."""
        wrapped, device = self.module.wrapped, self.module.generator.device
        if type(wrapped).forward is GraphModule.forward:  # one propagation then serves every call
            return self.dot_products(self.users[users], items)
        rows = upload(users.astype(np.int64), device)
        columns = upload(np.arange(self._item_count) if items is None else items.astype(np.int64), device)
        columns = columns.expand(len(rows), -1)
        pairs = _GRAPH_TILE_PAIRS if isinstance(wrapped, GraphModule) else _TILE_PAIRS
        scores = torch.zeros(columns.shape, device=device)
        add_tile_scores(scores, pairs, lambda down, across: self.module(rows[down], columns[down, across]))
        return scores.cpu().numpy()


class ModuleStep:
    """Computes a batch's loss and gradients as an ordinary PyTorch loop does."""

    def __init__(self, module: WrappedModule, settings: GradientSettings) -> None:
        self._module, self._settings, self._loss = module, settings, default_loss(settings)
        self._learned = {name: values for name, values in module.named_parameters() if values.requires_grad}
        stored = module.state_dict()
        buffers = {name: values for name, values in module.named_buffers() if name in stored}
        self.parameters = {
            name: torch.atleast_1d(values.detach())
            for name, values in (self._learned | buffers).items()
            if values.is_floating_point()
        }
        """With the buffers, such as running means, so that early stopping restores those too."""

    def __call__(self, batch: Batch) -> LossAndGradients:
        device = self._module.generator.device
        users, items = upload(batch.users, device).long(), upload(batch.items, device).long()
        with seeded(batch.seed, device):
            items = self._hardest(users, items) if self._settings.mined else items
            inputs = LossInputs(
                weights=upload(batch.weights, device),
                ratings=None if batch.ratings is None else upload(batch.ratings, device),
                log_q=0.0 if batch.log_q is None else upload(batch.log_q, device)[items],
            )
            loss = self._loss(self._module(users, items), inputs).mean()
        if not loss.requires_grad:
            raise NeuralCFError(f"The scores of {code_name(self._module.wrapped)} depend on no parameter.")
        found = torch.autograd.grad(loss, list(self._learned.values()), materialize_grads=True)
        gradients = (Gradient(torch.atleast_1d(values.to_dense().contiguous().clone())) for values in found)
        return float(loss.detach()), dict(zip(self._learned, gradients, strict=True))

    @torch.no_grad()
    def _hardest(self, users: Tensor, items: Tensor) -> Tensor:
        """Return each row's positive, and for each negative the best scored of its candidates."""
        by_negative, drawn = (self._settings.negatives or 1, -1), items[:, 1:]
        hardest = self._module(users, drawn).unflatten(1, by_negative).argmax(dim=2, keepdim=True)
        return torch.cat([items[:, :1], drawn.unflatten(1, by_negative).gather(2, hardest)[..., 0]], dim=1)


class CustomLearner(Learner[Any, WrappedModule]):
    _log: Interactions
    _seed = 0

    def build(self, users: int, items: int) -> WrappedModule:
        network, arguments = self.settings.network, self.settings.network_arguments()
        if self.settings.network_takes("edges"):
            arguments["edges"] = edges_of(self._log)
        try:
            inspect.signature(network).bind(users, items, **arguments)
        except TypeError as error:
            call = ", ".join(["users", "items", *(f"{name}=..." for name in arguments)])
            raise NeuralCFError(
                f"The network cannot be made as {code_name(network)}({call}): {error}."
            ) from None
        with seeded(self._seed):
            module = network(users, items, **arguments)
        if not isinstance(module, nn.Module):
            raise NeuralCFError(f"{code_name(network)} must make a torch.nn.Module, not {code_name(module)}.")
        return WrappedModule(module.float(), users, items)

    def check_memory(self, data: Interactions, run: Run, holds_best: bool) -> None:
        """Check nothing, as the size of a user's module is not known before it is made."""

    def initialise(self, data: Interactions, run: Run) -> None:
        self._log, self._seed = data, run.seed
        super().initialise(data, run)

    def make_step(self, settings: GradientSettings, run: Run) -> Step:
        return ModuleStep(self.module, settings)

    def running(self, data: Interactions) -> FittedModule:
        return FittedModule(self.module, len(data.items))

    def copy_parameters(self, old: Tensors, retained: dict[str, np.ndarray], plan: UpdatePlan) -> None:
        """Copy the old state. Only the tensors with a row for each user or item may change their size."""
        rows = {"user": plan.retained_users, "item": plan.retained_items}
        for name, values in self.module.state_dict().items():
            before = torch.from_numpy(old[self.module.stored_name(name)])
            side = getattr(self.scorer.network, "module", self.module).sides.get(name)
            if side is not None and side == self.module.sides.get(name, side):
                values[: len(rows[side])] = before[rows[side]].to(values.device)
            elif before.numel() == values.numel():
                values.copy_(before.view(values.shape))
            else:
                raise NeuralCFError(
                    f"This model cannot be updated, as the size of {self.module.stored_name(name)} "
                    "follows the log, but it has no row for each user or each item. Fit it again."
                )

    def load(self, tensors: Tensors, data: Interactions, device: torch.device = _CPU) -> WrappedModule:
        self._log = data
        self.module = self.build(*data.shape).eval()
        self.module.load_tensors(tensors)
        return self.module

    def read_with_torch(self, state: Tensors, data: Interactions) -> FittedNetwork:
        self.load(state, data)
        return self.running(data)

    def to_module(self) -> nn.Module:
        return self.load(self.scorer.network.tensors, self.scorer.data).wrapped
