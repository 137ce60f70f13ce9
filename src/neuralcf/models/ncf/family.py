"""The shared settings of MF, GMF, MLP and NeuMF, their defaults for a log, and their base scorer."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, PositiveInt

from neuralcf.core.settings import Grid, one_of, parse_widths, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors
from neuralcf.models.ncf.fitted import Architecture, FittedNCF, read_ncf
from neuralcf.models.network.custom import scorer_for
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.ranking.protocols import ExportedTables
from neuralcf.training.defaults import epochs_for, shortlist_for, with_negatives, with_step_sizes
from neuralcf.training.settings import GradientSettings, shortlist

MOST_LAYERS = 16
_TABLE_NUMBERS = 2**26

PAPER = {
    "epochs": 20,
    "patience": 20,
    "batch_size": 256,
    "optimizer": "adam",
    "learning_rate": 0.001,
    "schedule": "constant",
    "weight_decay": 0.0,
    "l2": 0.0,
    "loss": "log",
    "sampler": "unconsumed",
    "negatives": 4,
    "init": "glorot",
    "init_scale": 0.01,
}
"""The settings with which the NCF paper trained its models."""
PAPER_GRID: Grid = {"batch_size": (128, 256, 512, 1024), "learning_rate": (0.0001, 0.0005, 0.001, 0.005)}
PAPER_TOWERS = {8: "64-32-16-8", 16: "128-64-32-16", 32: "256-128-64-32", 64: "512-256-128-64"}
"""The paper's predictive factors, each with the tower that ends in it."""


def _check_tower(widths: tuple[int, ...]) -> tuple[int, ...]:
    if not 0 < len(widths) <= MOST_LAYERS or widths[0] % 2:
        raise ValueError(
            f"give 1 to {MOST_LAYERS} widths such as 64-32-16-8. The first holds a user's and an item's "
            "embedding, so it must be even"
        )
    return widths


Layers = Annotated[
    Annotated[tuple[PositiveInt, ...], AfterValidator(_check_tower)] | None, BeforeValidator(parse_widths)
]


class NCFSettings(GradientSettings):
    init: Literal["ones", "glorot", "normal"] = setting(
        "ones",
        "How the parameters are initialised. glorot follows the authors' code. ones is the same, but starts "
        "GMF's output weights at 1, as in plain matrix factorisation. normal draws every parameter from a "
        "normal distribution, as the paper's text says.",
    )
    init_scale: float = setting(0.01, "The standard deviation of the initial embeddings.", gt=0)

    of_built_in_network = ("init", "init_scale", "shortlist", "embeddings", "fusion", "pretrain")


class ProductSettings(NCFSettings):
    """The settings of a model with a GMF branch."""

    factors: int | None = setting(
        None,
        "The width of the user and item embeddings that are multiplied together.",
        ge=1,
        search=one_of(16, 32, 64, 128, 256),
    )


class TowerSettings(NCFSettings):
    """The settings of a model with an MLP branch."""

    layers: Layers = setting(
        None,
        "The widths of the MLP's layers, starting with its input. 64-32-16-8 means user and item embeddings "
        "of 32 each, and three hidden layers.",
        search=one_of("32-16-8", "64-32-16-8", "128-64-32-16"),
    )
    activation: Literal["relu", "tanh", "sigmoid"] = setting(
        "relu", "The activation function of the hidden layers."
    )
    dropout: float = setting(
        0.0,
        "The probability of dropping each hidden unit in training.",
        ge=0,
        lt=1,
        search=one_of(0, 0.1, 0.3),
    )
    shortlist: int | None = shortlist()

    def lacks_vectors(self) -> str | None:
        return super().lacks_vectors() or "this model passes each pair through a tower"

    def unused(self) -> dict[str, str]:
        idle = ("activation", "dropout") if self.layers and len(self.layers) == 1 else ()
        return super().unused() | dict.fromkeys(idle, "a tower of one width has no hidden layer")


def _step_multiplier(settings: NCFSettings, usual_factors: int) -> int:
    """Return how many times the usual number of steps an epoch needs.

    A wide dot product learns many directions at once. A narrow one, or an MLP alone, learns them one after
    another, and so needs more steps.
    """
    factors = getattr(settings, "factors", 1)
    if settings.predicts_ratings or factors >= usual_factors:
        return 1
    return 4 if factors > 16 else 8


F = TypeVar("F", bound=NCFSettings)


class NCFScorer(NetworkScorer[F]):
    """A scorer whose network is an `NCF`."""

    needs_surrogate = True
    learner_path = "ncf.learners.NCFLearner"
    decay: ClassVar[float] = 5.5
    """The weight decay for an epoch of one step, as `with_step_sizes` takes it."""
    layer_rate: ClassVar[float] = 0.0005

    @classmethod
    def variant(cls, settings: F) -> type[Self]:
        return scorer_for(cls, settings)

    @classmethod
    def resolve_settings(cls, settings: F, data: Interactions) -> F:
        """Derive the widths, epochs and rates from the log's size. The package's docstring says why."""
        wanted = min(1.8 * math.sqrt(len(data.items)), _TABLE_NUMBERS / sum(data.shape))
        factors = min(max(2 ** round(math.log2(wanted)), 32), 128)
        shape = {"factors": factors, "layers": (64, 32, 16, 8), "shortlist": shortlist_for(data)}
        settings = settings.filled(**{k: v for k, v in shape.items() if k in type(settings).model_fields})
        settings = settings.filled(epochs=epochs_for(data, 12e6), shared_negatives=False)
        settings = with_negatives(settings, data, per_row=8, temperature=1.0)
        multiplier = _step_multiplier(settings, factors)
        steps = max(min(64 * multiplier, data.matrix.nnz // 256), 64)
        layer_rate = cls.layer_rate * multiplier * (2 if multiplier == 8 else 1)
        return with_step_sizes(settings, data, rate=0.15, decay=cls.decay, layer_rate=layer_rate, steps=steps)

    @property
    @abstractmethod
    def architecture(self) -> Architecture:
        """The branches and layers that the settings ask for."""

    def read_network(self, state: Tensors, data: Interactions) -> FittedNCF:
        return read_ncf(state, self.architecture, *data.shape)

    def exported_tables(self) -> ExportedTables:
        return self.learner("Exporting").exported_tables()
