"""Finished runs, kept as plain arrays and JSON under a hash of all that decides their result."""

import hashlib
import json
import os
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.device import choose_device
from neuralcf.core.errors import NeuralCFError, warn
from neuralcf.core.files import atomic_write
from neuralcf.data.tensors import pack, unpack
from neuralcf.experiments.comparison.protocol import Contest
from neuralcf.experiments.comparison.run_result import Outcome, Record, lengths
from neuralcf.io.negatives import read_negatives
from neuralcf.models.closed_form import Solved
from neuralcf.recommender.recommender import Recommender

_PACKAGE = Path(__file__).parents[2]
_NOT_OF_A_RUN = ("cli/", "experiments/comparison/report/", "experiments/papers/")


def cache_folder() -> Path:
    """NEURALCF_CACHE, or else a folder in the user's cache folder."""
    if folder := os.environ.get("NEURALCF_CACHE"):
        return Path(folder).expanduser()
    import pooch

    return Path(pooch.os_cache("neuralcf")) / "runs"


def contest_key(contest: Contest, device: str) -> str:
    parts, sampled = contest.parts, contest.sampled
    negatives = list(read_negatives(sampled).items()) if isinstance(sampled, str | Path) else str(sampled)
    content = parts.train.digest, parts.test.digest
    rules = parts.by, contest.rates, contest.seen, negatives, contest.seed
    return _digest(_source(), content, rules, choose_device(device).type)


def run_key(model: Recommender[Any], contest: Contest, of_contest: str) -> str:
    """A setting that is given the value that it would have had anyway makes no new run.

    That does not hold for the models that try other values for a setting left open, nor where a model
    may leave out some of the catalogue before it derives its settings.
    """
    data = contest.parts.train
    as_given = isinstance(model, Solved) or model.uses_context or data.item_features is not None
    settings = model.settings if as_given else model._resolve(model.settings, data)
    return _digest(of_contest, model.name, settings.model_dump(mode="json"), lengths(model, contest))


class Cache:
    """With no folder, it only keeps a run from happening twice in one job."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._writable = folder, True
        self._held: dict[str, Outcome] = {}

    def get(self, key: str) -> Outcome | None:
        """A file that is missing or damaged is a run still to do."""
        if key in self._held or self._folder is None:
            return self._held.get(key)
        try:
            with (self._folder / f"{key}.npz").open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
            users = pd.Index(unpack("users", arrays), name="user")
            per_user = pd.DataFrame(arrays["values"], users, unpack("metrics", arrays))
            self._held[key] = Outcome(Record.model_validate_json(arrays["record"].tobytes()), per_user)
        except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error):
            return None
        return self._held[key]

    def put(self, key: str, outcome: Outcome) -> None:
        self._held[key] = outcome
        if self._folder is None or not self._writable:
            return
        per_user, record = outcome.per_user, outcome.record.model_dump_json().encode()
        arrays: dict[str, Any] = {"values": per_user.to_numpy(), "record": np.frombuffer(record, np.uint8)}
        arrays |= pack("users", per_user.index.tolist()) | pack("metrics", per_user.columns.tolist())
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_write(self._folder / f"{key}.npz") as temporary:
                np.savez_compressed(temporary, **arrays)
        except (OSError, NeuralCFError):
            self._writable = False
            warn(f"Cannot keep results in {self._folder}. Set NEURALCF_CACHE to a writable folder.")


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


@cache
def _source() -> str:
    files = {path.relative_to(_PACKAGE).as_posix(): path for path in _PACKAGE.rglob("*.py")}
    return _digest(
        {name: path.read_text("utf-8") for name, path in files.items() if not name.startswith(_NOT_OF_A_RUN)}
    )
