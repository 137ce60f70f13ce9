"""Default settings that follow the size of the data: negatives, batch size, optimiser, rates and decay.

- The NCF family takes 64 steps in an epoch, with 16 to 16,384 positives in each, so that small logs get
  enough steps and large ones bounded memory. In ranking, `mlp` and a model with fewer `factors` than the
  default take 4 or 8 times as many steps, of at least 256 positives, since a narrow model otherwise learns
  only popularity for many epochs.
- The graph family takes 25 steps of at least 16 positives, since each step passes over the whole graph.
- `context-ncf` takes 24 to 64 steps of 16 to 8,192 events. A step of under about 1,000 events is no quicker.
- `learning_rate` and `weight_decay` are constants of the model over the square root of the steps in an epoch.
  Under Adam, that keeps an epoch's progress and penalty the same at any batch size.
- `layer_learning_rate` is a small constant, since every row of a batch moves the layers, and few move any one
  embedding.
- Under `sgd` the rate is 0.05 times `batch_size`, since the loss is a mean. A graph model that averages L
  layers takes L^2 times that rate, since averaging shrinks both an embedding's gradient and the effect of its
  step. If the user gives a rate, the decay is 0.
- `finetune_learning_rate` is 0.02 times `batch_size`, and the layers' rate is then 0.02 at most.
- The NCF family uses `row-adam` where the users and items exceed twice a batch's labelled pairs by 10,000.
  `context-ncf` also uses it where there are more than 65,536 users or items.
"""

import math
from typing import NamedTuple, TypeVar

from neuralcf.core.settings import rounded
from neuralcf.data.interactions import Interactions
from neuralcf.training.settings import SOFTMAX, GradientSettings, rows_per_batch

G = TypeVar("G", bound=GradientSettings)

_RATING_DECAY_FACTOR = 5.0  # what the biases leave of a rating is mostly noise
_MINER_CANDIDATES = {"hard": 4, "mixgcf": 8, "dens": 6}
_MIN_BATCH_ROWS = 16
_AMPLE_EXAMPLES = 32  # for each item


class SGDRecipe(NamedTuple):
    """A model's step sizes under plain SGD."""

    rate: float
    """The embedding tables' learning rate for a batch of one."""
    decay: float
    """The weight decay of the tables over one epoch."""
    layer_rate: float


_USUAL_SGD = SGDRecipe(rate=0.05, decay=0.2, layer_rate=0.05)


def epochs_for(data: Interactions, pairs_in_all: float, fewest: int = 4, most: int = 20) -> int:
    """Return the epochs in which training visits about `pairs_in_all` pairs: fewer for a larger log."""
    return min(max(round(pairs_in_all / data.matrix.nnz), fewest), most)


def shortlist_for(data: Interactions) -> int:
    """Return the default `shortlist`. It is 0 for a catalogue that takes only milliseconds to score whole."""
    return 1000 if len(data.items) > 50_000 else 0


def with_negatives(
    settings: G, data: Interactions, *, per_row: int, temperature: float, examples: int = 0
) -> G:
    """Return the settings with defaults for the unset ones that concern negatives.

    `per_row` is the model's number of negatives where they are neither shared nor mined. `temperature` is its
    temperature for the softmax and bsl losses. A large catalogue gets a larger pool of shared negatives,
    unless an epoch has so many `examples` that each item is drawn several times anyway.
    """
    if settings.task == "ratings":
        return settings
    is_softmax = settings.loss in SOFTMAX
    settings = settings.filled(
        shared_negatives=is_softmax and not settings.mined and not settings.lacks_vectors()
    )
    if settings.shared_negatives:
        items = len(data.items)
        negatives = min(512 if items > 20_000 and examples < _AMPLE_EXAMPLES * items else 256, 4 * items)
    else:
        negatives = 1 if settings.mined else per_row
    return settings.filled(
        sampler="popular" if settings.shared_negatives else "unconsumed",
        negatives=negatives,
        logq=bool(settings.shared_negatives),
        temperature=temperature if is_softmax else None,
        candidates=_MINER_CANDIDATES.get(settings.sampler or ""),
    )


def with_step_sizes(
    settings: G,
    data: Interactions,
    *,
    rate: float,
    decay: float,
    layer_rate: float,
    examples: int | None = None,
    steps: int = 64,
    most_rows: float = 16_384,
    sgd: SGDRecipe = _USUAL_SGD,
) -> G:
    """Return the settings with defaults for an unset batch size, optimiser, learning rates and weight decay.

    Adam divides by the noise of a gradient, which grows as the square root of the steps in an epoch. Dividing
    `rate` and `decay` by that root gives an epoch the same progress and the same penalty at any batch size.

    Args:
        settings: The settings so far, with those about negatives resolved.
        data: The training rows.
        rate: The embedding tables' learning rate for an epoch of one step.
        decay: The weight decay for an epoch of one step.
        layer_rate: The learning rate of all other parameters.
        examples: The number of examples in an epoch. By default it is that of the log's ratings or pairs.
        steps: The number of steps in an epoch that the default batch size aims at.
        most_rows: The most rows in a batch of the default size.
        sgd: The recipe that replaces `rate`, `decay` and `layer_rate` under `optimizer=sgd`.
    """
    examples = examples or (len(data) if settings.task == "ratings" else data.matrix.nnz)
    pairs_per_row = 1 + (settings.negatives or 0)
    rows = int(min(max(math.ceil(examples / steps), _MIN_BATCH_ROWS), most_rows))
    settings = settings.filled(batch_size=rows * pairs_per_row if settings.pointwise else rows)
    rows = min(rows_per_batch(settings), examples)
    touches_few_rows = sum(data.shape) > 2 * rows * pairs_per_row + 10_000
    settings = settings.filled(optimizer="row-adam" if touches_few_rows else "adam")
    if settings.optimizer == "sgd":  # the loss is a mean, so the rate must grow with the batch
        rate = settings.learning_rate or rounded(sgd.rate * (settings.batch_size or 0))
        return settings.filled(
            learning_rate=rate,
            layer_learning_rate=settings.learning_rate or sgd.layer_rate,
            weight_decay=0.0 if settings.learning_rate else rounded(sgd.decay * rows / examples / rate),
        )
    root_steps = math.sqrt(examples / rows)
    if settings.task == "ratings":
        decay *= _RATING_DECAY_FACTOR
    return settings.filled(
        learning_rate=rounded(rate / root_steps),
        layer_learning_rate=settings.learning_rate or layer_rate,
        weight_decay=rounded(decay / root_steps),
    )
