"""The settings of context-ncf."""

from collections.abc import Sized
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from neuralcf.core.settings import Ranges, one_of, parse_widths, setting
from neuralcf.models.context.inputs import INPUTS
from neuralcf.training.settings import GradientSettings

Layers = Annotated[
    Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=16)] | None,
    BeforeValidator(parse_widths),
]


def _three_half_lives(value: Any) -> Any:
    value = parse_widths(value)
    if value is not None and not (isinstance(value, Sized) and len(value) == 3):
        raise ValueError("Give three numbers of days, such as 2,14,90")
    return value


HalfLives = Annotated[
    tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None, BeforeValidator(_three_half_lives)
]


def _switch(what: str) -> Any:
    """Declare the setting that turns one input on or off."""
    return setting(
        None,
        f"Whether the network uses {what}. By default it does if the log has that input, unless validation "
        "shows that it hurts.",
    )


class ContextSettings(GradientSettings):
    form: Literal["full", "paper"] = setting(
        "full",
        "The form of the network. full uses every input. paper is alpha GMF + (1 - alpha) MLP on shared "
        "embeddings, and uses only the weekday and the hour.",
    )
    factors: int | None = setting(None, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128))
    weekday: bool | None = _switch("the day of the week")
    hour: bool | None = _switch("the hour of the day")
    context: bool | None = _switch("the context columns")
    user_features: bool | None = _switch("the users' features")
    item_features: bool | None = _switch("the items' features")
    history: bool | None = _switch("the user's recent history")
    trend: bool | None = _switch("each item's trend")
    repeats: bool | None = _switch("how often and how recently the user had each item")
    history_length: int = setting(
        50, "The number of a user's latest events that the network reads.", ge=1, le=1000
    )
    half_lives: HalfLives = setting(
        None, "The three half-lives, in days, with which each item's trend is measured, such as 2,14,90."
    )
    hidden: int = setting(128, "The width of the tower's hidden layer.", ge=1, search=one_of(64, 128, 256))
    dropout: float | None = setting(
        None,
        "The probability of dropping each hidden unit in training.",
        ge=0,
        lt=1,
        search=one_of(0, 0.1, 0.3, 0.5),
    )
    history_dropout: float | None = setting(
        None, "The probability of hiding each event of the user's history in training.", ge=0, lt=1
    )
    user_dropout: float | None = setting(
        None,
        "The probability of hiding the user's id in training, which teaches the network to work from a "
        "history alone.",
        ge=0,
        le=1,
    )
    layers: Layers = setting(
        None,
        "The widths of the MLP's layers under form=paper, such as 34-34-17. The first is its input, which "
        "must be 2 * factors + 2.",
    )
    alpha: float = setting(
        0.5, "The weight of the GMF branch under form=paper. The MLP gets 1 - alpha.", ge=0, le=1
    )

    defaults: ClassVar[dict[str, Any]] = {"loss": "softmax"}
    ranges: ClassVar[Ranges] = {"loss": None}
    fixed_vectors = False
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "form": "paper",
            "task": "ratings",
            "alpha": 0.5,
            "dropout": 0.0,
            "batch_size": 256,
            "optimizer": "adam",
            "learning_rate": 0.001,
            "schedule": "constant",
            "weight_decay": 0.0,
        }
    }

    @property
    def active_inputs(self) -> list[str]:
        """The names of the inputs that are switched on."""
        return [name for name in INPUTS if getattr(self, name)]

    def lacks_vectors(self) -> str | None:
        return "form=paper passes each pair through an MLP" if self.form == "paper" else None

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.layers and self.form == "paper":
            wanted = 2 * (self.factors or max(self.layers[0] // 2 - 1, 1)) + 2
            if self.layers[0] != wanted:
                raise ValueError(
                    f"The MLP's input, [p;q;c], is {wanted} wide, not {self.layers[0]}: change layers"
                )
        return self

    def unused(self) -> dict[str, str]:
        if self.form == "paper":
            names = *INPUTS[2:], "history_length", "half_lives", "hidden", "history_dropout", "user_dropout"
            return super().unused() | dict.fromkeys(names, "form=paper has only the weekday and the hour")
        unused = super().unused() | dict.fromkeys(("layers", "alpha"), "it applies only to form=paper")
        if self.history is False:
            unused |= dict.fromkeys(("history_length", "history_dropout", "user_dropout"), "history is off")
        return unused | ({"half_lives": "trend is off"} if self.trend is False else {})
