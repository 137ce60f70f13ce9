"""The network of MF, GMF, MLP and NeuMF, laid out for speed.

The definitions are the plain modules of `neuralcf.nn`, which `NCF.definition` returns. Training computes the
same scores by quicker routes: `score_pairs`, `score_all`, and the kernels of fused.py. A trained model
answers through fitted.py.
"""

import math
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, normalize

from neuralcf.nn.ncf import GMF, MLP, NeuMF
from neuralcf.nn.network import Network, add_tile_scores, with_state

ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_, "sigmoid": torch.sigmoid_}
_TILE_ACTIVATIONS = {"cpu": 2**17, "cuda": 2**27}


class NCF(Network):
    """A GMF branch, an MLP tower, or both, under one output layer: s = h.[p*q ; MLP([p;q])] + b.

    Args:
        users: The number of users.
        items: The number of items.
        factors: The width of the GMF branch's embeddings. With 0 there is no such branch.
        layers: The tower's widths, starting with that of its input [p;q]. With none there is no tower.
        activation: The activation of the tower's hidden layers, a key of `ACTIVATIONS`.
        dropout: The probability of dropping a hidden unit in training.
        shared: Whether the two branches use the same embeddings.
        additive: Whether to fuse the branches in one hidden layer, as s = h.act(p*q + W[p;q] + b1) + b.
        weighted: Whether h and b are learned. If not, the GMF branch is the dot product of plain MF.
        biases: Whether to add a bias for each user and each item, and b.
        cosine: Whether embeddings are scaled to length 1.
        init: "glorot", "ones" or "normal": see `reset_parameters`.
        init_scale: The standard deviation of the initial embeddings.
    """

    file_names: ClassVar[dict[str, str]] = {"mlp_weights": "weights", "mlp_biases": "offsets"}

    def __init__(
        self,
        users: int,
        items: int,
        *,
        factors: int = 0,
        layers: tuple[int, ...] = (),
        activation: str = "relu",
        dropout: float = 0.0,
        shared: bool = False,
        additive: bool = False,
        weighted: bool = True,
        biases: bool = False,
        cosine: bool = False,
        init: str = "glorot",
        init_scale: float = 0.01,
    ) -> None:
        super().__init__()
        self.factors, self.additive, self.has_biases, self.cosine = factors, additive, biases, cosine
        self.activation, self.dropout = activation, dropout
        self.init, self.init_scale = init, init_scale
        mlp_factors = layers[0] // 2 if layers else 0
        self.widths = (mlp_factors, *layers[1:], 1) if layers else ()
        """The width of one of the tower's embeddings, of each hidden layer, and of the output."""

        # One table per side holds [GMF embedding | MLP embedding | bias], so that one lookup fetches all.
        mlp_start = 0 if shared else factors
        self.gmf_columns = slice(0, factors)
        self.mlp_columns = slice(mlp_start, mlp_start + mlp_factors)
        table_width = max(factors, self.mlp_columns.stop) + biases
        self.users = nn.Parameter(torch.empty(users, table_width))
        self.items = nn.Parameter(torch.empty(items, table_width))

        self.h = nn.Parameter(torch.empty(factors)) if weighted and factors and not additive else None
        """The output layer's weights for the GMF branch. Those for the tower end `mlp_weights`."""
        self.b = nn.Parameter(torch.empty(1)) if weighted or biases else None
        shapes = [(outputs, inputs) for inputs, outputs in pairwise(self.widths)]
        self.mlp_weights = nn.ParameterList(torch.empty(shape) for shape in shapes[:1] + shapes)
        """The first layer's user half, its item half, and then each later layer, down to the output."""
        self.mlp_biases = nn.ParameterList(torch.empty(outputs) for outputs, _ in shapes[:-1])

    # The parameters as the paper has them

    @torch.no_grad()
    def definition(self) -> nn.Module | None:
        """Return the GMF, MLP or NeuMF with a copy of these parameters, or None for any other variant."""
        is_shared = bool(self.widths) and self.mlp_columns.start < self.factors
        if self.b is None or self.has_biases or is_shared:
            return None
        sizes, layers = (len(self.users), len(self.items)), (2 * sum(self.widths[:1]), *self.widths[1:-1])
        options: dict[str, Any] = {"activation": self.activation, "dropout": self.dropout}
        module: nn.Module
        if not self.widths:
            module, branches = GMF(*sizes, self.factors), {"": self.gmf_columns}
        elif not self.factors:
            module, branches = MLP(*sizes, layers, **options), {"": self.mlp_columns}
        else:
            module = NeuMF(*sizes, self.factors, layers, **options)
            branches = {"gmf_": self.gmf_columns, "mlp_": self.mlp_columns}
        state = {"output.weight": self.output_weights()[None], "output.bias": self.b}
        for branch, columns in branches.items():
            state[f"{branch}user_embedding.weight"] = self.users[:, columns]
            state[f"{branch}item_embedding.weight"] = self.items[:, columns]
        for number, (weight, bias) in enumerate(self.hidden_layers()):  # each has an activation and dropout
            state |= {f"tower.{3 * number}.weight": weight, f"tower.{3 * number}.bias": bias}
        return with_state(module, state)

    def hidden_layers(self) -> list[tuple[Tensor, Tensor]]:
        """Return each hidden layer's weight [outputs, inputs] and bias [outputs]."""
        return list(zip(self._whole_mlp_weights()[:-1], self.mlp_biases, strict=True))

    def output_weights(self) -> Tensor:
        """Return the paper's h: the weights for the GMF branch, and then those for the tower's last layer."""
        for_mlp = [weight[0] for weight in self._whole_mlp_weights()[-1:]]
        if self.additive:
            return for_mlp[0]
        for_gmf = self.users.new_ones(self.factors) if self.h is None else self.h
        return torch.cat([for_gmf, *for_mlp])

    def _whole_mlp_weights(self) -> list[Tensor]:
        """Return the tower's matrices, with the two halves of the first joined."""
        if not self.widths:
            return []
        user_half, item_half, *later = self.mlp_weights
        return [torch.cat([user_half, item_half], dim=1), *later]

    def _mlp_output_parameters(self) -> list[Tensor]:
        """Return the tower's part of the output layer. With no hidden layer, that is both first halves."""
        return [self.mlp_weights[-1]] if self.mlp_biases else list(self.mlp_weights)

    def _output_bias(self, users: Tensor, items: Tensor) -> Tensor | float:
        """Return b plus any user and item biases, for vectors [..., D] that broadcast against each other."""
        b = 0.0 if self.b is None else self.b
        return b + users[..., -1] + items[..., -1] if self.has_biases else b

    def _activate(self, hidden: Tensor) -> Tensor:
        return self.apply_dropout(ACTIVATIONS[self.activation](hidden), self.dropout)

    # Initialisation

    def reset_parameters(self) -> None:
        """Draw small normal embeddings, Glorot-uniform hidden layers and a LeCun-uniform output layer.

        That is `init="glorot"`, the authors' code. "ones" also starts the GMF's h at 1, as in plain MF.
        "normal" draws every parameter like the embeddings, as the paper's text has it.
        """
        for parameter in self.parameters():
            parameter.normal_(0, self.init_scale, generator=self.generator)
        if self.has_biases:
            self.users[:, -1] = self.items[:, -1] = 0
        if self.init == "normal":
            return
        for bias in self.mlp_biases:
            bias.zero_()
        if self.b is not None:
            self.b.zero_()

        # Each half of the first layer has the fan-in of the whole layer.
        fan_ins = [2 * self.widths[0]] * 2 + list(self.widths[1:-1]) if self.widths else []
        output_fan_in = (0 if self.h is None else self.factors) + (fan_ins[-1] if fan_ins else 0)
        hidden_count = len(self.mlp_weights) - len(self._mlp_output_parameters())
        for number, (fan_in, weight) in enumerate(zip(fan_ins, self.mlp_weights, strict=True)):
            is_hidden = number < hidden_count
            bound = math.sqrt(6 / (fan_in + len(weight)) if is_hidden else 3 / output_fan_in)
            weight.uniform_(-bound, bound, generator=self.generator)
        if self.h is not None and self.init == "ones":
            self.h.fill_(1)
        elif self.h is not None:
            bound = math.sqrt(3 / output_fan_in)
            self.h.uniform_(-bound, bound, generator=self.generator)

    @torch.no_grad()
    def load_pretrained(self, gmf: "NCF", mlp: "NCF", alpha: float) -> None:
        """Copy in a trained GMF and a trained MLP, so that the score is alpha s_GMF + (1 - alpha) s_MLP."""
        from_both = {
            "users": torch.cat([gmf.users, mlp.users], dim=1),
            "items": torch.cat([gmf.items, mlp.items], dim=1),
            "h": alpha * gmf.get_parameter("h"),
            "b": alpha * gmf.get_parameter("b") + (1 - alpha) * mlp.get_parameter("b"),
        }
        self.load_state_dict(mlp.state_dict() | from_both)
        for weight in self._mlp_output_parameters():
            weight.mul_(1 - alpha)

    # Embeddings

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        p, q = embedding(users, self.users, sparse=True), embedding(items, self.items, sparse=True)
        return self._normalize_if_cosine(p, q)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self._normalize_if_cosine(self.users.detach(), self.items.detach())

    def _normalize_if_cosine(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return (normalize(users), normalize(items)) if self.cosine else (users, items)

    # The quicker routes to the same scores. They rest on h.(p*q) = (h*p).q and W[p;q] = W_user p + W_item q,
    # so that what depends on one user or one item is computed once, and not once for each pair.

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        product = self._weighted_by_h(users)[:, None] * items[..., self.gmf_columns]
        bias = self._output_bias(users[:, None], items)
        if not self.widths:
            return bias + product.sum(dim=-1)
        first_layer = self._user_term(users)[:, None] + self._item_term(items)
        if self.additive:
            return bias + self._finish_tower(first_layer + product)
        return bias + (product.sum(dim=-1) + self._finish_tower(first_layer))

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        if self.additive:
            scores = users.new_zeros(len(users), len(items))
        else:
            scores = self._weighted_by_h(users) @ items[:, self.gmf_columns].T
        if self.b is not None:
            scores += self._output_bias(users[:, None], items)
        if not self.widths:
            return scores
        user_terms, item_terms = self._user_term(users), self._item_term(items)

        def tower_scores(rows: slice, columns: slice) -> Tensor:
            first_layer = user_terms[rows, None] + item_terms[columns]
            if self.additive:
                first_layer += users[rows, None, self.gmf_columns] * items[columns, self.gmf_columns]
            return self._finish_tower(first_layer)

        max_pairs = _TILE_ACTIVATIONS[users.device.type] // max(self.widths[1:])
        return add_tile_scores(scores, max_pairs, tower_scores)

    def layer_queries(self, layers: Tensor) -> Tensor:
        return self._weighted_by_h(self.combine_layers(layers))[:, None]

    def training_factors(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return h*p and q. That leaves out b, which cancels in any loss that compares one user's scores."""
        return self._weighted_by_h(users), items

    @torch.no_grad()
    def dot_product_factors(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return [h*p ; 1 ; b + b_user] and [q ; b_item ; 1]; p and q for plain MF; None with a tower."""
        if self.widths or not self._scores_like(NCF):
            return None
        if self.b is None:  # nor is there an h, or any other bias
            return users, items
        user_biases, item_biases = users[:, -1] * self.has_biases, items[:, -1] * self.has_biases
        user_columns = [self._weighted_by_h(users), torch.ones_like(user_biases), self.b + user_biases]
        item_columns = [items[:, self.gmf_columns], item_biases, torch.ones_like(item_biases)]
        return torch.column_stack(user_columns), torch.column_stack(item_columns)

    def _weighted_by_h(self, users: Tensor) -> Tensor:
        p = users[:, self.gmf_columns]
        return p if self.h is None else p * self.h

    def _user_term(self, users: Tensor) -> Tensor:
        """Return the user's term in the tower's first layer, with that layer's bias."""
        bias = self.mlp_biases[0] if self.mlp_biases else None
        return linear(users[:, self.mlp_columns], self.mlp_weights[0], bias)

    def _item_term(self, items: Tensor) -> Tensor:
        """Return the item's term in the tower's first layer."""
        return linear(items[..., self.mlp_columns], self.mlp_weights[1])

    def _finish_tower(self, hidden: Tensor) -> Tensor:
        """Return the tower's part of the scores [...], from its first layer's pre-activations."""
        hidden_layers = len(self.widths) - 2
        with torch.autocast(
            hidden.device.type, torch.bfloat16, enabled=self.training and self.mixed_precision
        ):
            for layer in range(1, hidden_layers):
                hidden = linear(self._activate(hidden), self.mlp_weights[layer + 1], self.mlp_biases[layer])
        if hidden_layers:
            hidden = linear(self._activate(hidden.to(self.users.dtype)), self.mlp_weights[-1])
        return hidden[..., 0]
