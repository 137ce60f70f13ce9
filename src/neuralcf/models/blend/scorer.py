"""The blend as a scorer: it fits its members and their weights, and answers from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend import exported, reasons, similarity
from neuralcf.models.blend.baskets import Baskets, basket_tables
from neuralcf.models.blend.fusion import Fusion
from neuralcf.models.blend.members import choose_members, fit_signals, load_signals, resolved_member
from neuralcf.models.blend.settings import NETWORKS, RESOLVED, BlendSettings, with_members
from neuralcf.models.blend.stacking import fit_weights
from neuralcf.models.blend.weights import BlendWeights
from neuralcf.models.registry import scorer_class
from neuralcf.ranking.protocols import (
    Attribution,
    Embeddings,
    ExportedTables,
    MemberScores,
    PartialFit,
    Side,
    UpdatePlan,
)
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import Reranked, ScoreFunction
from neuralcf.ranking.validation import Validation

_VALIDATION_SCORES, _FEWEST_REQUESTS, _MOST_REQUESTS = 8e7, 1000, 6000


class BlendScorer(Scorer[Any]):
    """A network and cheap signals, joined by weights that validation chooses.

    The network is context-ncf if the log has times, context or features, and otherwise neumf. It takes every
    setting but `members`. The other members are whichever suit the log of: popularity, trend, an item's age,
    co-occurrence, what comes next, EASE or graph-filter, iALS, text, repeats and baskets. docs/blend.md has
    the method.
    """

    name = "blend"
    Settings = BlendSettings
    distributes = uses_time = uses_context = uses_content = True

    fusion: Fusion
    weights: BlendWeights
    baskets: Baskets | None = None
    member_scores: MemberScores | None = None
    """How the blend and each member scored on the validation rows of the latest fit."""

    # Settings

    @classmethod
    def resolve_settings(cls, settings: Any, data: Interactions) -> Any:
        given = {name: value for name, value in settings if value is not None and name != "members"}
        members = choose_members(settings.members, given, data)
        return with_members(resolved_member(members[0], given, data.with_neutral).settings, members)

    @classmethod
    def uses_item_features(cls, settings: Any) -> bool:
        return getattr(settings, "item_features", None) is not False

    @classmethod
    def unused_inputs_warning(cls, inputs: str) -> None:
        return None

    @property
    def network(self) -> Scorer[Any]:
        """The scorer of context-ncf or neumf."""
        return self.fusion.networks[self.settings.members[0]]

    # Fitting

    @property
    def validation_metric(self) -> str:
        return self.settings.stop_on

    def validation_budget(self, data: Interactions) -> float:
        """Allow enough requests to fit the weights, whose every item is scored."""
        items = len(data.items)
        return items * min(max(_VALIDATION_SCORES / items, _FEWEST_REQUESTS), _MOST_REQUESTS)

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        self.fusion = Fusion({}, fit_signals(self.settings.members, data, run))
        self.data = data = data.with_neutral
        self.baskets = None
        best_epochs, broad = [], validation
        if (
            isinstance(validation, RankingValidation)
            and (wider := validation.with_neutral()) is not validation
        ):
            broad = wider.sampled(self.validation_budget(data))
        for name, network in self._untrained_networks(data).items():
            own_validation = broad and broad.sampled(network.validation_budget(data))
            epochs_before = len(run.epochs)
            try:
                with _naming_epochs(name, run):
                    best_epochs.append(network.fit(data, run, own_validation))
            except KeyboardInterrupt:
                if len(run.epochs) > epochs_before:  # it holds the best state that it reached
                    self._add_network(name, network)
                raise
            self._add_network(name, network)
        if isinstance(validation, RankingValidation) and isinstance(broad, RankingValidation):
            self.weights, self.member_scores = fit_weights(self.fusion, validation, broad)
        self.baskets = self._baskets_beside(self.fusion, run)
        if self.baskets is not None and isinstance(validation, RankingValidation):
            self.baskets = self.baskets.fitted(validation)
        return best_epochs[0]

    def refit(self, data: Interactions, run: Run, validation: Validation) -> None:
        """Keep the weights, and let every member learn the held-out rows too."""
        for name, network in self.fusion.networks.items():
            with _naming_epochs(name, run):
                network.refit(data.with_neutral, run, validation)
        self._refit_signals(data, run)

    def partial_fit(self, data: Interactions, run: Run, plan: UpdatePlan) -> Self:
        """Keep the weights, go on training the networks, and fit the signals afresh."""
        updated = self.clone()
        networks: dict[str, Scorer[Any]] = {}
        for name, network in self.fusion.networks.items():
            assert isinstance(network, PartialFit)
            with _naming_epochs(name, run):
                networks[name] = network.partial_fit(
                    data.with_neutral, run, replace(plan, learned=plan.learned.with_neutral)
                )
        updated.fusion = Fusion(networks, fit_signals(self.settings.members, data, run, self.fusion.signals))
        updated.baskets = self._baskets_beside(updated.fusion, run)
        return updated

    def finalize(self, data: Interactions) -> None:
        for network in self.fusion.networks.values():
            network.finalize(data.with_neutral)
        if (
            self.fusion.signals.data is not data.with_neutral
        ):  # Ctrl-C came before they had learned the held-out rows
            self._refit_signals(data, Run())
        self.data = data.with_neutral
        self._set_fusion(self.fusion)
        if self.baskets is None:  # Ctrl-C came before it was fitted
            self.baskets = self._baskets_beside(self.fusion, Run())

    def _untrained_networks(self, data: Interactions) -> dict[str, Scorer[Any]]:
        name = self.settings.members[0]
        kind = scorer_class(name)
        own = kind.Settings.model_construct(
            **{field: getattr(self.settings, field) for field in kind.Settings.model_fields}
        )
        networks = {name: kind.variant(own)(own, self.automatic)}
        if "sasrec" in self.settings.members:
            networks["sasrec"] = resolved_member("sasrec", {}, data)
        return networks

    def _refit_signals(self, data: Interactions, run: Run) -> None:
        self.fusion = replace(
            self.fusion, signals=fit_signals(self.settings.members, data, run, self.fusion.signals)
        )
        self.baskets = self._baskets_beside(self.fusion, run)

    def _baskets_beside(self, fusion: Fusion, run: Run) -> Baskets | None:
        """Return the scorer of baskets for these members' log, with any weights that were fitted before."""
        if "baskets" not in (members := self.settings.members):
            return None
        own_tables = basket_tables(fusion.signals.data, "ease" in members, run)
        return Baskets.beside(
            fusion, self.weights, own_tables, self.baskets.weights if self.baskets else None
        )

    def _add_network(self, name: str, network: Scorer[Any]) -> None:
        self._set_fusion(replace(self.fusion, networks=self.fusion.networks | {name: network}))
        self.weights = self.fusion.default_weights

    def _set_fusion(self, fusion: Fusion) -> None:
        """Answer from these members, and show the network's settings as it has left them."""
        members = [name for name in fusion.signals.members if name != "sasrec" or name in fusion.networks]
        self.fusion, self.settings = (
            fusion,
            with_members(fusion.networks[members[0]].settings, tuple(members)),
        )

    # Scoring

    def fold_in(self, query: Query) -> Query:
        """Return the query itself, as each member folds a history in by its own means."""
        return query

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return self._or_baskets(partial(self.fusion.score, self.weights), encoded, items)

    def for_lists(self) -> ScoreFunction:
        score = self.fusion.for_lists(self.weights)
        return (
            score.wrapped(lambda stage: partial(self._or_baskets, stage))
            if isinstance(score, Reranked)
            else self
        )

    def _or_baskets(self, score: ScoreFunction, query: Query, items: np.ndarray | None) -> np.ndarray:
        return (score if query.basket is None or self.baskets is None else self.baskets)(query, items)

    @property
    def completes_baskets(self) -> bool:
        return self.baskets is not None

    @property
    def query_fields(self) -> set[str]:
        return self.network.query_fields | (set() if self.data.time is None else {"time"})

    def attribute(self, query: Query, item: int) -> Attribution:
        if query.basket is not None and self.baskets is not None:
            return reasons.attribute(self.baskets.fusion, self.baskets.weights, query, item)
        return reasons.attribute(self.fusion, self.weights, query, item)

    def similarity(self, side: Side) -> ScoreFunction:
        of_baskets = {} if self.baskets is None else self.baskets.own_tables
        return similarity.similarity(self.network, self.fusion.signals.tables | of_baskets, side)

    def embeddings(self, side: Side) -> np.ndarray:
        assert isinstance(self.network, Embeddings)
        return self.network.embeddings(side)

    def exported_tables(self) -> ExportedTables:
        return exported.exported_tables(self.fusion, self.weights)

    # State

    def members(self) -> dict[str, Scorer[Any]]:
        return self.fusion.networks | self.fusion.signals.scorers

    def ablated(self) -> dict[str, ScoreFunction]:
        members = np.array([column.member for column in self.fusion.columns])
        return {
            member: self.fusion.for_lists(self.weights.without(members == member))
            for member in dict.fromkeys(members.tolist())
        }

    def state(self) -> Tensors:
        of_baskets = {} if self.baskets is None else self.baskets.to_tensors()
        return self.weights.to_tensors() | self.fusion.signals.to_tensors() | of_baskets

    def load_members(self, members: dict[str, Scorer[Any]], state: Tensors, data: Interactions) -> None:
        names: tuple[str, ...] = self.settings.members or ()
        require(bool(names) and names[0] in RESOLVED, "members")
        wanted = [name for name in names if name in (*NETWORKS, "sasrec")]
        require(all(name in members and members[name].name == name for name in wanted), "members")
        self.data = data.with_neutral
        self._set_fusion(
            Fusion({name: members[name] for name in wanted}, load_signals(names, members, state, data))
        )
        self.weights = self.fusion.default_weights.loaded_from(state)
        if "baskets" in names:
            self.baskets = Baskets.from_tensors(self.fusion, self.weights, state)

    @property
    def parameter_count(self) -> int:
        of_baskets = {} if self.baskets is None else self.baskets.own_tables
        tables = sum(table.nnz for table in (self.fusion.signals.tables | of_baskets).values())
        return (
            tables + self.weights.by_gate.size + sum(one.parameter_count for one in self.members().values())
        )


@contextmanager
def _naming_epochs(network: str, run: Run) -> Iterator[None]:
    """Record the epochs of a second network under stages that start with its name, such as `sasrec train`."""
    first = len(run.epochs)
    try:
        yield
    finally:
        if network not in NETWORKS:
            run.epochs[first:] = [
                epoch.model_copy(update={"stage": f"{network} {epoch.stage}"}) for epoch in run.epochs[first:]
            ]
