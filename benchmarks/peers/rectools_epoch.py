"""Time one training epoch of RecTools' SASRec: rectools_epoch.py LOG JOB. Prints the CPU seconds.

LOG is a CSV file of user, item and position. JOB is JSON: RecTools' own settings as `config`, and `batches`
to time only that many and scale up. It runs on one thread.
"""

import json
import sys
import time

import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

log, job = pd.read_csv(sys.argv[1]), json.loads(sys.argv[2])
ends: list[float] = []


class Stopwatch(Callback):
    def on_train_batch_end(self, *_: object) -> None:
        ends.append(time.process_time())


def trainer() -> Trainer:
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": False}
    batches = job.get("batches")
    return Trainer(
        max_epochs=1,
        limit_train_batches=batches and batches + 1,
        accelerator="cpu",
        callbacks=[Stopwatch()],
        logger=False,
        **quiet,
    )


torch.set_num_threads(1)
seed_everything(0, verbose=False)
events = pd.DataFrame(
    {
        Columns.User: log["user"],
        Columns.Item: log["item"],
        Columns.Weight: 1.0,
        Columns.Datetime: pd.to_datetime(log["position"], unit="s"),
    }
)
model = SASRecModel(get_trainer_func=trainer, **job["config"]).fit(Dataset.construct(events))
batches_in_all = log["user"].nunique() / model.batch_size
print(json.dumps((ends[-1] - ends[0]) / (len(ends) - 1) * batches_in_all))  # the first batch only warms up
