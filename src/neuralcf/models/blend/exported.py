"""A blend as it is exported: its network, and a formula for the weighted sum of its signals."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.core.threads import limit_threads, map_blocks, thread_count
from neuralcf.data.query import Query
from neuralcf.models.blend.fusion import Fusion
from neuralcf.models.blend.signals import LOG_FLOOR, Signals
from neuralcf.models.blend.weights import BlendWeights
from neuralcf.ranking.formula import Formula, history_product, user_row
from neuralcf.ranking.protocols import Blended, Exportable, ExportedTables, HasFormula


class _OfUsers(NamedTuple):
    """What is computed ahead for each user, as of the end of the log."""

    weights: np.ndarray
    scales: np.ndarray
    histories: sparse.csr_array
    repeats: sparse.csr_array
    """What each item that the user has seen gets for that."""


def exported_tables(fusion: Fusion, weights: BlendWeights) -> ExportedTables:
    """Return the network's tables, with the blend's other signals. It takes as long as a list for all."""
    network, signals = _exportable_network(fusion), fusion.signals
    users = _of_all_users(fusion, weights)
    priors = signals(Query(np.zeros(1, int))).priors[0]
    of_network, of_priors, of_scaled, of_logs = np.split(
        users.weights, np.cumsum([1, len(priors), len(signals.affinity_columns)]), axis=1
    )
    terms = [user_row(of_priors) @ priors] if len(priors) else []
    for column, affinity in enumerate(_affinities(signals, users.histories)):
        log = (affinity.relu() * float(1 / LOG_FLOOR) + 1).log()
        terms.append(affinity * user_row(of_scaled[:, column] * users.scales[:, column]))
        terms.append(log * user_row(of_logs[:, column]))
    total = sum(terms, start=user_row(users.repeats))
    return network.exported_tables()._replace(blended=Blended(of_network[:, 0], total))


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


def _of_all_users(fusion: Fusion, weights: BlendWeights) -> _OfUsers:
    users, items = fusion.signals.data.shape

    def of_block(start: int) -> _OfUsers:
        query = Query(np.arange(start, min(start + fusion.block_rows, users)))
        block, repeats = fusion.signals(query), sparse.csr_array((len(query), items))
        if "repeats" in fusion.signals.members:
            seen = block.histories.seen_rows, block.histories.seen_items
            repeats = sparse.csr_array((fusion.repeat_terms(weights, block), seen), repeats.shape)
        by_row = fusion.gates(query, block) @ weights.by_gate
        return _OfUsers(by_row, block.scales, block.histories.weights, repeats)

    threads = thread_count(None)
    with limit_threads(1):
        blocks = list(map_blocks(of_block, range(0, users, fusion.block_rows), threads))
    by_row, scales, histories, repeats = zip(*blocks, strict=True)
    return _OfUsers(
        np.vstack(by_row), np.vstack(scales), sparse.vstack(histories, "csr"), sparse.vstack(repeats, "csr")
    )
