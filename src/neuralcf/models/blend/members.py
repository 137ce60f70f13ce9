"""Which members suit a log, and how those other than the networks are fitted."""

from dataclasses import replace
from typing import Any

from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.settings import RequestedSettings
from neuralcf.core.spelling import option
from neuralcf.data.feedback import grade_names
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors, require, unpack, unpack_square
from neuralcf.models.blend import tables
from neuralcf.models.blend.baskets import has_baskets
from neuralcf.models.blend.settings import DEFAULT_MEMBERS, MEMBERS, NETWORKS
from neuralcf.models.blend.signals import TABLE_MEMBERS, TEXT_TABLES, Signals
from neuralcf.models.blend.typed_events import weighed_grades
from neuralcf.models.registry import scorer_class
from neuralcf.ranking.scorer import Scorer

MOST_EASE_ITEMS = 8000
"""Up to this size of catalogue, EASE is a member by default. It needs a dense items x items matrix."""
MOST_GRAPH_FILTER_PAIRS = 5_000_000
"""Up to this size of log, graph-filter is a member by default. Each of its lists reads the whole log."""
_NEED_TIMES = ("sasrec", "trend", "age", "next", "repeats")
_NEED_DATES = ("trend", "age")


def default_network(data: Interactions) -> str:
    """Return context-ncf for a log with times, context or features, and otherwise neumf."""
    extras = data.time, data.clock, data.context, data.item_features, data.user_features
    return "neumf" if all(extra is None for extra in extras) else "context-ncf"


def choose_members(
    requested: tuple[str, ...] | None, given: dict[str, Any], data: Interactions
) -> tuple[str, ...]:
    """Return a blend's members in order, the network first, or refuse one that the log cannot have.

    `given` has the settings for the network. Turning one of its inputs off turns the same signal off.
    """
    named = set(requested or ()) - {DEFAULT_MEMBERS}
    for name in sorted(named):
        if name in _NEED_TIMES and data.time is None:
            raise NeuralCFError(
                f"The member {name} needs times or an order. Name their column with {option('time_col')}."
            )
        if name in _NEED_DATES and data.schema.is_order:
            raise NeuralCFError(f"The member {name} needs dates, and this log has only an order.")
        if name == "baskets" and data.time is None and data.session is None:
            raise NeuralCFError(f"The member baskets needs sessions or times. Give {option('session_col')}.")
        if name == "text" and not data.catalog.has_content.any():
            raise NeuralCFError(f"The member text needs titles or vectors. Give {option('item_features')}.")
    members = set(named)
    if requested is None or DEFAULT_MEMBERS in requested:
        members |= _suitable(data) - {name for name in ("trend", "repeats") if given.get(name) is False}
    if not members & set(NETWORKS):
        members.add(default_network(data))
    return tuple(name for name in MEMBERS if name in members)


def _suitable(data: Interactions) -> set[str]:
    members = {"popular"} | ({"text"} if data.catalog.has_content.any() else set())
    if has_baskets(data):
        members.add("baskets")
    if len(data.items) <= MOST_EASE_ITEMS:
        members.add("ease")
    if data.time is not None:
        return (
            members | {"cooccurrence", "next", "repeats"} | set(() if data.schema.is_order else _NEED_DATES)
        )
    if "ease" not in members:
        members.add("graph-filter" if data.matrix.nnz <= MOST_GRAPH_FILTER_PAIRS else "cooccurrence")
    return members | {"ials"}


def resolved_member(name: str, given: dict[str, Any], data: Interactions) -> Scorer[Any]:
    """Return the unfitted scorer of a member, with its settings resolved against a log."""
    kind = scorer_class(name)
    requested = RequestedSettings.parse(kind.Settings, given)
    kind = kind.variant(requested.values)
    return kind(kind.resolve_settings(requested.values, data), requested.automatic)


def scorer_members(members: tuple[str, ...], data: Interactions) -> list[str]:
    """Return the members that are whole closed-form scorers. With times, EASE is a pruned table instead."""
    names = ("ease", "graph-filter", "ials") if data.time is None else ("graph-filter", "ials")
    return [name for name in names if name in members]


def fit_signals(
    members: tuple[str, ...], data: Interactions, run: Run, earlier: Signals | None = None
) -> Signals:
    """Fit every member but the networks. The tables of text are taken from `earlier` if they still hold."""
    run, grades = (
        replace(run, epochs=[], progress=False),
        weighed_grades(data) if earlier is None else earlier.grades,
    )
    likes, data = data, data.with_neutral
    scorers: dict[str, Scorer[Any]] = {}
    for name in scorer_members(members, data):
        scorers[name] = resolved_member(name, {}, data)
        scorers[name].fit(data, run, None)
        run.callback(None)

    found: dict[str, sparse.csr_array] = {}
    if "cooccurrence" in members:
        found["cooccurrence"] = tables.cooccurrence(data, run.threads)
    if "next" in members:
        found["after"], found["before"] = (tables.transitions(data, way, run.threads) for way in (1, -1))
    if "ease" in members and "ease" not in scorers:
        found["ease"] = tables.pruned_ease(data, run)
    if "text" in members:
        found |= _text_tables(data, run, earlier)
    return Signals(likes, members, found, scorers, grades)


def load_signals(
    members: tuple[str, ...], scorers: dict[str, Scorer[Any]], state: Tensors, data: Interactions
) -> Signals:
    """Return the signals that a model file holds, given its loaded scorers."""
    require(members == tuple(name for name in MEMBERS if name in members), "members")
    require(data.time is not None or not set(members) & set(_NEED_TIMES), "members")
    require(set(wanted := scorer_members(members, data)) <= set(scorers), "members")
    found = {
        name: unpack_square(name, state, len(data.items))
        for name in TABLE_MEMBERS
        if f"{name}.values" in state and TABLE_MEMBERS[name] != "baskets"
    }
    require(all(TABLE_MEMBERS[name] in members for name in found), "members")
    grades = tuple(unpack("grades", state))
    require(set(grades) <= set(grade_names(data.schema)), "grades")
    return Signals(data, members, found, {name: scorers[name] for name in wanted}, grades)


def _text_tables(data: Interactions, run: Run, earlier: Signals | None) -> dict[str, sparse.csr_array]:
    from neuralcf.data.features.text import item_tfidf

    catalog = data.catalog
    if earlier is not None and earlier.data.catalog is catalog:
        return {name: table for name, table in earlier.tables.items() if name in TEXT_TABLES}
    found = {}  # the weights are for the tables of the first fit, so an update adds no other
    if catalog.has_text.any() if earlier is None else "words" in earlier.tables:
        found["words"] = tables.text_cosines(item_tfidf(catalog), run.threads)
    if catalog.vectors is not None and (earlier is None or "vectors" in earlier.tables):
        found["vectors"] = tables.vector_cosines(catalog.vectors, run.threads)
    return found
