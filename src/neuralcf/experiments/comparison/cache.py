"""The cache of finished runs: plain arrays and JSON, under a hash of everything that decides a result."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.access import PRIVATE
from neuralcf.core.device import chosen_gpu
from neuralcf.core.errors import NeuralCFError, warn
from neuralcf.core.files import atomic_write
from neuralcf.core.own_code import own_code
from neuralcf.data.tensors import pack, unpack
from neuralcf.data.vocabulary import Vocabulary
from neuralcf.experiments.comparison.protocol import Protocol
from neuralcf.experiments.comparison.run_result import RunRecord, RunResult, cutoffs
from neuralcf.io.lists import read_negatives
from neuralcf.models.closed_form import ClosedFormScorer
from neuralcf.recommender.fit import resolve_scorer
from neuralcf.recommender.recommender import Recommender

_IN_MEMORY_ONLY = "outside-"
"""Marks the key of a model from outside the package, whose code may change without our knowing."""
_PACKAGE = Path(__file__).parents[2]
_UNHASHED_SOURCE = ("cli/", "experiments/comparison/report/", "experiments/papers/")
"""The source that cannot change a run's result, so that editing it leaves the cache valid."""


def cache_folder() -> Path:
    """Return the folder that NEURALCF_CACHE names, or else one in the user's cache folder."""
    if folder := os.environ.get("NEURALCF_CACHE"):
        return Path(folder).expanduser()
    import pooch

    return Path(pooch.os_cache("neuralcf")) / "runs"


def protocol_key(protocol: Protocol, device: str) -> str:
    """Return a hash of the source, the data, the rules and the kind of device of a comparison's runs."""
    split, sampled = protocol.split, protocol.sampled
    negatives = list(read_negatives(sampled).items()) if isinstance(sampled, str | Path) else str(sampled)
    content = split.train.digest, split.test.digest, split.train.catalog.text_digest
    rules = split.by, protocol.predicts_ratings, protocol.seen, negatives, protocol.seed, protocol.replay
    return _digest(_source_digest(), content, rules, "cuda" if chosen_gpu(device) else "cpu")


def run_key(model: Recommender[Any], protocol: Protocol, shared_key: str) -> str:
    """Return the cache key of an unfitted model's run. `shared_key` is the protocol's `protocol_key`.

    The key holds the resolved settings, so giving a setting the value that it would have had anyway makes no
    new run. It holds the requested settings instead for a model that tries other values for a setting left
    open, and where a model may drop some of the catalogue before it derives its settings.
    """
    data = protocol.split.train
    kind = model.scorer_class
    as_requested = issubclass(kind, ClosedFormScorer) or kind.uses_context or data.describes_items
    settings = model.settings if as_requested else resolve_scorer(kind, model.requested, data).settings
    key = _digest(shared_key, model.name, settings.model_dump(mode="json"), cutoffs(model, protocol))
    if code := own_code(settings):
        return _IN_MEMORY_ONLY + _digest(key, {name: id(value) for name, value in code.items()})
    return key if kind.__module__.startswith("neuralcf.") else _IN_MEMORY_ONLY + key


class RunCache:
    """Holds results in memory and in a folder. With no folder, it only stops one job from repeating a run.

    A file outlives the log, so it holds no user's id: only positions among `users`, the test rows' users.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._writable = True
        self._results: dict[str, RunResult] = {}

    def get(self, key: str, users: Vocabulary) -> RunResult | None:
        """Return a run's result, or None if it must be run, as when its file is missing or damaged."""
        if key in self._results or self._folder is None:
            return self._results.get(key)
        try:
            with (self._folder / f"{key}.npz").open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
            scored = pd.Index(users.ids[arrays["users"]], name="user")
            per_user = pd.DataFrame(arrays["values"], scored, unpack("metrics", arrays))
            record = RunRecord.model_validate_json(arrays["record"].tobytes())
            record = _with_users_renamed(record, lambda position: users.ids[int(position)])
        except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error):
            return None
        self._results[key] = RunResult(record, per_user)
        return self._results[key]

    def put(self, key: str, result: RunResult, users: Vocabulary) -> None:
        """Store a run's result. If the folder cannot be written, warn once and go on in memory."""
        self._results[key] = result
        if self._folder is None or not self._writable or key.startswith(_IN_MEMORY_ONLY):
            return
        record = _with_users_renamed(result.record, lambda user: str(users.indices([user])[0]))
        arrays: dict[str, Any] = {
            "values": result.per_user.to_numpy(),
            "record": np.frombuffer(record.model_dump_json().encode(), np.uint8),
            "users": users.indices(result.per_user.index.to_numpy()),
            **pack("metrics", result.per_user.columns.tolist()),
        }
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_write(self._folder / f"{key}.npz", PRIVATE) as temporary:
                np.savez_compressed(temporary, **arrays)
        except (OSError, NeuralCFError):
            self._writable = False
            warn(f"Cannot keep results in {self._folder}. Set NEURALCF_CACHE to a writable folder.")


def _with_users_renamed(record: RunRecord, rename: Callable[[str], str]) -> RunRecord:
    """Return a record whose sample users have other names."""
    lists = {rename(user): items for user, items in record.lists.items()}
    ratings = {rename(user): rated for user, rated in record.ratings.items()}
    return record.model_copy(update={"lists": lists, "ratings": ratings})


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


@cache
def _source_digest() -> str:
    """Return a hash of the package's source, so that a change to the code invalidates every run."""
    files = {path.relative_to(_PACKAGE).as_posix(): path for path in _PACKAGE.rglob("*.py")}
    return _digest(
        {
            name: path.read_text("utf-8")
            for name, path in files.items()
            if not name.startswith(_UNHASHED_SOURCE)
        }
    )
