"""A blend as it is exported: its network, and a formula for the weighted sum of its other signals."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.query import Query
from neuralcf.models.blend.signals.affinity import ModelAffinity, TableSignal
from neuralcf.models.blend.signals.base import ItemSignal
from neuralcf.models.blend.signals.repeats import Repeats
from neuralcf.pipeline.constants import AFFINITY_FLOOR, BEST_COUNT
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.pipeline.signal import Signal
from neuralcf.ranking.formula import Formula, history_product, user_row
from neuralcf.ranking.protocols import Blended, Exportable, ExportedTables, HasFormula

_BLOCK_USERS = 1024


class _OfUsers(NamedTuple):
    """Each user's weights and histories, computed ahead as of the end of the log."""

    weights: np.ndarray
    seen: sparse.csr_array
    repeats: sparse.csr_array
    """The weighted statistics of each seen item's repeats."""
    histories: list[sparse.csr_array]
    """The user's items under each weighting."""


def exported_tables(pipeline: Pipeline) -> ExportedTables:
    """Return the network's tables, with the formula of what the pipeline adds to the network's score."""
    network, users = _exportable_network(pipeline), _of_all_users(pipeline)
    seen, total = user_row(users.seen), user_row(users.repeats)
    for signal, columns in pipeline.columns.items():
        for column, feature in enumerate(_features(signal, pipeline, users.histories, seen), columns.start):
            total += user_row(users.weights[:, column]) * feature
            if seen_weight := pipeline.ranker.seen_weights[column]:
                total += seen * seen_weight * feature
    return network.exported_tables()._replace(blended=Blended(users.weights[:, 0], total))


def _features(
    signal: Signal, pipeline: Pipeline, histories: list[sparse.csr_array], seen: Formula
) -> list[Formula | np.ndarray]:
    """Return a signal's features as `values` computes them. The network and repeats are added apart."""

    def scaled_and_logs(affinities: list[Formula]) -> list[Formula]:
        count = min(BEST_COUNT, len(pipeline.weigher.data.items))
        scaled = [one / (one - one * seen).top_mean(count).at_least(AFFINITY_FLOOR) for one in affinities]
        return [*scaled, *((one.at_least(0) / AFFINITY_FLOOR + 1).log() for one in affinities)]

    features: list[Formula | np.ndarray] = []
    if isinstance(signal, ItemSignal):
        features += list(signal.snapshots(pipeline.block(Query(np.zeros(1, int))))[0][0])
    elif isinstance(signal, ModelAffinity):
        assert isinstance(signal.scorer, HasFormula)
        features += scaled_and_logs([signal.scorer.formula()])
    elif isinstance(signal, TableSignal):
        for table in signal.tables.values():
            own = scaled_and_logs([history_product(history, table) for history in histories])
            share = (signal.log.is_new / len(histories)).astype(np.float32)
            features += [*own, *[sum(own[1 : len(histories)], own[0]) * share] * signal.favours_new_items]
    return features


def _exportable_network(pipeline: Pipeline) -> Exportable:
    first, *others = pipeline.models.values()
    if isinstance(first.scorer, Exportable) and not others:
        return first.scorer
    unfit = [model.name for model in others] if isinstance(first.scorer, Exportable) else [first.name]
    raise NeuralCFError(
        f"This blend cannot be exported, as {' and '.join(unfit)} cannot be within one.\n"
        f"Train a blend around neumf, with the setting members=auto,neumf, or use {option('model', 'neumf')}."
    )


def _of_all_users(pipeline: Pipeline) -> _OfUsers:
    def of_block(users: np.ndarray) -> tuple[np.ndarray, list[sparse.csr_array]]:
        block = pipeline.block(Query(users))
        histories, repeats = block.histories, np.zeros(len(block.histories.seen_items))
        for signal, columns in pipeline.columns.items():
            if isinstance(signal, Repeats):
                repeats = pipeline.ranker.seen_weights[columns] @ signal.of_seen(histories)
        cells, shape = (histories.seen_rows, histories.seen_items), (len(users), histories.catalog_size)
        weighted = histories.matrix
        weighted.eliminate_zeros()
        matrices = [sparse.csr_array((values, cells), shape) for values in (np.ones(len(repeats)), repeats)]
        matrices += [weighted[top : top + len(users)] for top in range(0, weighted.shape[0], len(users))]
        return pipeline.set_shares(block) @ pipeline.ranker.weights, matrices

    count = len(pipeline.weigher.data.users)
    weights, parts = zip(
        *map(of_block, np.array_split(np.arange(count), count // _BLOCK_USERS + 1)), strict=True
    )
    seen, repeats, *histories = (sparse.vstack(blocks, "csr") for blocks in zip(*parts, strict=True))
    return _OfUsers(np.vstack(weights), seen, repeats, histories)
