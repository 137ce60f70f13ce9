"""One fit in one process: resolve the settings, validate, report, and then learn the held-out rows too."""

from typing import Any

from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.core.report import ReplayReport, TrainingReport, ValidationReport
from neuralcf.core.run import Run
from neuralcf.core.settings import RequestedSettings
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.stray_times import warn_of_stray_times
from neuralcf.evaluation.ratings import check_ratings
from neuralcf.evaluation.validation import hold_out
from neuralcf.models.popularity import TrendingScorer, TrendingSettings
from neuralcf.models.ratings import RatingScorer, every_rating
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.protocols import Composite
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.validation import Validation
from neuralcf.recommender.fitted import FittedModel, baselines_for


def usable_log(
    kind: type[Scorer[Any]], requested: RequestedSettings[Any], data: Interactions
) -> Interactions:
    """Check that a log suits the task, warn of unused inputs, and drop items that cannot be scored."""
    kind = kind.variant(requested.values)
    warn_of_stray_times(data)
    if requested.values.predicts_ratings:
        check_ratings(data)
    else:
        _check_likes(data)
    inputs = [name.replace("_", " ") for name in data.ATTRIBUTES if getattr(data, name) is not None]
    if inputs and (warning := kind.unused_inputs_warning(" or ".join(inputs))):
        warn(warning)
    if not kind.uses_content and (data.catalog.vectors is not None or data.schema.text_cols):
        warn(f"{kind.name} does not use the items' text or vectors. The default model for ranking does.")
    if not data.describes_items or scores_cold_items(kind, requested.values, data):
        return data
    return data.compact(keep_items=False)


def _check_likes(data: Interactions) -> None:
    """Refuse a log with no like, and warn of one that leaves nothing to recommend."""
    if not data.matrix.nnz:
        raise no_likes()
    if data.seen.nnz == data.shape[0] * data.shape[1] or (
        data.disliked is not None and (data.seen + data.disliked).nnz == data.shape[0] * data.shape[1]
    ):
        warn(
            "Every user has a row for every item, so their lists will be empty. If a 0 means that the user "
            f"has not had the item, leave those rows out with {option('where')}."
        )


def no_likes() -> NeuralCFError:
    """Return the error for training rows of which none is a like."""
    return NeuralCFError(
        f"No row counts as a like. Give a lower {option('min_rating')}, or {option('all_likes', True)}, "
        "or check the weights."
    )


def scores_cold_items(kind: type[Scorer[Any]], settings: Any, data: Interactions) -> bool:
    """Return whether a scorer can use what a log says about the items that have no events."""
    if kind.uses_content and (data.catalog.vectors is not None or data.schema.text_cols):
        return True
    return data.item_features is not None and kind.uses_item_features(settings)


def resolve_scorer(
    kind: type[Scorer[Any]], requested: RequestedSettings[Any], data: Interactions
) -> Scorer[Any]:
    """Return the unfitted scorer that implements the requested settings, resolved against a log."""
    kind = kind.variant(requested.values)
    data = data.with_usual_times
    data = every_rating(data) if requested.values.predicts_ratings else data
    return kind(kind.resolve_settings(requested.values, data), requested.automatic)


def for_task(algorithm: Scorer[Any]) -> Scorer[Any]:
    """Wrap a scorer in a `RatingScorer` if its task is to predict ratings."""
    return RatingScorer(algorithm) if algorithm.settings.predicts_ratings else algorithm


def validation_for(
    scorer: Scorer[Any], data: Interactions, by: str | None, run: Run, quiet: bool = False
) -> Validation | None:
    """Hold out validation rows, sampled to fit the scorer's budget. Return None if there are too few."""
    validation = hold_out(data.with_usual_times, by, run, scorer.validation_metric, quiet)
    learns_without_likes = isinstance(scorer, Composite | RatingScorer)
    if validation is not None and not learns_without_likes and not validation.train.matrix.nnz:
        if not quiet:
            log.info(
                f"No validation: holding out by {validation.by} would leave no likes to train on. Training "
                "on all rows."
            )
        return None
    return validation and validation.sampled(scorer.validation_budget(validation.train))


def fit_model(
    name: str, scorer: Scorer[Any], data: Interactions, run: Run, validation: Validation | None
) -> FittedModel:
    """Fit a scorer to a log. With a validation split, fit and score it there, and then add the rest.

    After Ctrl-C, if an epoch has ended, the result holds the best state reached and says so in its report.
    """
    usual = data.with_usual_times
    report, train = (
        TrainingReport(seed=run.seed, store=data.origin.store),
        usual if validation is None else validation.train,
    )
    try:
        if validation is not None:  # the indexes of only one of the two logs are needed at a time
            data.release_indexes()
            usual.release_indexes()
        report.half_life = _fallback_half_life(scorer, train, run, validation)
        best_epoch = scorer.fit(train, run, validation)
        if validation is not None:
            baselines = baselines_for(scorer, train, report.half_life)
            report.validation = _validation_report(scorer, baselines, validation, best_epoch)
            report.validation.replay = _replay_report(FittedModel(name, train, scorer, report), validation)
            del baselines
            train.release_indexes()
            scorer.refit(usual, run, validation)
    except KeyboardInterrupt:
        if not run.epochs:
            raise
        report.interrupted = True
    scorer.finalize(usual)
    report.epochs = run.epochs
    return FittedModel(name, data, scorer, report)


def _fallback_half_life(
    scorer: Scorer[Any], train: Interactions, run: Run, validation: Validation | None
) -> float | None:
    """Return the half-life of the `trending` fallback, or None for ratings or a log with no dates."""
    if not train.has_dates or isinstance(scorer, RatingScorer):
        return None
    trending = scorer if isinstance(scorer, TrendingScorer) else TrendingScorer(TrendingSettings())
    trending.fit(train, run, validation)
    return trending.settings.half_life


def _replay_report(model: FittedModel, validation: Validation) -> ReplayReport | None:
    """Return a blend's live score in the replay of its fit, beside its frozen score on the same requests."""
    blended = model.scorer.member_scores if isinstance(model.scorer, Composite) else None
    if blended is None or not blended.live:
        return None
    k = int(validation.metric.partition("@")[2])
    frozen = blended.requests.evaluate(
        model.for_lists(), ItemFilter.of(model.data), [k], validation.run.threads
    )
    return ReplayReport(requests=len(blended.requests), live=blended.live, frozen=frozen.means)


def _validation_report(
    scorer: Scorer[Any], baselines: dict[str, Scorer[Any]], validation: Validation, best_epoch: int | None
) -> ValidationReport:
    blended = scorer.member_scores if isinstance(scorer, Composite) else None
    return ValidationReport(
        by=validation.by,
        rows=int(validation.held_out.sum()),
        users=validation.users,
        candidates=None if validation.candidates is None else len(validation.candidates),
        metric=validation.metric,
        best_epoch=best_epoch,
        metrics=blended.whole if blended else validation.metrics(scorer),
        baselines={name: validation.metrics(baseline) for name, baseline in baselines.items()},
        members=blended.members if blended else {},
    )
