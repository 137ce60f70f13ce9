"""What the two forms of context-ncf share: a user's embedding depends on the query, so none is stored."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.models.context.inputs import INPUTS, available_inputs
from neuralcf.models.context.network import ContextNetwork
from neuralcf.models.context.paper_network import PaperNetwork
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.network.gradient import GradientScorer
from neuralcf.models.network.scorer import EncodedQuery
from neuralcf.ranking.protocols import Attribution, Side
from neuralcf.training.defaults import with_negatives, with_step_sizes

_EVENTS_IN_ALL, _RATINGS_IN_ALL = 6e6, 4e6
_SOURCES = {"context": "context_col", "user_features": "user_features", "item_features": "item_features"}


def check_inputs(settings: ContextSettings, data: Interactions) -> None:
    """Refuse an input that is switched on and that the log lacks."""
    available = available_inputs(data)
    for name in INPUTS:
        if getattr(settings, name) and not available[name]:
            times = f"a column of dates and times, with {option('time_col')}"
            source = option(_SOURCES[name]) if name in _SOURCES else times
            raise NeuralCFError(f"{name}=true needs what this log lacks. Give {source}.")


def with_training_defaults(settings: ContextSettings, data: Interactions) -> ContextSettings:
    """Fill in the epochs, the negatives and the step sizes."""
    events = len(data)
    budget = _RATINGS_IN_ALL if settings.predicts_ratings else _EVENTS_IN_ALL
    epochs = min(max(round(budget / events / _mean_basket_size(data) ** 0.3), 3), 10)
    settings = with_negatives(settings.filled(epochs=epochs), data, per_row=8, temperature=1.0)
    # What the biases leave of a rating is mostly noise, which a quick tower would learn by heart.
    decay, layer_rate = (3.0, 0.0003) if settings.predicts_ratings else (6.0, 0.002)
    steps = min(max(events // 1024, 24), 64)  # a smaller step takes no less time
    return with_step_sizes(
        settings,
        data,
        rate=0.15,
        decay=decay,
        layer_rate=layer_rate,
        examples=events,
        steps=steps,
        most_rows=8192,
    )


def _mean_basket_size(data: Interactions) -> float:
    """Return the mean number of events in a user's instant. They share a history, so each teaches less."""
    if data.time is None:
        return 1.0
    return len(data) / len(pd.unique(data.time * 1_000_003 + data.user))


class ContextAwareScorer(GradientScorer[ContextSettings]):
    """A scorer whose network encodes each query anew, and whose inputs can be ablated one by one."""

    name = "context-ncf"
    Settings = ContextSettings
    scores_per_sample = 12
    by_event = uses_time = uses_context = reads_log = True
    network: ContextNetwork | PaperNetwork

    @property
    def active_inputs(self) -> list[str]:
        return [name for name in INPUTS if getattr(self.settings, name)]

    @property
    def query_fields(self) -> set[str]:
        settings = self.settings
        used = {
            "time": settings.history or settings.trend or settings.repeats,
            "week_hour": settings.weekday or settings.hour,
            "context": settings.context,
        }
        return {name for name, is_used in used.items() if is_used}

    def embed_all(self) -> tuple[Tensor, Tensor]:
        items = torch.arange(len(self.network.items), device=self.network.items.device)
        return items[:0], self.network.encode_items(items)

    @torch.no_grad()
    def encode_query(self, query: Query) -> EncodedQuery:
        return EncodedQuery(query, self.network.encode_query(query))

    def closed_form_embeddings(self, query: Query, histories: sparse.csr_array) -> Tensor:
        return self.network.encode_query(query)

    def embeddings(self, side: Side) -> np.ndarray:
        return super().embeddings(side)[:, : self.settings.factors]

    def attribute(self, query: Query, item: int) -> Attribution:
        return replace(self.attribute_to_history(query, item), inputs=self._ablate_inputs(query, item))

    def attribute_to_history(self, query: Query, item: int) -> Attribution:
        """Return what each item of the history adds to the score."""
        return super().attribute(query, item)

    @torch.no_grad()
    def _ablate_inputs(self, query: Query, item: int) -> dict[str, float]:
        """Return how much lower the score is with each input hidden. One that the query lacks is left out."""
        folded_in, items = self.fold_in(query).embeddings - self.network.encode_query(query), np.array([item])

        def score(network: ContextNetwork | PaperNetwork) -> float:
            embedding = folded_in + network.encode_query(query)
            return float(network.score(query, embedding, items, network.encode_items(torch.tensor(items))))

        given = {"weekday": query.week_hour, "hour": query.week_hour, "context": query.context}
        names = [name for name in self.active_inputs if given.get(name, True) is not None]
        whole = score(self.network)
        return {name: whole - score(self.network.without(name)) for name in names}

    def load_state(self, state: Tensors, data: Interactions) -> None:
        available = available_inputs(data)
        require(all(available[name] for name in self.active_inputs), "inputs")
        super().load_state(state, data)
