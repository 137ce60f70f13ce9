"""A model's embeddings, with their ids."""

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.ranking.protocols import Embeddings, Side
from neuralcf.recommender.fitted import FittedModel


def vector_table(model: FittedModel, side: Side) -> pd.DataFrame:
    """Return a row for each user or for each item, indexed by id, with a column for each dimension."""
    if not isinstance(model.algorithm, Embeddings):
        raise NeuralCFError(
            f"{model.name} has no embeddings. Train the default model, "
            f"or another such as {option('model', 'ials')}."
        )
    data = model.data
    rows = np.flatnonzero(~data.is_guest) if side == "user" else np.arange(len(data.items))
    ids = (data.users if side == "user" else data.items).ids[rows]
    return pd.DataFrame(model.algorithm.embeddings(side)[rows], pd.Index(ids, dtype="str", name=side))
