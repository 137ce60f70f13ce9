"""The settings that every gradient-trained model has."""

import inspect
import re
from typing import Any, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from neuralcf.core.own_code import OwnCode, code_name, custom
from neuralcf.core.settings import Settings, around, one_of, setting

POINTWISE = ("log", "probit", "squared")
"""The losses of one labelled pair at a time."""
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
        None, "For a list, score only this many items: the best by a quick estimate. 0 means all.", ge=0
    )


def own_network() -> Any:
    """Declare the `network` setting. A file records it only if it is given."""
    return setting(
        None,
        "In Python, a PyTorch module's class to train instead, such as a subclass of one in neuralcf.nn.",
        exclude_if=lambda network: network is None,
    )


def ranking_only() -> Any:
    """Declare the `task` setting of a model that cannot predict ratings."""
    return setting("ranking", "This model orders items, and predicts no ratings.")


class GradientSettings(Settings):
    """The settings of the training loop, its loss and its negatives. None means derived from the data."""

    task: Literal["ranking", "ratings"] = setting(
        "ranking", "Order items, or predict the ratings that they would get."
    )
    epochs: int | None = setting(None, "Passes over the data, at most.", ge=1)
    patience: int = setting(5, "Stop after this many epochs without a better validation score.", ge=1)
    stop_on: str = setting("ndcg@10", "The validation metric that early stopping watches.")
    batch_size: int | None = setting(
        None, "Labelled pairs per step for a pointwise loss; positives per step otherwise.", ge=1
    )
    optimizer: Literal["adam", "row-adam", "sgd"] | None = setting(
        None, "row-adam moves only a step's rows and keeps one number for each: for very large tables."
    )
    learning_rate: float | None = setting(None, "The step size.", gt=0, search=around(4))
    layer_learning_rate: float | None = setting(
        None,
        "The step size for all but the embedding tables. A learning_rate given alone sets both.",
        gt=0,
        search=around(10),
    )
    schedule: Literal["linear", "constant"] = setting("linear", "linear lowers the rates to 0 over `epochs`.")
    weight_decay: float | None = setting(
        None,
        "Each step shrinks the embedding tables by this times the rate.",
        ge=0,
        search=around(5),
    )
    l2: float = setting(0.0, "Penalty on the squared embeddings of each batch.", ge=0)
    loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] | OwnCode = setting(
        "log",
        "log and probit are the log loss with those links. In Python, it may be a function.",
        search=one_of("log", "bpr", "softmax"),
    )
    output_activation: Literal["sigmoid", "identity"] | None = setting(
        None, "What the score passes through before the loss. Only the squared loss can take either."
    )
    negative_weight: float = setting(1.0, "The weight of a negative in a pointwise loss.", gt=0)
    temperature: float | None = setting(
        None, "The softmax and bsl losses divide scores by this.", gt=0, search=around(2)
    )
    rho: float = setting(1.0, "The weight of the negatives' side in the bsl loss.", gt=0)
    logq: bool | None = setting(
        None, "Take the log of an item's chance of being drawn from its logit, in training."
    )
    sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"] | None = (
        setting(
            None,
            "Where negatives come from: items the user lacks, any other item, popular ones, or other rows' "
            "positives. hard, mixgcf and dens choose among items that the user lacks.",
        )
    )
    negatives: int | None = setting(None, "Negatives per positive.", ge=1, le=65_536, search=around(4))
    shared_negatives: bool | None = setting(
        None, "Many rows share one pool of negatives, which makes hundreds cheap. For softmax and bsl."
    )
    candidates: int | None = setting(
        None, "hard, mixgcf and dens choose each negative among this many.", ge=1, le=1024
    )
    disentangle: float = setting(0.3, "The weight of the disentangling loss of dens.", ge=0)
    warmup: int = setting(
        100,
        "The epochs over which dens turns from relevant factors to the rest. At most twice epochs is used.",
        ge=1,
    )
    positives: Literal["rows", "users"] = setting(
        "rows", "An epoch visits each pair once, or draws users evenly and then one item of each."
    )

    rate_name: ClassVar[str] = "learning_rate"
    """The setting from which `learning_rate` was taken, for messages."""

    fixed_vectors: ClassVar[bool] = True
    """Whether a user's vector is the same for every example."""

    of_network: ClassVar[tuple[str, ...]] = ()
    """The settings that the constructor of a user's own `network` is given, if it takes them."""

    of_built_in_network: ClassVar[tuple[str, ...]] = ()
    """The settings that mean nothing to a user's own `network`."""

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

        One that takes any keywords is taken to hand them on to its base class.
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
            unused["negative_weight"] = f"it belongs to the losses {', '.join(POINTWISE)}"
        if self.loss not in SOFTMAX:
            unused["temperature"] = unused["logq"] = "it belongs to the softmax and bsl losses"
        if self.loss != "bsl":
            unused["rho"] = "it belongs to the bsl loss"
        if not self.mined:
            unused["candidates"] = "it belongs to the samplers hard, mixgcf and dens"
        if self.sampler != "dens":
            unused["disentangle"] = unused["warmup"] = "it belongs to sampler=dens"
        return unused


def rows_per_batch(settings: GradientSettings) -> int:
    """Return the number of positives in a batch. For a pointwise loss, `batch_size` counts negatives too."""
    assert settings.batch_size
    if not settings.pointwise:
        return settings.batch_size
    return max(round(settings.batch_size / (1 + (settings.negatives or 0))), 1)
