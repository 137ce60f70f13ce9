"""A trained `GraphNetwork` in NumPy.

The file holds every node's final embedding, so a known user's score is a dot product. Only a new user's
embedding is propagated, from their items' stored layers. layers.py has the formula of each convolution.
"""

from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.kernels.constants import LEAKY_RELU_SLOPE
from neuralcf.models.graph.edges import Normalization
from neuralcf.models.network.fitted import FittedNetwork, checked, sigmoid, softmax, unit_rows

LayerKind = Literal["lightgcn", "ngcf", "ngcf-code", "gcmc", "pinsage", "spectral"]
Shapes = dict[str, tuple[int, ...]]

PROPAGATED = "cache."
"""The prefix of the stored names of the final embeddings and of the items' layers."""
LAYER_LOGIT_SCALE = 50.0
"""Without this factor, the few logits of the weighted average would never move at the layers' small rate."""


class _Conv:
    """One convolution's stored weights, and its three steps. As defined here, it is LightGCN's."""

    normalization: ClassVar[Normalization] = "symmetric"
    includes_input: ClassVar[bool] = True

    def __init__(self, weights: Tensors) -> None:
        self.weights = weights

    @staticmethod
    def shapes(inputs: int, outputs: int) -> Shapes:
        return {}

    def message(self, x: np.ndarray) -> np.ndarray:
        return x

    def update(self, x: np.ndarray, aggregated: np.ndarray) -> np.ndarray:
        return aggregated

    def readout(self, x: np.ndarray) -> np.ndarray:
        return x

    def _linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.offset"]


def _linear_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return {f"{name}.weight": (inputs, outputs), f"{name}.offset": (outputs,)}


def _leaky_relu(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, LEAKY_RELU_SLOPE * x)


class _NGCFConv(_Conv):
    @staticmethod
    def shapes(inputs: int, outputs: int) -> Shapes:
        return {"weights": (2, inputs, outputs)}

    def update(self, x: np.ndarray, aggregated: np.ndarray) -> np.ndarray:
        for_sum, for_product = self.weights["weights"]
        return _leaky_relu((aggregated + x) @ for_sum + (aggregated * x) @ for_product)


class _NGCFCodeConv(_Conv):
    normalization = "mean with self"

    @staticmethod
    def shapes(inputs: int, outputs: int) -> Shapes:
        return {"weights": (2, inputs, outputs), "offsets": (2, 1, outputs)}

    def update(self, x: np.ndarray, aggregated: np.ndarray) -> np.ndarray:
        branches = np.stack([aggregated, aggregated * x]) @ self.weights["weights"] + self.weights["offsets"]
        return _leaky_relu(branches).sum(axis=0)

    def readout(self, x: np.ndarray) -> np.ndarray:
        return unit_rows(x)


class _GCMCConv(_Conv):
    normalization = "mean with self"
    includes_input = False

    @staticmethod
    def shapes(inputs: int, outputs: int) -> Shapes:
        return _linear_shapes("inner", inputs, outputs) | _linear_shapes("outer", outputs, outputs)

    def update(self, x: np.ndarray, aggregated: np.ndarray) -> np.ndarray:
        return _leaky_relu(self._linear("inner", aggregated))

    def readout(self, x: np.ndarray) -> np.ndarray:
        return self._linear("outer", x)


class _PinSageConv(_Conv):
    normalization = "mean"

    @staticmethod
    def shapes(inputs: int, outputs: int) -> Shapes:
        return _linear_shapes("message", inputs, inputs) | _linear_shapes("joined", 2 * inputs, outputs)

    def message(self, x: np.ndarray) -> np.ndarray:
        return self._linear("message", x).clip(0)

    def update(self, x: np.ndarray, aggregated: np.ndarray) -> np.ndarray:
        return unit_rows(self._linear("joined", np.hstack([x, aggregated])).clip(0))


class _SpectralConv(_Conv):
    @staticmethod
    def shapes(inputs: int, outputs: int) -> Shapes:
        return {"weight": (inputs, outputs)}

    def update(self, x: np.ndarray, aggregated: np.ndarray) -> np.ndarray:
        return sigmoid((2 * x - aggregated) @ self.weights["weight"])


_CONVS: dict[LayerKind, type[_Conv]] = {
    "lightgcn": _Conv,
    "ngcf": _NGCFConv,
    "ngcf-code": _NGCFCodeConv,
    "gcmc": _GCMCConv,
    "pinsage": _PinSageConv,
    "spectral": _SpectralConv,
}


class FittedGraph(FittedNetwork):
    """The parameters, final embeddings and items' layers of a `GraphNetwork`. See it for the arguments."""

    def __init__(
        self, state: Tensors, data: Interactions, widths: tuple[int, ...], layer: LayerKind, combine: str
    ) -> None:
        self._kind, self._combination, self._degrees = _CONVS[layer], combine, data.popularity
        self._skipped = int(len(widths) > 1 and not self._kind.includes_input)
        """The number of layers, counted from E^0, that are left out of a final embedding."""
        self._state = checked(state, self._shapes(*data.shape, widths))
        self.tensors = {name: array for name, array in state.items() if not name.startswith(PROPAGATED)}
        self.users, self.items = state[f"{PROPAGATED}users"], state[f"{PROPAGATED}items"]
        self._item_inputs = [
            state["items"],
            *(state[f"{PROPAGATED}items.{n}"] for n in range(1, len(widths))),
        ]
        self._convs = [
            self._kind({name: state[f"layers.{number}.{name}"] for name in self._kind.shapes(*sizes)})
            for number, sizes in enumerate(pairwise(widths))
        ]

    def _shapes(self, users: int, items: int, widths: tuple[int, ...]) -> Shapes:
        combined, last = widths[self._skipped :], widths[-1]
        final = sum(combined) if self._combination == "concat" else last
        shapes: Shapes = {"users": (users, widths[0]), "items": (items, widths[0])}
        shapes |= {f"{PROPAGATED}users": (users, final), f"{PROPAGATED}items": (items, final)}
        for number, (inputs, outputs) in enumerate(pairwise(widths)):
            shapes |= {f"layers.{number}.{name}": s for name, s in self._kind.shapes(inputs, outputs).items()}
            shapes[f"{PROPAGATED}items.{number + 1}"] = (items, outputs)
        if self._combination == "weighted":
            shapes["shares"] = (len(combined),)
        if self._combination == "lstm":
            for side in ("ih", "hh"):
                shapes |= {f"lstm.weight_{side}_l0": (4 * last, last), f"lstm.bias_{side}_l0": (4 * last,)}
        return shapes

    def state(self) -> Tensors:
        return self._state

    def embed_histories(self, query: Query, histories: sparse.csr_array) -> np.ndarray:
        """Propagate from each history's items to a new node that starts as the mean user."""
        return self.propagate(np.tile(self._mean_user, (len(query), 1)), histories)

    @cached_property
    def _mean_user(self) -> np.ndarray:
        return self.tensors["users"].mean(axis=0, dtype=float).astype(np.float32)

    def propagate(self, start: np.ndarray, histories: sparse.csr_array) -> np.ndarray:
        """Return the final embeddings of new users, given their E^0 and their items. The items stay fixed."""
        used_items, columns = np.unique(histories.indices, return_inverse=True)
        item_counts, has_self_loops = np.diff(histories.indptr), self._kind.normalization == "mean with self"
        user_degrees = (item_counts + has_self_loops).astype(np.float32)
        weights = 1 / np.repeat(user_degrees, item_counts)
        if self._kind.normalization == "symmetric":
            weights = np.sqrt(weights / np.maximum(self._degrees[histories.indices], 1), dtype=np.float32)
        edges = sparse.csr_array((weights, columns, histories.indptr), (len(start), len(used_items)))

        x, readouts = start, [start]
        for conv, item_inputs in zip(self._convs, self._item_inputs, strict=False):
            aggregated = edges @ conv.message(item_inputs[used_items])
            if has_self_loops:
                aggregated += conv.message(x) / user_degrees[:, None]
            x = conv.update(x, aggregated)
            readouts.append(conv.readout(x))
        return self._combine(readouts[self._skipped :])

    def _combine(self, readouts: list[np.ndarray]) -> np.ndarray:
        match self._combination:
            case "concat":
                return np.hstack(readouts)
            case "weighted":
                return softmax(LAYER_LOGIT_SCALE * self.tensors["shares"]) @ np.stack(readouts, axis=1)
            case "lstm":
                return self._last_lstm_output(readouts)
            case "max":
                return np.max(readouts, axis=0)
        return np.sum(readouts, axis=0) / (len(readouts) if self._combination == "mean" else 1)

    def _last_lstm_output(self, readouts: list[np.ndarray]) -> np.ndarray:
        """Run `torch.nn.LSTM`'s equations over the layers."""
        w_input, w_hidden, b_input, b_hidden = (
            self.tensors[f"lstm.{name}_l0"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        hidden = cell = np.zeros_like(readouts[0])
        for x in readouts:
            gates = x @ w_input.T + b_input + hidden @ w_hidden.T + b_hidden
            input_gate, forget_gate, candidate, output_gate = np.split(gates, 4, axis=1)
            cell = sigmoid(forget_gate) * cell + sigmoid(input_gate) * np.tanh(candidate)
            hidden = sigmoid(output_gate) * np.tanh(cell)
        return hidden
