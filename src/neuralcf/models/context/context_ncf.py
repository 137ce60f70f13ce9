"""Context-aware NCF: who asks, what they did lately, when and where, and what kind of item it is."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.core.run import Run
from neuralcf.core.settings import rounded
from neuralcf.data.features.encoder import Encoder
from neuralcf.data.features.trend import span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.evaluation.validation import Validation
from neuralcf.models.context.inputs import ENCODED, INPUTS, TIME_TOKENS, Inputs, offered
from neuralcf.models.context.network import ContextNetwork
from neuralcf.models.context.paper_network import PaperNetwork, paper_factors
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.gradient import GradientModel
from neuralcf.models.scoring import Asked
from neuralcf.nn.network import Network
from neuralcf.recommender.explain import REMOVAL, Lifts
from neuralcf.training.defaults import with_negatives, with_step_sizes

_EVENTS_IN_ALL = 4e6
_Recipe = tuple[dict[str, Any], dict[str, Any]]
_FOR_RANKING: _Recipe = (
    {"dropout": 0.2, "history_dropout": 0.3, "user_dropout": 0.3},
    {"decay": 6.0, "layer_rate": 0.002},
)
_FOR_RATINGS: _Recipe = (
    {"dropout": 0.3, "history_dropout": 0.5, "user_dropout": 0.0},
    {"decay": 3.0, "layer_rate": 0.0003},
)
"""What biases leave of a rating is mostly noise, which the tower would learn by heart."""
_CLEARLY = 2.0
_ENCODER = "encoder."
_OF_USERS = {"context": ("situations", TIME_TOKENS), "user_features": ("user_features", 0)}
"""The encoded inputs that tell of users, each with its table and the row at which its tokens start."""
_SOURCES = {
    "context": "--context-col",
    "user_features": "--user-features",
    "item_features": "--item-features",
}


def _basket(data: Interactions) -> float:
    """The mean number of events in one instant of a user's. They share a history, so each teaches less."""
    if data.time is None:
        return 1.0
    return len(data) / len(pd.unique(data.time * 1_000_003 + data.user))


class ContextNCF(GradientModel[ContextSettings]):
    """Uses all that a log offers: times, context, features, recent history, trend and repeats."""

    name = "context-ncf"
    Settings = ContextSettings
    scores_per_sample = 12
    by_event = uses_time = uses_context = True

    _network: ContextNetwork | PaperNetwork
    _encoders: dict[str, Encoder]
    _optional: list[str]
    """The inputs that validation may switch off."""

    def _usable(self, data: Interactions) -> Interactions:
        given = [name.replace("_", " ") for name in ENCODED if getattr(data, name) is not None]
        if given and self._asked.form == "paper":
            warn(f"The paper form learns nothing from {' or '.join(given)}. The default form does.")
        return super()._usable(data)

    def _heeded(self) -> set[str]:
        s = self.settings
        parts = {"time": s.history or s.trend or s.repeats, "week_hour": s.weekday or s.hour}
        return {name for name, used in (parts | {"context": s.context}).items() if used}

    def _uses_features(self, settings: ContextSettings) -> bool:
        return settings.form == "full" and settings.item_features is not False

    def _resolve(self, settings: ContextSettings, data: Interactions) -> ContextSettings:
        has = offered(data)
        for name in INPUTS:
            if getattr(settings, name) and not has[name]:
                source = _SOURCES.get(name, "a column of dates and times, with --time-col")
                raise NeuralCFError(f"{name}=true needs what this log lacks. Give {source}.")
        events = len(data)
        if settings.form == "paper":
            factors = settings.factors or (
                settings.layers[0] // 2 - 1 if settings.layers else paper_factors(*data.shape)
            )
            epochs = max(20, math.ceil(1000 / math.ceil(events / (settings.batch_size or 256))))
            settings = settings.filled(
                factors=factors, layers=(2 * factors + 2,) * 2 + (factors + 1,), epochs=epochs
            )
            settings = settings.filled(**has | dict.fromkeys(INPUTS[2:], False))
        elif data.time is not None:
            span = span_days(data)
            settings = settings.filled(half_lives=tuple(rounded(span / part) for part in (128, 24, 3)))
        usual, sizes = _FOR_RATINGS if settings.task == "ratings" else _FOR_RANKING
        epochs = min(max(round(_EVENTS_IN_ALL / events / _basket(data) ** 0.3), 3), 10)
        settings = settings.filled(
            **has, **usual if settings.form == "full" else {}, factors=64, epochs=epochs
        )
        settings = with_negatives(settings, data, per_row=8, temperature=1.0)
        steps = min(max(events // 1024, 24), 64)  # a smaller step takes no less time
        return with_step_sizes(
            settings, data, rate=0.15, **sizes, examples=events, steps=steps, most_rows=8192
        )

    def _build(self, users: int, items: int) -> ContextNetwork | PaperNetwork:
        s = self.settings
        if s.form == "paper":
            return PaperNetwork(
                users, items, s.layers or (), s.alpha, s.dropout or 0, (bool(s.weekday), bool(s.hour))
            )
        active = [name for name in INPUTS if getattr(s, name)]
        sizes = {name: encoder.size for name, encoder in self._encoders.items()}
        options = s.model_dump(include={"factors", "hidden", "dropout", "history_dropout", "user_dropout"})
        return ContextNetwork(users, items, sizes, active, **options)

    # Training

    def _fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        counts = {"item_features": data.popularity}
        self._encoders = {
            name: Encoder.fit(getattr(data, name), counts.get(name))
            for name in ENCODED
            if getattr(self.settings, name)
        }
        self._optional = [name for name in INPUTS if getattr(self._asked, name) is None]
        if "item_features" in self._optional and not data.popularity.all():
            self._optional.remove("item_features")  # they are all that is known of an item with no events
        super()._fit(data, run, validation)

    def _use(self, network: Network, data: Interactions) -> None:
        super()._use(network, data)
        if isinstance(network, ContextNetwork):
            s, residuals = self.settings, np.nan_to_num(self._residuals(data)) if self._rates else None
            network.inputs = Inputs(data, self._encoders, s.half_lives or (), s.history_length, residuals)

    def _learn(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        best_epoch = super()._learn(data, run, validation)
        if validation is not None and isinstance(self._network, ContextNetwork):
            self._drop_what_hurts(self._network, validation)
        return best_epoch

    def _drop_what_hurts(self, network: ContextNetwork, validation: Validation) -> None:
        """Hide each input in turn. One left to us goes if the score is clearly better without it.

        A user is asked once for all of their later rows, where a true effect of the weekday or the hour
        only misleads. So those two stay if they clearly help at the time that is asked about.
        """
        whole = validation.merits(self._scores, metric := self._validation_metric())
        for name in [name for name in self._optional if name in network.active]:
            if self._worth(name, validation, whole) >= -_CLEARLY:
                continue
            if name in ("weekday", "hour"):
                sharp = validation.at_once()
                if self._worth(name, sharp, sharp.merits(self._scores, metric)) > _CLEARLY:
                    continue
            log.info(f"Switched {name} off: the validation {metric} is better without it.")
            self.settings = self.settings.model_copy(update={name: False})
            network.active.remove(name)
            self._refresh()
            whole = validation.merits(self._scores, metric)

    def _worth(self, name: str, validation: Validation, whole: np.ndarray) -> float:
        """What an input adds to the validation score, in standard errors."""
        with self._hiding(name):
            gain = whole - validation.merits(self._scores, self._validation_metric())
        worth, group = float(gain.mean() * math.sqrt(len(gain)) / (gain.std() or 1)), validation.run.group
        return group.from_main(worth) if group else worth  # all workers must keep the same inputs

    @contextmanager
    def _hiding(self, name: str) -> Iterator[None]:
        whole = self._network
        try:
            self._network = whole.without(name)
            self._refresh()
            yield
        finally:
            self._network = whole
            self._refresh()

    def _grown(self, data: Interactions, run: Run, kept: dict[str, np.ndarray]) -> Network:
        """A label or a number that only forgotten users had goes with them."""
        if len(kept["users"]) < len(self._network.users):
            self._encoders, kept = dict(self._encoders), dict(kept)
            for name, (table, first) in _OF_USERS.items():
                if name in self._encoders:
                    self._encoders[name], tokens = self._encoders[name].narrowed(getattr(data, name))
                    kept[table] = np.append(np.arange(first), first + tokens)
        return super()._grown(data, run, kept)

    def _rating_scale(self, query: Query, items: np.ndarray | None) -> tuple[np.ndarray | float, float]:
        if self.settings.form == "paper":
            return self._biases.low, self._biases.high - self._biases.low
        return super()._rating_scale(query, items)

    def _tidy(self) -> None:
        super()._tidy()
        if isinstance(network := getattr(self, "_network", None), ContextNetwork):
            if self._report.interrupted:
                self._use(network, self._data)
                self._refresh()
            if not self.settings.history:
                network.taken.data = network.taken.data[:0]

    # Scoring

    def _embed_all(self) -> tuple[Tensor, Tensor]:
        items = torch.arange(len(self._network.items), device=self._network.items.device)
        return items[:0], self._network.encode_items(items)

    @torch.no_grad()
    def _encode(self, query: Query) -> Asked:
        return Asked(query, self._network.encode_query(query))

    def _embeddings(self, side: str) -> np.ndarray:
        return super()._embeddings(side)[:, : self.settings.factors]

    def _guess(self, query: Query, rows: sparse.csr_array) -> Tensor:
        return self._network.encode_query(query)

    def _fold_in(self, query: Query) -> Asked:
        """A network that reads histories has been taught to answer from one alone."""
        return self._encode(query) if self.settings.history else super()._fold_in(query)

    def _lifts(self, query: Query, item: int) -> Lifts:
        if not self.settings.history or not isinstance(self._network, ContextNetwork):
            return super()._lifts(query, item)
        history, spans = self._network.inputs.spans(query)
        taken = history.item[spans.first[0] : spans.stop[0]]
        items = np.union1d(taken[-self.settings.history_length :], taken[taken == item])
        each = replace(query[np.zeros(1 + len(items), int)], target=np.append(-1, items))
        scores = self._score(self._encode(each), np.array([item]))[:, 0]
        return Lifts(items, scores[0] - scores[1:], REMOVAL)

    @torch.no_grad()
    def _input_lifts(self, query: Query, item: int) -> dict[str, float]:
        asked, network = self._fold_in(query), self._network
        own, items = asked.vectors - network.encode_query(query), np.array([item])

        def score(network: ContextNetwork | PaperNetwork) -> float:
            return float(
                network.score(
                    query, own + network.encode_query(query), items, network.encode_items(torch.tensor(items))
                )
            )

        given = {"weekday": query.week_hour, "hour": query.week_hour, "context": query.context}
        used = [name for name in INPUTS if getattr(self.settings, name) and given.get(name, True) is not None]
        return {name: score(network) - score(network.without(name)) for name in used}

    # State

    def _state(self) -> Tensors:
        state = super()._state()
        for name, encoder in self._encoders.items():
            state |= encoder.to_tensors(_ENCODER + name)
        return state

    def _restore(self, state: Tensors) -> None:
        kept = [name for name in ENCODED if any(key.startswith(f"{_ENCODER}{name}.") for key in state)]
        self._encoders = {name: Encoder.from_tensors(_ENCODER + name, state) for name in kept}
        has, active = offered(self._data), [name for name in INPUTS if getattr(self.settings, name)]
        require(all(has[name] for name in (*active, *kept)), "inputs")
        require(all(name in kept for name in active if name in ENCODED), "encoders")
        require(not self.settings.trend or self.settings.half_lives is not None, "half_lives")
        self._load_network({name: array for name, array in state.items() if not name.startswith(_ENCODER)})
        self._use(self._network, self._data)
        self._refresh()
