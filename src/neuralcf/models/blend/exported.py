"""A blend as it is exported: its network, and a formula for the weighted sum of its signals."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.query import Query
from neuralcf.models.blend.fusion import Fusion
from neuralcf.models.blend.signals import BEST_COUNT, LOG_FLOOR, Signals
from neuralcf.models.blend.weights import BlendWeights, gates
from neuralcf.ranking.formula import Formula, history_product, user_row
from neuralcf.ranking.protocols import Blended, Exportable, ExportedTables, HasFormula

_BLOCK_USERS = 1024


class _OfUsers(NamedTuple):
    """What is computed ahead for each user, as of the end of the log."""

    weights: np.ndarray
    histories: sparse.csr_array
    seen: sparse.csr_array
    repeats: sparse.csr_array
    """The weighted statistics of each seen item's repeats."""


def exported_tables(fusion: Fusion, weights: BlendWeights) -> ExportedTables:
    """Return the network's tables, with the formula of what `Fusion.score` adds to its logit."""
    network, signals = _exportable_network(fusion), fusion.signals
    for_seen, for_repeats = np.split(weights.for_seen[0], [len(fusion.columns)])
    users = _of_all_users(signals, weights.by_gate, for_repeats)
    seen = user_row(users.seen)
    columns = _columns(signals, users.histories, seen)
    terms = [user_row(users.weights[:, position]) * column for position, column in enumerate(columns, 1)]
    if "repeats" in signals.members:
        terms += [seen * weight * column for weight, column in zip(for_seen[1:], columns, strict=True)]
    total = sum(terms, start=user_row(users.repeats))
    return network.exported_tables()._replace(blended=Blended(users.weights[:, 0], total))


def _columns(signals: Signals, histories: sparse.csr_array, seen: Formula) -> list[Formula | np.ndarray]:
    """Return each of `signals.columns`, as `SignalBlock.features` computes them."""
    priors, affinities = signals(Query(np.zeros(1, int))).priors[0], _affinities(signals, histories)
    best, floor = min(BEST_COUNT, len(signals.data.items)), float(LOG_FLOOR)
    scaled = [values / (values - values * seen).top_mean(best).at_least(floor) for values in affinities]
    columns = [*priors, *scaled, *((values.at_least(0) / floor + 1).log() for values in affinities)]
    if new := signals.new_items:
        first, *others = (scaled[place] for place in new.text_affinities)
        columns.append(sum(others, first) * (new.mask / len(new.text_affinities)).astype(np.float32))
    return columns


def _exportable_network(fusion: Fusion) -> Exportable:
    network, *others = fusion.networks.values()
    if isinstance(network, Exportable) and not others:
        return network
    names = " and ".join(name for name, one in fusion.networks.items() if not isinstance(one, Exportable))
    raise NeuralCFError(
        f"This blend cannot be exported, as {names} cannot be.\n"
        f"Train a blend around neumf, with the setting members=auto,neumf, or use {option('model', 'neumf')}."
    )


def _affinities(signals: Signals, histories: sparse.csr_array) -> list[Formula]:
    """Return a formula for each of `signals.affinity_columns`."""
    ways = len(signals.read_histories.ways)
    formulas = [
        history_product(histories[way::ways], table)
        for way in range(ways)
        for table in signals.tables.values()
    ]
    for scorer in signals.scorers.values():
        assert isinstance(scorer, HasFormula)
        formulas.append(scorer.formula())
    return formulas


def _of_all_users(signals: Signals, by_gate: np.ndarray, for_repeats: np.ndarray) -> _OfUsers:
    def of_block(users: np.ndarray) -> _OfUsers:
        histories, shape = signals.read_histories(Query(users)), (len(users), len(signals.data.items))
        cells = histories.seen_rows, histories.seen_items
        seen = sparse.csr_array((np.ones(len(histories.seen_rows)), cells), shape)
        repeats = sparse.csr_array(shape)
        if "repeats" in signals.members:
            repeats = sparse.csr_array((histories.repeats @ for_repeats, cells), shape)
        return _OfUsers(
            gates(histories, np.zeros(len(users), bool)) @ by_gate, histories.weights, seen, repeats
        )

    count = len(signals.data.users)
    blocks = map(of_block, np.array_split(np.arange(count), count // _BLOCK_USERS + 1))
    weights, *matrices = zip(*blocks, strict=True)
    return _OfUsers(np.vstack(weights), *(sparse.vstack(parts, "csr") for parts in matrices))
