"""A shop adds its margin to the blend, as one more member. docs/blend.md walks through it.

Run it with `python examples/margin.py`.
"""

from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import neuralcf


@neuralcf.register
class Margin(neuralcf.Scorer):
    """Each item's margin, as a share of its price."""

    name = "margin"
    personalised = False  # it has a score for any request, a cold user's too
    blend_weight = 2.0  # users do not buy for the margin, so a fitted weight would be about 0

    def fit(self, data, run, validation):
        margins = pd.read_csv("margins.csv", dtype={"item": str}).set_index("item")["margin"]
        self.data, self.margins = data, margins.reindex(data.items.ids).fillna(0).to_numpy(np.float32)

    def score_all(self, query):
        return np.tile(self.margins, (len(query), 1))

    def state(self):
        return {"margins": self.margins}

    def load_state(self, state, data):
        self.data, self.margins = data, state["margins"]


if __name__ == "__main__":
    log = neuralcf.read("demo")
    shares = np.random.default_rng(0).uniform(0.05, 0.6, len(log.items))
    margins = pd.Series(shares, pd.Index(log.items.ids, name="item"), name="margin")
    with TemporaryDirectory() as folder, chdir(folder):
        margins.to_csv("margins.csv")
        model = neuralcf.train(log, "blend", settings={"members": "auto,neumf,margin", "epochs": 2})
    print(f"The mean margin of all items: {margins.mean():.3f}")
    print(f"The mean margin of the listed items: {margins[model.recommend()['item']].mean():.3f}")
