"""Two weeks of a generated trial, so that the demo's page has results to show."""

import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from neuralcf.io.datasets.generated import demo_log
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.recommender import Recommender
from neuralcf.recommender.request import Request
from neuralcf.store import open_store
from neuralcf.store.rows import ARMS, ServedList, StoredEvent, new_list_id
from neuralcf.trials.design import TRENDING, Trial
from neuralcf.trials.opponent import trending_control

_DAYS, _VISITORS = 14, 2000
_PLACES = {"home (generated)": 10, "sidebar (generated)": 4}


def add_generated_traffic(model: Recommender[Any], location: Path) -> None:
    """Write the lists and clicks of a trial against trending.

    Each visitor is a guest who stands for a viewer of the generated log. They may click a film that this
    viewer watched after the model's rows, and more often near the top.
    """
    random, trial = np.random.default_rng(0), Trial(TRENDING)
    models = dict(zip(ARMS, (model.fitted, trending_control(model.fitted)), strict=True))
    ranked = {arm: next(Executor(own).recommend(Request())) for arm, own in models.items()}
    watched = demo_log().groupby("user")["item"].agg(set)
    viewers = ranked[ARMS[0]].subjects
    served, clicks = [], []
    for number, ago in enumerate(np.sort(random.uniform(60, _DAYS * 86_400, _VISITORS))[::-1]):
        when, row = int((time.time() - ago) * 1e6), int(random.integers(len(viewers)))
        session, placement = f"generated-{number}", str(random.choice(list(_PLACES)))
        arm, list_id = trial.arm(session), new_list_id(when)
        items = [item for item, _, _ in ranked[arm].entries(row)[: _PLACES[placement]]]
        made_by = models[arm].model_id, ranked[arm].source(row)
        served.append(ServedList(list_id, when, None, session, placement, trial.id, arm, *made_by, items))
        clicks += [
            StoredEvent(item, None, session, None, when + 1, list_id=list_id)
            for place, item in enumerate(items)
            if item in watched[viewers[row]] and random.random() < 1 / np.log2(place + 2)
        ]
    with closing(open_store(location)) as store:
        store.lists.note_trial(
            trial.id, asdict(trial), model.fitted.data.schema.model_dump_json(), served[0].time
        )
        store.lists.add(served, len(model.fitted.data.items))
        store.add_events([clicks])
