"""Convert a fitted model to the members of a file, and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.own_code import CUSTOM
from neuralcf.core.settings import RequestedSettings
from neuralcf.data.tensors import UnsoundTensors, require
from neuralcf.models.ratings import RatingScorer
from neuralcf.models.registry import ENTRY_POINT_GROUP, is_model, scorer_class
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.index import VectorIndex
from neuralcf.ranking.protocols import Composite, InnerProduct
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.storage import file
from neuralcf.recommender.storage.file import Header, Member, StoredModel
from neuralcf.recommender.storage.migrations import format_2_columns


def store(model: FittedModel, preset: str | None, requested: RequestedSettings[Any] | None) -> StoredModel:
    """Return the content of a model's file."""
    scorers = model.members
    members = {
        role: Member(scorer=scorer.name, settings=scorer.settings.model_dump(mode="json"))
        for role, scorer in scorers.items()
    }
    header = Header(
        model=model.name,
        model_id=model.model_id,
        preset=preset,
        requested=None if requested is None else requested.given_values(),
        members=members,
        columns=model.data.schema,
        training=model.report,
    )
    states = {role: scorer.state() for role, scorer in scorers.items()}
    return StoredModel(
        header, model.data, states, {name: one.to_tensors() for name, one in model.indexes.items()}
    )


def with_code(stored: StoredModel, code: dict[str, Any]) -> StoredModel:
    """Return a file's content with the user's own classes and functions in place of the word custom."""
    header = stored.header.model_copy(deep=True)
    for name, value in code.items():
        if "model" not in header.members or header.members["model"].settings.get(name) != CUSTOM:
            raise NeuralCFError(f"This model was not trained with a {name} of your own, so leave {name} out.")
        if not callable(value):
            raise NeuralCFError(f"Give {name} the class or function itself, not {value!r}.")
        header.members["model"].settings[name] = value
        header.requested = (header.requested or {}) | {name: value}
    return replace(stored, header=header)


def restore(kind: type[Scorer[Any]], stored: StoredModel) -> FittedModel:
    """Rebuild a model from its members. Raises `UnsoundTensors` or `ValidationError` if they do not fit."""
    header, data = stored.header, stored.data.with_usual_times
    require("model" in header.members and header.members["model"].scorer == kind.name, "members")
    scorer = _unloaded(kind, header.members["model"])
    if isinstance(scorer, Composite):
        names = [name for name in header.members if name != "model"]
        scorer.load_members(
            {name: _load_member(name, stored) for name in names}, stored.states["model"], data
        )
        return _fitted(stored, scorer)
    if scorer.settings.predicts_ratings:
        biases = BiasScorer()
        biases.load_state(stored.states.get("biases", {}), data)
        scorer = RatingScorer(scorer, biases)
    scorer.load_state(stored.states["model"], data)
    return _fitted(stored, scorer)


def _unloaded(kind: type[Scorer[Any]], member: Member) -> Scorer[Any]:
    settings = kind.Settings.model_validate(kind.Settings.defaults | member.settings)
    return kind.variant(settings)(settings)


def _load_member(name: str, stored: StoredModel) -> Scorer[Any]:
    member = stored.header.members[name]
    require(member.scorer == name and name != stored.header.model, "members")
    scorer = _unloaded(scorer_class(name), member)
    require(not scorer.settings.predicts_ratings, "members")
    scorer.load_state(stored.states[name], stored.data.with_usual_times.with_neutral)
    return scorer


def restore_requested(kind: type[Scorer[Any]], header: Header) -> RequestedSettings[Any] | None:
    """Return the settings that a file's user gave, if it records them."""
    require(header.preset is None or header.preset in kind.Settings.presets, "preset")
    if header.requested is None:
        return None
    try:
        return RequestedSettings.parse(kind.Settings, header.requested, header.preset, header.requested)
    except NeuralCFError as error:
        raise UnsoundTensors("the requested settings are not this model's") from error


def stored_scorer_class(path: str | Path, stored: StoredModel) -> type[Scorer[Any]]:
    """Return the scorer that a file names, which must be built in or registered."""
    members = [member.scorer for member in stored.header.members.values() if member.scorer != "biases"]
    for name in (stored.header.model, *members):
        if not is_model(name):
            raise NeuralCFError(
                f"{path} holds a model of kind {name!r}, unknown here. Upgrade neuralcf, or if it is a model "
                f"of your own, call neuralcf.register or install its {ENTRY_POINT_GROUP} entry point."
            )
    return scorer_class(stored.header.model)


@contextmanager
def refusing_misfits(path: str | Path) -> Iterator[None]:
    """Turn the errors of `restore` into the refusal of a file."""
    try:
        yield
    except (UnsoundTensors, ValidationError):
        raise file.invalid(path, "its parameters do not fit its settings") from None


def load_fitted(path: str | Path) -> FittedModel:
    """Open a model only to answer requests, with no `Recommender` around it."""
    stored = file.read(path)
    with refusing_misfits(path):
        return restore(stored_scorer_class(path, stored), stored)


def _fitted(stored: StoredModel, scorer: Scorer[Any]) -> FittedModel:
    has_trending = stored.data.has_dates and not isinstance(scorer, RatingScorer)
    require((stored.header.training.half_life is not None) == has_trending, "half_life")
    size = len(stored.data.items)
    indexes = {name: VectorIndex.from_tensors(tensors, size) for name, tensors in stored.indexes.items()}
    require(not indexes or isinstance(scorer, InnerProduct), "indexes")
    model = FittedModel(stored.header.model, stored.data, scorer, stored.header.training, indexes=indexes)
    # Format 1 stores no id. Its models have the hash that they got when they were first given one.
    model_id = stored.header.model_id or model.content_hash(
        format_2_columns(stored.header.columns.model_dump())
    )
    model.cached("model_id", lambda: model_id)
    return model
