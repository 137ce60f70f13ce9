"""The blend as a scorer: it fits its members and their weights, and answers from their pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.data.feedback import grade_names
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, pack, require, unpack, vector
from neuralcf.live.state import LiveState
from neuralcf.models.blend.baskets import basket_pipeline
from neuralcf.models.blend.members import NETWORKS, SIGNALS, choose_members
from neuralcf.models.blend.settings import BlendSettings
from neuralcf.models.blend.signals.affinity import TableSignal
from neuralcf.models.blend.signals.base import BlendLog, LogSignal
from neuralcf.models.blend.signals.repeats import SLOW_COUNT
from neuralcf.models.blend.signals.text import Text
from neuralcf.models.blend.similarity import similarity
from neuralcf.models.registry import resolved_scorer, scorer_class
from neuralcf.pipeline.constants import DEFAULT_WEIGHTS, REPEAT_COUNT_WEIGHT
from neuralcf.pipeline.model_signal import ModelSignal
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.pipeline.ranker import Ranker
from neuralcf.pipeline.weighted_histories import weighed_grades
from neuralcf.ranking.index import VectorIndex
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
from neuralcf.ranking.scores import Scale, ScoreFunction, Search
from neuralcf.ranking.validation import Validation

if TYPE_CHECKING:
    from neuralcf.models.blend.live import LiveBlendScorer
    from neuralcf.models.blend.replay import Replayed

_VALIDATION_SCORES, _FEWEST_REQUESTS, _MOST_REQUESTS = 8e7, 1000, 6000


class BlendScorer(Scorer[BlendSettings]):
    """A network plus signals such as trend and co-occurrence, with learned weights.

    The network is context-ncf if the log has times, context or features, and otherwise neumf. It takes every
    setting but `members`. The other members are whichever suit the log of: popularity, trend, an item's age,
    co-occurrence, what comes next, EASE or graph-filter, iALS, text, repeats and baskets. Any other model may
    be added. docs/blend.md has the method.
    """

    name = "blend"
    Settings = BlendSettings
    distributes = uses_time = uses_context = uses_content = True

    log: BlendLog
    models: dict[str, ModelSignal]
    """The members that are whole models, the network first."""
    signals: dict[str, LogSignal]
    """The other members."""
    ranker: Ranker | None = None
    basket_ranker: Ranker | None = None
    live_ranker: Ranker | None = None
    """The fitted weights for users, for baskets, and for users when the blend is live.

    With none, the defaults hold.
    """
    member_scores: MemberScores | None = None
    """How the blend and each member scored on the validation rows of the latest fit."""
    score_scale = Scale.LOGITS

    @classmethod
    def resolve_settings(cls, settings: BlendSettings, data: Interactions) -> BlendSettings:
        members = choose_members(settings.members, settings.forwarded, data)
        network = resolved_scorer(members[0], settings.forwarded, data.with_neutral)
        for name in members[1:]:
            if name not in SIGNALS and resolved_scorer(name, {}, data.with_neutral).settings.predicts_ratings:
                raise NeuralCFError(f"The member {name} predicts ratings, and a blend only ranks.")
        return BlendSettings.around(network.settings, network.automatic, members)

    @classmethod
    def uses_item_features(cls, settings: BlendSettings) -> bool:
        return settings.forwarded.get("item_features") is not False

    @classmethod
    def unused_inputs_warning(cls, inputs: str) -> None:
        return None

    @property
    def network(self) -> Scorer[Any]:
        """The scorer of context-ncf or neumf."""
        return next(iter(self.models.values())).scorer

    @cached_property
    def pipeline(self) -> Pipeline:
        """The pipeline for users and histories."""
        signals = [signal for signal in self.signals.values() if not signal.is_for_baskets_alone]
        pipeline = Pipeline.with_defaults(
            self.log.weigher, (*self.models.values(), *signals), DEFAULT_WEIGHTS
        )
        pipeline.ranker.seen_weights[np.array(pipeline.ranker.features) == SLOW_COUNT] = REPEAT_COUNT_WEIGHT
        if self.live_ranker is not None:
            pipeline = replace(pipeline, log_end=self.data.by_user.end - 1)
        return pipeline if self.ranker is None else pipeline.with_ranker(self.ranker)

    @cached_property
    def basket_pipeline(self) -> Pipeline | None:
        """The pipeline for baskets, if the blend has the member `baskets`."""
        if "baskets" not in self.signals:
            return None
        pipeline = basket_pipeline(self.pipeline, self.signals)
        return pipeline if self.basket_ranker is None else pipeline.with_ranker(self.basket_ranker)

    # Fitting

    @property
    def validation_metric(self) -> str:
        return self.settings.forwarded["stop_on"]

    def validation_budget(self, data: Interactions) -> float:
        """Allow enough requests to fit the weights."""
        items = len(data.items)
        return items * min(max(_VALIDATION_SCORES / items, _FEWEST_REQUESTS), _MOST_REQUESTS)

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        from neuralcf.evaluation.validation import RankingValidation  # answering needs neither
        from neuralcf.models.blend import stacking

        self.models, self.signals, self.ranker, self.basket_ranker, self.live_ranker = (
            {},
            {},
            None,
            None,
            None,
        )
        self._fit_signals(data, weighed_grades(data), run)
        if not isinstance(validation, RankingValidation):
            return self._fit_models(run, None)
        of_all_events = validation.with_neutral()
        if of_all_events is not validation:
            of_all_events = of_all_events.sampled(self.validation_budget(self.data))
        best_epoch = self._fit_models(run, of_all_events)
        self.ranker, self.member_scores = stacking.fit_ranker(self.pipeline, validation, of_all_events)
        self.clear_caches()
        if validation.by == "time" and data.has_dates and (replayed := self._replay(validation.test, run)):
            self.member_scores = self.member_scores._replace(
                live=replayed.metrics, requests=replayed.requests
            )
        if self.basket_pipeline is not None:
            self.basket_ranker = stacking.fit_basket_ranker(self.basket_pipeline, validation)
            self.clear_caches()
        return best_epoch

    def _replay(self, later: Interactions, run: Run, is_refit: bool = False) -> "Replayed | None":
        """Fit the weights for fresh counts to rows that came after the log."""
        from neuralcf.evaluation.replay import Replay
        from neuralcf.models.blend.replay import fit_by_replay, fit_to_last_night
        from neuralcf.models.blend.stacking import refit_width

        k = int(self.validation_metric.partition("@")[2])
        replay = Replay(self.log.likes, later)
        width = refit_width(len(np.unique(later.user))) if is_refit else 1.0

        def live_pipeline(state: LiveState, data: Interactions) -> Pipeline:
            return self.live(state, data).pipeline

        if (replayed := fit_by_replay(replay, live_pipeline, run, k, width, is_refit)) is not None:
            self.ranker = fit_to_last_night(replay, live_pipeline, self.pipeline.ranker, run, width)
            self.live_ranker = replayed.ranker
            self.clear_caches()
        return replayed

    def _fit_models(self, run: Run, validation: Validation | None) -> int | None:
        """Train the network and then any other models. Return the network's best epoch."""
        first, *others = (name for name in self.settings.members or () if name not in SIGNALS)
        kind = scorer_class(first)
        own = kind.Settings.model_construct(**self.settings.forwarded)
        scorers = {first: kind.variant(own)(own, self.settings.automatic_in_network)}
        scorers |= {name: resolved_scorer(name, {}, self.data) for name in others}
        best_epochs = []
        for name, scorer in scorers.items():
            own_validation = validation and validation.sampled(scorer.validation_budget(self.data))
            epochs_before = len(run.epochs)
            try:
                with self._naming_epochs(name, run):
                    best_epochs.append(scorer.fit(self.data, run, own_validation))
            except KeyboardInterrupt:
                if len(run.epochs) > epochs_before:  # it holds the best state that it reached
                    self.models[name] = ModelSignal(name, scorer)
                raise
            is_network = name in NETWORKS
            self.models[name] = (ModelSignal if is_network else ModelSignal.scaled_like_a_network)(
                name, scorer
            )
        return best_epochs[0]

    def _fit_signals(self, data: Interactions, grades: tuple[str, ...], run: Run) -> None:
        """Count a log afresh for every member that is not a model."""
        log = BlendLog(data, grades, self.settings.members or ())
        run, signals = replace(run, epochs=[], progress=False), {}
        for name in log.members:
            if name in SIGNALS:
                signals[name] = SIGNALS[name].fit(log, run, self.signals)
                run.callback(None)
        self.log, self.data, self.signals = log, log.data, signals
        self.clear_caches()

    def refit(self, data: Interactions, run: Run, validation: Validation) -> None:
        """Keep the weights, and let every member learn the held-out rows too."""
        # The old tables are freed first. Text's alone are kept, as they do not depend on the rows.
        self.signals = {name: signal for name, signal in self.signals.items() if name == Text.name}
        self.clear_caches()
        for name, model in self.models.items():
            with self._naming_epochs(name, run):
                model.scorer.refit(data.with_neutral, run, validation)
        self._fit_signals(data, self.log.grades, run)

    def partial_fit(self, data: Interactions, run: Run, plan: UpdatePlan) -> Self:
        """Refit the weights to the new rows, go on training the networks, and fit other members afresh."""
        updated, plan = self.clone(), replace(plan, learned=plan.learned.with_neutral)
        if plan.later is not None:
            updated._refit_weights(plan.later, run)  # noqa: SLF001
        updated.models = {}
        scorer: Scorer[Any]
        for name, model in self.models.items():
            with self._naming_epochs(name, run):
                if isinstance(model.scorer, PartialFit):
                    scorer = model.scorer.partial_fit(data.with_neutral, run, plan)
                else:
                    scorer = type(model.scorer)(model.scorer.settings)
                    scorer.fit(data.with_neutral, run, None)
            updated.models[name] = replace(model, scorer=scorer)
        updated._fit_signals(data, self.log.grades, run)  # noqa: SLF001
        return updated

    def _refit_weights(self, later: Interactions, run: Run) -> None:
        """Move the weights towards some rows that no member has learned."""
        from neuralcf.models.blend.stacking import refit_rankers

        without_freshness = replace(self.pipeline, log_end=None)
        self.ranker, self.basket_ranker = refit_rankers(
            without_freshness, self.basket_pipeline, self.log.likes, later, run
        )
        self.clear_caches()
        if later.has_dates:
            self._replay(later, run, is_refit=True)

    def finalize(self, data: Interactions) -> None:
        for model in self.models.values():
            model.scorer.finalize(data.with_neutral)
        if self.log.likes is not data:  # Ctrl-C came before the signals had counted the held-out rows
            self._fit_signals(data, self.log.grades, Run())
        self._show_settings()

    def _show_settings(self) -> None:
        """Take the network's settings as it has left them, and list the members that have been fitted."""
        self.settings = BlendSettings.around(
            self.network.settings, frozenset(), (*self.models, *self.signals)
        )
        self.clear_caches()

    @contextmanager
    def _naming_epochs(self, model: str, run: Run) -> Iterator[None]:
        """Record a second model's epochs under stages that start with its name, such as `sasrec train`."""
        first = len(run.epochs)
        try:
            yield
        finally:
            if model != (self.settings.members or ())[0]:
                stages = ((epoch, f"{model} {epoch.stage}") for epoch in run.epochs[first:])
                run.epochs[first:] = [epoch.model_copy(update={"stage": stage}) for epoch, stage in stages]

    # Scoring

    def fold_in(self, query: Query) -> Query:
        """Return the query itself, as each member reads a history by its own means."""
        return query

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return self.pipeline(encoded, items)

    def for_lists(self) -> ScoreFunction:
        return self.pipeline.for_lists()

    def item_vectors(self) -> np.ndarray | None:
        return self.pipeline.item_vectors()

    def query_vectors(self, encoded: Query) -> np.ndarray:
        return np.hstack(list(self.pipeline.block_search(encoded).vectors.values()))

    def search(self, query: Query, index: VectorIndex) -> Search:
        return self.pipeline.search(query, index)

    def live(
        self, state: LiveState, data: Interactions, index: VectorIndex | None = None
    ) -> "LiveBlendScorer":
        from neuralcf.models.blend.live import LiveBlendScorer

        basket_ranker = None if self.basket_pipeline is None else self.basket_pipeline.ranker
        log = replace(self.log, likes=data, live=state)
        return LiveBlendScorer(self, self.pipeline, self.signals, log, self.live_ranker, basket_ranker, index)

    def for_baskets(self) -> Pipeline | None:
        return self.basket_pipeline

    @property
    def query_fields(self) -> set[str]:
        of_models = (model.scorer.query_fields for model in self.models.values())
        return set().union(*of_models, [] if self.data.time is None else ["time"])

    def attribute(self, query: Query, item: int) -> Attribution:
        return self.pipeline.attribute(query, item)

    def similarity(self, side: Side) -> ScoreFunction:
        return similarity(self.network, self.tables, side)

    def embeddings(self, side: Side) -> np.ndarray:
        assert isinstance(self.network, Embeddings)
        return self.network.embeddings(side)

    def exported_tables(self) -> ExportedTables:
        from neuralcf.models.blend.exported import exported_tables

        return exported_tables(self.pipeline)

    def ablated(self) -> dict[str, ScoreFunction]:
        names = [signal.name for signal in self.pipeline.signals if signal.name != "repeats"]
        return {name: self.pipeline.without(name).for_lists() for name in names}

    # State

    @property
    def tables(self) -> dict[str, Any]:
        """Every member's item-to-item tables, by name."""
        with_tables = (signal for signal in self.signals.values() if isinstance(signal, TableSignal))
        return {name: table for signal in with_tables for name, table in signal.tables.items()}

    def members(self) -> dict[str, Scorer[Any]]:
        of_signals = {name: one for signal in self.signals.values() for name, one in signal.scorers().items()}
        return {name: model.scorer for name, model in self.models.items()} | of_signals

    def state(self) -> Tensors:
        state = pack("grades", list(self.log.grades)) | self.pipeline.ranker.to_tensors("ranker")
        state["model_scales"] = np.array([model.scale for model in self.models.values()], np.float32)
        if self.live_ranker is not None:
            state |= self.live_ranker.to_tensors("live_ranker")
        if self.basket_pipeline is not None:
            state |= self.basket_pipeline.ranker.to_tensors("basket_ranker")
        return state | {
            name: array for signal in self.signals.values() for name, array in signal.state().items()
        }

    def load_members(self, members: dict[str, Scorer[Any]], state: Tensors, data: Interactions) -> None:
        names, grades = self.settings.members or (), tuple(unpack("grades", state))
        models, scales = (
            [name for name in names if name not in SIGNALS],
            vector(state, "model_scales", np.float32),
        )
        require(bool(names) and names[0] in NETWORKS and set(models) <= set(members), "members")
        require(len(scales) == len(models) and set(grades) <= set(grade_names(data.schema)), "grades")
        self.log, self.data = BlendLog(data, grades, names), data.with_neutral
        self.models = {
            name: ModelSignal(name, members[name], float(scales[n])) for n, name in enumerate(models)
        }
        kinds = [SIGNALS[name] for name in names if name in SIGNALS]
        require(all(kind.is_possible(data) for kind in kinds), "members")
        self.signals = {kind.name: kind.load(self.log, state, members) for kind in kinds}
        self.ranker = Ranker.from_tensors("ranker", state, self.pipeline.ranker.features)
        if self.basket_pipeline is not None:
            self.basket_ranker = Ranker.from_tensors(
                "basket_ranker", state, self.basket_pipeline.ranker.features
            )
        if "live_ranker.weights" in state:
            self.live_ranker = Ranker.from_tensors("live_ranker", state)
        self._show_settings()

    @property
    def parameter_count(self) -> int:
        of_members = sum(one.parameter_count for one in self.members().values())
        return (
            sum(table.nnz for table in self.tables.values()) + self.pipeline.ranker.weights.size + of_members
        )
