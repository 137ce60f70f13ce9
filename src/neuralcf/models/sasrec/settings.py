"""The settings of sasrec, and their defaults for a log."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from neuralcf.core.settings import Ranges, around, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.training.defaults import with_step_sizes
from neuralcf.training.settings import GradientSettings, ranking_only

WHOLE_SOFTMAX_ITEMS = 1000
"""By default the softmax is over the whole catalogue up to this size, and over a sample beyond it."""
_NEGATIVES = 256
_EVENTS_IN_ALL = 1.2e7
_RARE_REPEATS = 0.01


class SASRecSettings(GradientSettings):
    task: Literal["ranking"] = ranking_only()
    loss: Literal["softmax"] = setting(
        "softmax", "The loss, which is always the softmax cross-entropy of the next item at every position."
    )
    negatives: int | None = setting(
        None,
        "The number of items sampled for each step's softmax. If the catalogue is no larger, all of it is "
        "used.",
        ge=1,
        le=65_536,
    )
    factors: int = setting(64, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128))
    depth: int = setting(2, "The number of self-attention blocks.", ge=1, le=16, search=one_of(1, 2, 3))
    heads: int = setting(
        2, "The number of attention heads in each block. It must divide factors.", ge=1, le=64
    )
    history_length: int | None = setting(
        None, "The number of a user's latest events that the network reads.", ge=1, le=1000
    )
    dropout: float | None = setting(
        None,
        "The probability of dropping each unit in training.",
        ge=0,
        lt=1,
        search=one_of(0, 0.1, 0.2, 0.3, 0.5),
    )
    mask_seen: bool | None = setting(
        None,
        "Whether to leave a user's earlier items out of the softmax. By default they are left out if the "
        "log has hardly any repeats.",
    )
    recency_bias: bool = setting(
        True, "Whether attention is biased towards recent events. The paper's model has no such bias."
    )

    defaults: ClassVar[dict[str, Any]] = {"shared_negatives": True}
    ranges: ClassVar[Ranges] = {"temperature": None, "layer_learning_rate": around(3)}
    fixed_vectors = False

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.factors % self.heads:
            raise ValueError(f"heads={self.heads} must divide factors={self.factors}")
        if not self.shared_negatives:
            raise ValueError("sasrec needs shared_negatives: a step's positions share one softmax")
        return self

    def unused(self) -> dict[str, str]:
        return super().unused() | {
            "temperature": "the last layer learns the scale of the logits",
            "positives": "an epoch visits each event once",
        }


def with_defaults(settings: SASRecSettings, data: Interactions) -> SASRecSettings:
    """Return the settings with each None replaced by a value derived from the log."""
    events, items = len(data), len(data.items)
    long_history = np.quantile(np.bincount(data.user), 0.99)
    # The fewer events an item has, the sooner its embedding learns them by heart.
    scarcity = float(np.interp(math.log(events / items), np.log([20, 300]), [1, 0]))
    settings = settings.filled(
        epochs=min(max(round(_EVENTS_IN_ALL / events), 4), 20),
        history_length=int(np.clip(2 ** math.ceil(math.log2(long_history + 1)), 16, 64)),
        dropout=round(0.05 + 0.45 * scarcity, 2),
        negatives=WHOLE_SOFTMAX_ITEMS if items <= WHOLE_SOFTMAX_ITEMS else _NEGATIVES,
        mask_seen=data.seen.nnz > (1 - _RARE_REPEATS) * events,
        sampler="popular",
        logq=True,
    )
    return with_step_sizes(
        settings,
        data,
        rate=0.12,
        decay=1 + 3 * scarcity,
        layer_rate=0.004,
        examples=events,
        steps=min(max(events // 1024, 8), 64),  # a smaller step takes no less time
        most_rows=2048,
    )
