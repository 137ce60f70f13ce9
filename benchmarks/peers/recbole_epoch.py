"""Time one training epoch of a RecBole model: recbole_epoch.py FOLDER JOB. Prints the seconds.

FOLDER/log/log.inter holds the pairs. JOB is JSON: `model`, RecBole's own settings as `config`, and
`batches` to time only that many and scale up.
"""

# ruff: noqa: SLF001 (RecBole has no public way to train for one epoch)

import json
import os
import sys
import time
from itertools import islice

folder, job = sys.argv[1], json.loads(sys.argv[2])
del sys.argv[1:]  # RecBole reads its settings from there too
os.chdir(folder)

from recbole.config import Config  # noqa: E402
from recbole.data import create_dataset, data_preparation  # noqa: E402
from recbole.utils import get_model, get_trainer, init_seed  # noqa: E402

all_for_training = {"split": {"RS": [1, 0, 0]}, "order": "RO", "group_by": "none", "mode": "full"}
settings = {"data_path": ".", "use_gpu": False, "eval_args": all_for_training} | job["config"]
config = Config(model=job["model"], dataset="log", config_dict=settings)
init_seed(0, reproducibility=True)
loader = data_preparation(config, create_dataset(config))[0]
model = get_model(job["model"])(config, loader._dataset)
trainer = get_trainer(config["MODEL_TYPE"], job["model"])(config, model)

batches = min(job.get("batches") or len(loader), len(loader))
if batches < len(loader):
    trainer._train_epoch(islice(loader, 2), 0)  # so that warming up is not scaled up too
started = time.perf_counter()
trainer._train_epoch(islice(loader, batches), 0)
print(json.dumps((time.perf_counter() - started) * len(loader) / batches))
