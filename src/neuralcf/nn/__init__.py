"""The papers' networks as plain PyTorch modules, and their losses as plain functions.

Use them in a loop of your own, or give a subclass to a model, as in `neuralcf.NeuMF(network=MySubclass)`.
docs/models.md describes both. Only the names in `__all__` are public: the modules `network`, `losses` and
`sparse` hold what the built-in models' training shares.
"""

from neuralcf.nn.functional import bpr_loss, hinge_loss, log_loss, probit_loss, softmax_loss, squared_loss
from neuralcf.nn.graph import NGCF, LightGCN
from neuralcf.nn.ncf import GMF, MLP, NeuMF

__all__ = [
    "GMF",
    "MLP",
    "NGCF",
    "LightGCN",
    "NeuMF",
    "bpr_loss",
    "hinge_loss",
    "log_loss",
    "probit_loss",
    "softmax_loss",
    "squared_loss",
]
