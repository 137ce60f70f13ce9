"""The settings that every gradient-trained model has."""

import inspect
import re
from typing import Any, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from neuralcf.core.own_code import OwnCode, code_name, custom
from neuralcf.core.settings import Settings, around, one_of, setting

POINTWISE = ("log", "probit", "squared")
"""The losses of one labelled pair at a time."""
_BATCHES_IN_SHORT_TABLE = 8
SOFTMAX = ("softmax", "bsl")
"""The losses that take a softmax over a row's negatives."""
BY_LAYER = ("mixgcf", "dens")
"""The samplers that choose a negative in each layer of a graph network."""
MINED = ("hard", *BY_LAYER)
"""The samplers that choose negatives among candidates, by the network's scores."""
_RANKING_SETTINGS = (
    *("stop_on", "loss", "output_activation", "negative_weight", "temperature", "rho", "logq", "sampler"),
    *("negatives", "shared_negatives", "candidates", "disentangle", "warmup"),
)


def shortlist() -> Any:
    """Declare the `shortlist` setting of a network that scores each pair separately."""
    return setting(
        None,
        "The number of candidates that the network scores for each list. A quick estimate chooses them from "
        "the catalogue. 0 scores every item.",
        ge=0,
    )


def own_network() -> Any:
    """Declare the `network` setting. A file records it only if it is given."""
    return setting(
        None,
        "The class of a PyTorch module to train instead of the built-in network, such as a subclass of one "
        "in neuralcf.nn. It can be given only in Python.",
        exclude_if=lambda network: network is None,
    )


def ranking_only() -> Any:
    """Declare the `task` setting of a model that cannot predict ratings."""
    return setting("ranking", "The task. This model only ranks items, and cannot predict ratings.")


class GradientSettings(Settings):
    """The settings of the training loop, its loss and its negatives. A None is derived from the data."""

    task: Literal["ranking", "ratings"] = setting(
        "ranking", "Whether the model ranks items or predicts ratings."
    )
    epochs: int | None = setting(None, "The maximum number of passes over the training data.", ge=1)
    patience: int = setting(
        5, "Training stops early after this many epochs without a better validation score.", ge=1
    )
    stop_on: str = setting("ndcg@10", "The validation metric that early stopping watches.")
    batch_size: int | None = setting(
        None,
        "The number of examples in each step. The log, probit and squared losses count positives and "
        "negatives. The other losses count only positives.",
        ge=1,
    )
    optimizer: Literal["adam", "row-adam", "sgd"] | None = setting(
        None,
        "The optimiser. row-adam is a form of Adam for very large embedding tables: it updates only the "
        "rows in the batch, and keeps one number of state for each row.",
    )
    learning_rate: float | None = setting(
        None,
        "The learning rate of the embedding tables. It applies to the other layers too if you give it "
        "without layer_learning_rate.",
        gt=0,
        search=around(4),
    )
    layer_learning_rate: float | None = setting(
        None,
        "The learning rate of every parameter outside the embedding tables.",
        gt=0,
        search=around(10),
    )
    schedule: Literal["linear", "constant"] = setting(
        "linear", "How the learning rates change during training. linear lowers them to 0 at the last epoch."
    )
    weight_decay: float | None = setting(
        None,
        "The weight decay of the embedding tables. Each step shrinks them by this value times the learning "
        "rate.",
        ge=0,
        search=around(5),
    )
    l2: float = setting(0.0, "The weight of an L2 penalty on the embeddings that each batch uses.", ge=0)
    loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] | OwnCode = setting(
        "log",
        "The loss function. log is binary cross-entropy, probit is the same with a normal CDF in place of "
        "the sigmoid, and bsl is the bilateral softmax loss. In Python, it may be a function of your own.",
        search=one_of("log", "bpr", "softmax"),
    )
    output_activation: Literal["sigmoid", "identity"] | None = setting(
        None,
        "The activation that is applied to the score before the loss. It is a free choice only with "
        "loss=squared.",
    )
    negative_weight: float = setting(
        1.0, "The weight of each negative example in the log, probit and squared losses.", gt=0
    )
    temperature: float | None = setting(
        None, "The temperature by which the softmax and bsl losses divide the scores.", gt=0, search=around(2)
    )
    rho: float = setting(1.0, "The weight of the negatives' term in the bsl loss.", gt=0)
    logq: bool | None = setting(
        None,
        "Whether training applies the logQ correction, which subtracts from an item's logit the log of its "
        "probability of being sampled.",
    )
    sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"] | None = (
        setting(
            None,
            "How negative examples are drawn. unconsumed draws items that the user does not have, random "
            "any item but the positive, popular in proportion to popularity, and in-batch the positives of "
            "other rows. hard, mixgcf and dens draw several candidates, and choose a hard one by the "
            "network's scores.",
        )
    )
    negatives: int | None = setting(
        None, "The number of negative examples for each positive one.", ge=1, le=65_536, search=around(4)
    )
    shared_negatives: bool | None = setting(
        None,
        "Whether many rows share one pool of negatives, which makes hundreds of negatives cheap. It needs "
        "the softmax or bsl loss.",
    )
    candidates: int | None = setting(
        None,
        "The number of candidates from which the samplers hard, mixgcf and dens choose each negative.",
        ge=1,
        le=1024,
    )
    disentangle: float = setting(
        0.3, "The weight of the disentangling loss that the dens sampler adds.", ge=0
    )
    warmup: int = setting(
        100,
        "The number of epochs over which the dens sampler shifts from high-scoring negatives to those least "
        "relevant to the user. It is capped at twice the setting epochs.",
        ge=1,
    )
    positives: Literal["rows", "users"] = setting(
        "rows",
        "How an epoch picks its positives. rows visits each user-item pair once. users draws users "
        "uniformly, and then one item of each.",
    )

    rate_name: ClassVar[str] = "learning_rate"
    """The setting from which `learning_rate` was taken, for messages."""

    fixed_vectors: ClassVar[bool] = True
    """Whether a user's vector is the same for every example."""

    of_network: ClassVar[tuple[str, ...]] = ()
    """The settings that the constructor of a user's own `network` is given, if it takes them."""

    of_built_in_network: ClassVar[tuple[str, ...]] = ()
    """The settings that have no effect on a user's own `network`."""

    clips_sgd_steps: ClassVar[bool] = False
    """Whether `optimizer=sgd` limits how far an embedding moves in one step."""

    @field_validator("stop_on")
    @classmethod
    def _is_a_metric(cls, value: str) -> str:
        if not re.fullmatch(r"(hr|ndcg|recall|precision|map|mrr)@[1-9][0-9]{0,3}", value):
            raise ValueError("give hr, ndcg, recall, precision, map or mrr at 1 to 9999, such as recall@20")
        return value

    @property
    def pointwise(self) -> bool:
        """Whether the loss takes one labelled pair at a time."""
        return self.loss in POINTWISE

    @property
    def mined(self) -> bool:
        """Whether negatives are chosen among candidates by their scores."""
        return self.sampler in MINED

    @property
    def draws(self) -> int:
        """The number of items drawn for each row alone: its negatives, or the candidates for them."""
        if self.shared_negatives or self.task == "ratings":
            return 0
        return (self.negatives or 0) * (self.candidates or 1)

    def lacks_vectors(self) -> str | None:
        """Return why a score is not the dot product of a user's vector and an item's, or None if it is."""
        return None if getattr(self, "network", None) is None else "a network of your own scores each pair"

    def network_takes(self, name: str) -> bool:
        """Return whether the constructor of a user's own `network` has this parameter.

        A constructor that takes `**kwargs` is assumed to pass them to its base class.
        """
        network: Any = getattr(self, "network", None)
        for owner in network.__mro__ if isinstance(network, type) else [network]:
            if owner is object or getattr(owner, "__module__", "") == "torch.nn.modules.module":
                return False
            parameters = inspect.signature(owner).parameters
            if name in parameters or all(one.kind is not one.VAR_KEYWORD for one in parameters.values()):
                return name in parameters
        return True

    def network_arguments(self) -> dict[str, Any]:
        """Return the keywords with which a user's own `network` is made."""
        return {name: getattr(self, name) for name in self.of_network if self.network_takes(name)}

    @field_validator("network", check_fields=False)
    @classmethod
    def _is_not_an_instance(cls, network: Any) -> Any:
        if hasattr(network, "state_dict") and not isinstance(network, type):
            raise ValueError("give the class and not an instance, as each fit makes one of the log's size")
        return network

    @model_validator(mode="before")
    @classmethod
    def _ratings_have_no_negatives(cls, values: dict[str, Any]) -> dict[str, Any]:
        """For ratings, drop the ranking settings of a preset or a default. `make` refuses the user's own."""
        if str(values.get("task")).strip().lower() != "ratings":
            return values
        others = {name: value for name, value in values.items() if name not in _RANKING_SETTINGS}
        # A fit resolves this one even for ratings, and a file must give back the settings that were saved.
        unshared = {"shared_negatives": False} if values.get("shared_negatives") is False else {}
        return others | unshared | {"loss": "squared"}

    @model_validator(mode="after")
    def _loss_fits(self) -> Self:
        """Refuse a loss, a sampler and a network that cannot work together."""
        natural = "sigmoid" if self.loss == "log" else "identity"
        if self.loss != "squared" and self.output_activation not in (None, natural):
            raise ValueError(f"output_activation={self.output_activation} needs loss=squared")
        if self.shared_negatives and self.loss not in SOFTMAX:
            raise ValueError("shared_negatives needs loss=softmax or loss=bsl")
        if self.mined and (self.shared_negatives or self.logq):
            other = "logq" if self.logq else "shared_negatives"
            raise ValueError(
                f"sampler={self.sampler} chooses each row's negatives by score, so {other} cannot apply"
            )
        if self.sampler in BY_LAYER and not self.fixed_vectors:
            raise ValueError(f"sampler={self.sampler} needs a fixed vector for each user. Try sampler=hard")
        reason = self.lacks_vectors()
        if reason and (self.shared_negatives or self.sampler in BY_LAYER):
            wanted = "shared_negatives" if self.shared_negatives else f"sampler={self.sampler}"
            raise ValueError(f"{wanted} needs scores that are dot products, but {reason}. Try sampler=hard")
        return self

    def unused(self) -> dict[str, str]:
        """Return the settings that the others leave with no effect, each with the reason."""
        unused = super().unused()
        if (network := getattr(self, "network", None)) is not None:
            unused |= dict.fromkeys(self.of_built_in_network, "it does not apply to a network of your own")
            untaken = [
                name for name in self.of_network if network is not custom and not self.network_takes(name)
            ]
            unused |= dict.fromkeys(untaken, f"the constructor of {code_name(network)} does not take it")
        if self.task == "ratings":
            return unused | dict.fromkeys(
                _RANKING_SETTINGS, "ratings are learned by squared error, with no negatives"
            )
        if not self.pointwise:
            unused["negative_weight"] = f"it applies only to the losses {', '.join(POINTWISE)}"
        if self.loss not in SOFTMAX:
            unused["temperature"] = unused["logq"] = "it applies only to the softmax and bsl losses"
        if self.loss != "bsl":
            unused["rho"] = "it applies only to the bsl loss"
        if not self.mined:
            unused["candidates"] = "it applies only to the samplers hard, mixgcf and dens"
        if self.sampler != "dens":
            unused["disentangle"] = unused["warmup"] = "it applies only to sampler=dens"
        return unused


def rows_per_batch(settings: GradientSettings) -> int:
    """Return the number of positives in a batch. For a pointwise loss, `batch_size` counts negatives too."""
    assert settings.batch_size
    if not settings.pointwise:
        return settings.batch_size
    return max(round(settings.batch_size / (1 + (settings.negatives or 0))), 1)


def keeps_momentum(table_rows: int, settings: GradientSettings) -> bool:
    """Return whether a table is so short that it gets plain Adam even under `row-adam`.

    With shared negatives, a few rows are in every step, and learn better with momentum. A pass over a table
    of a few batches' rows costs little.
    """
    return bool(settings.shared_negatives) and table_rows <= _BATCHES_IN_SHORT_TABLE * rows_per_batch(
        settings
    )
