"""GMF, MLP and NeuMF, as the paper defines them.

He, Liao, Zhang, Nie, Hu and Chua, "Neural Collaborative Filtering", WWW 2017:
https://arxiv.org/abs/1708.05031. The equations' numbers are that paper's.

Each module maps user indices and item indices of one shape to logits of that shape. The paper's final sigmoid
is left to the loss. Parameters start as in the authors' code.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


class GMF(nn.Module):
    """Generalised matrix factorisation: a learned weighting of the product of two embeddings.

    Args:
        users: The number of users.
        items: The number of items.
        factors: The width of the embeddings.
    """

    def __init__(self, users: int, items: int, factors: int = 8) -> None:
        super().__init__()
        self.user_embedding = nn.Embedding(users, factors)
        self.item_embedding = nn.Embedding(items, factors)
        self.output = nn.Linear(factors, 1)
        _initialise(self)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        phi = self.user_embedding(users) * self.item_embedding(items)  # equation 8
        return self.output(phi).squeeze(-1)  # equation 9

    def reset_parameters(self) -> None:
        """Draw the parameters again."""
        _initialise(self)


class MLP(nn.Module):
    """A tower of layers on the concatenation of two embeddings.

    Args:
        users: The number of users.
        items: The number of items.
        layers: The tower's widths. The first is that of its input, so each embedding is half as wide.
        activation: "relu", "tanh" or "sigmoid".
        dropout: The probability of dropping a hidden unit in training.
    """

    def __init__(
        self,
        users: int,
        items: int,
        layers: Sequence[int] = (64, 32, 16, 8),
        *,
        activation: str = "relu",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.tower = _tower(layers, activation, dropout)
        self.user_embedding = nn.Embedding(users, layers[0] // 2)
        self.item_embedding = nn.Embedding(items, layers[0] // 2)
        self.output = nn.Linear(layers[-1], 1)
        _initialise(self)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        z = torch.cat([self.user_embedding(users), self.item_embedding(items)], dim=-1)
        return self.output(self.tower(z)).squeeze(-1)  # equation 10

    def reset_parameters(self) -> None:
        """Draw the parameters again."""
        _initialise(self)


class NeuMF(nn.Module):
    """Neural matrix factorisation: a GMF and an MLP, each with its own embeddings, under one output layer.

    Args:
        users: The number of users.
        items: The number of items.
        factors: The width of the GMF's embeddings.
        layers, activation, dropout: As for `MLP`.

    Example:
        >>> network = neuralcf.nn.NeuMF(users=943, items=1682)
        >>> logits = network(torch.tensor([0, 0]), torch.tensor([5, 7]))
    """

    def __init__(
        self,
        users: int,
        items: int,
        factors: int = 8,
        layers: Sequence[int] = (64, 32, 16, 8),
        *,
        activation: str = "relu",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.tower = _tower(layers, activation, dropout)
        self.gmf_user_embedding = nn.Embedding(users, factors)
        self.gmf_item_embedding = nn.Embedding(items, factors)
        self.mlp_user_embedding = nn.Embedding(users, layers[0] // 2)
        self.mlp_item_embedding = nn.Embedding(items, layers[0] // 2)
        self.output = nn.Linear(factors + layers[-1], 1)
        _initialise(self)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        phi_gmf = self.gmf_user_embedding(users) * self.gmf_item_embedding(items)
        phi_mlp = self.tower(torch.cat([self.mlp_user_embedding(users), self.mlp_item_embedding(items)], -1))
        return self.output(torch.cat([phi_gmf, phi_mlp], dim=-1)).squeeze(-1)  # equation 12

    def reset_parameters(self) -> None:
        """Draw the parameters again."""
        _initialise(self)

    @torch.no_grad()
    def load_pretrained(self, gmf: GMF, mlp: MLP, alpha: float = 0.5) -> None:
        """Copy in a trained GMF and MLP, to score alpha s_GMF + (1 - alpha) s_MLP, as in equation 13."""
        self.gmf_user_embedding.load_state_dict(gmf.user_embedding.state_dict())
        self.gmf_item_embedding.load_state_dict(gmf.item_embedding.state_dict())
        self.mlp_user_embedding.load_state_dict(mlp.user_embedding.state_dict())
        self.mlp_item_embedding.load_state_dict(mlp.item_embedding.state_dict())
        self.tower.load_state_dict(mlp.tower.state_dict())
        self.output.weight.copy_(torch.cat([alpha * gmf.output.weight, (1 - alpha) * mlp.output.weight], 1))
        self.output.bias.copy_(alpha * gmf.output.bias + (1 - alpha) * mlp.output.bias)


def _tower(layers: Sequence[int], activation: str, dropout: float) -> nn.Sequential:
    """Return the hidden layers of equation 10."""
    if not layers or layers[0] % 2:
        raise ValueError(f"layers must start with an even width, that of two embeddings, not {layers!r}.")
    if activation not in _ACTIVATIONS:
        raise ValueError(f"activation must be one of {', '.join(_ACTIVATIONS)}, not {activation!r}.")
    tower = nn.Sequential()
    for inputs, outputs in pairwise(layers):
        tower.extend([nn.Linear(inputs, outputs), _ACTIVATIONS[activation](), nn.Dropout(dropout)])
    return tower


def _initialise(network: nn.Module) -> None:
    """Draw embeddings from N(0, 0.01^2), hidden layers Glorot-uniform and the output layer LeCun-uniform."""
    for name, part in network.named_modules():
        if isinstance(part, nn.Embedding):
            nn.init.normal_(part.weight, std=0.01)
        elif isinstance(part, nn.Linear):
            fans = 2 * part.in_features if name == "output" else part.in_features + part.out_features
            nn.init.uniform_(part.weight, -math.sqrt(6 / fans), math.sqrt(6 / fans))
            if part.bias is not None:
                nn.init.zeros_(part.bias)
