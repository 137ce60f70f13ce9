"""The paths of three edges by which a graph model's score reaches an item."""

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.ranking.protocols import Paths


def paths_to(data: Interactions, query: Query, item: int) -> Paths:
    """Return every path from a query's one user, through one of their items and another user, to an item.

    A path's weight is the product of its edges' weights, each 1 / sqrt(the product of its ends' degrees).
    """
    history = query.interactions(data.matrix).indices
    neighbours = np.setdiff1d(data.by_item[[item]].indices, query.users[0])
    their_items, via = data.matrix[neighbours], history[history != item]
    rows, columns = their_items[:, via].nonzero()
    ends = np.sqrt(float(len(history)) * data.popularity[item])
    weights = 1 / (ends * data.popularity[via[columns]] * np.diff(their_items.indptr)[rows])
    return Paths(via[columns], neighbours[rows], weights)
