"""A model of your own, from outside the package. docs/developing.md walks through it.

Run it with `python examples/cooccurrence.py`.
"""

import numpy as np
from pydantic import Field

import neuralcf


@neuralcf.register
class Cooccurrence(neuralcf.Scorer):
    """Items that share users with the history, with popular items damped."""

    name = "cooccurrence"

    class Settings(neuralcf.Scorer.Settings):
        damping: float = Field(0.5, ge=0, le=1, description="Counts are divided by this power of popularity.")

    def fit(self, data, run, validation):
        counts = (data.matrix.T @ data.matrix).toarray()
        np.fill_diagonal(counts, 0)
        self.data = data
        self.weights = (counts / data.popularity.clip(1) ** self.settings.damping).astype(np.float32)

    def score_all(self, query):
        return query.interactions(self.data.matrix) @ self.weights

    def fold_in(self, query):
        return query  # nothing is learned for each user, so a cold user's history is scored like any other

    def state(self):
        return {"weights": self.weights}

    def load_state(self, state, data):
        self.data, self.weights = data, state["weights"]


if __name__ == "__main__":
    train, test = neuralcf.split(neuralcf.read("demo"))
    model = neuralcf.train(train, "cooccurrence", settings={"damping": 0.3})
    print(model.recommend("u1", k=3))
    print(f"NDCG@10: {neuralcf.evaluate(model, test).metrics['ndcg@10']:.3f}")
