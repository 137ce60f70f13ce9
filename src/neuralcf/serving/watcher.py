"""Keeps what is served in step with the model file and the stock lists, on a thread of its own."""

import ctypes
import gc
import threading
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from neuralcf.core.errors import NeuralCFError, collect_notices, counted, log
from neuralcf.core.threads import hold_threads
from neuralcf.io.id_lists import read_ids
from neuralcf.models.registry import load
from neuralcf.recommender.request import candidates_for
from neuralcf.serving import limits
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.replies import encodable
from neuralcf.serving.served import Served
from neuralcf.serving.warming import warm

POLL_SECONDS = 0.25
_Stamp = tuple[int, ...] | None


class Watcher:
    served: Served
    _about: dict[str, Any]

    def __init__(self, paths: Mapping[str, Path], shows_people: bool, threads: int, metrics: Metrics) -> None:
        """`paths` has the `model`, and may have an `only_file` and an `exclude_file`."""
        self._paths, self._shows_people, self._threads, self._metrics = paths, shows_people, threads, metrics
        self.problems: dict[str, str] = {}
        """Why each file that was refused was. It is replaced whole, as other threads read it."""
        self._lists: dict[str, list[str]] = {}
        self._tried: dict[str, _Stamp] = {}
        self._swaps = -1
        self._stopping = threading.Event()

    def start(self) -> None:
        """Returns once the files are loaded, or raises why they cannot be."""
        started: Future[None] = Future()
        threading.Thread(target=self._watch, args=[started], name="neuralcf-watcher", daemon=True).start()
        started.result()

    def stop(self) -> None:
        self._stopping.set()

    def info(self) -> dict[str, Any]:
        about = self._about
        return about | {"serving": about["serving"] | {"problems": self.problems, "limits": limits.STATED}}

    def _watch(self, started: Future[None]) -> None:
        try:
            self._take_up(last := self._stamps())
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        retired = None
        while not self._stopping.wait(POLL_SECONDS):
            if retired is not None:
                _release(retired)
            now, retired = self._stamps(), None
            # A file that is written in place is left alone until it has stopped changing.
            settled = {name: stamp for name, stamp in now.items() if self._tried[name] != stamp == last[name]}
            if settled:
                retired = weakref.ref(self.served.model) if "model" in settled else None
                self._take_up(settled)
                retired = None if retired and retired() is self.served.model else retired
            last = now

    def _stamps(self) -> dict[str, _Stamp]:
        return {name: _stamp(path) for name, path in self._paths.items()}

    def _take_up(self, changed: Mapping[str, _Stamp]) -> None:
        """Swap in the good ones among these files."""
        self._tried |= changed
        served, taken = None if self._swaps < 0 else self.served, []
        for name, path in self._paths.items():
            # What a line of a list means depends on the model's ids.
            if name not in changed and ("model" not in taken or _stamp(path) != self._tried[name]):
                continue
            try:
                if name == "model":
                    served = self._load(path)
                else:
                    assert served is not None
                    self._lists[name] = self._read(name, served)
                taken.append(name)
            except Exception as error:
                if self._swaps < 0:
                    raise
                self._refuse(name, error)
        if served is not None and taken:
            self._publish(served, [name for name in taken if name in changed or name in self.problems])

    def _load(self, path: Path) -> Served:
        served = Served(load(path), self._shows_people, self._threads)
        hold_threads(served.threads)
        try:
            warm(served)
        except NeuralCFError as error:
            raise NeuralCFError(f"{path} gives no lists. {error}") from None
        return served

    def _read(self, name: str, served: Served) -> list[str]:
        path, data = self._paths[name], served.model.data
        if path.exists() and not path.is_file():
            raise NeuralCFError(f"Cannot watch {path}: it is not a regular file. Save the ids in one.")
        with collect_notices():
            ids = read_ids(path, data.items, data.schema.item_col)
        if _stamp(path) != self._tried[name]:
            raise NeuralCFError(f"{path} changed while it was read. Write it elsewhere and then rename it.")
        if name == "only_file" and not (data.items.indices(ids) >= 0).any():
            raise NeuralCFError(f"{path} holds no item that the model knows, so every list would be empty.")
        return ids

    def _refuse(self, name: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, NeuralCFError) else f"{self._paths[name]}: {error!r}"
        self._metrics.note_file(name, "refused")
        self.problems = self.problems | {name: encodable(cause)}
        log.warning(f"Still serving the last good {name.replace('_', ' ')}. {cause}")

    def _publish(self, served: Served, taken: list[str]) -> None:
        items, lists = served.model.data.items, self._lists
        with collect_notices() as notices:
            stock = candidates_for(items, lists.get("only_file"), lists.get("exclude_file"))
        offered, since = len(items if stock is None else stock), datetime.now(UTC).isoformat(" ", "seconds")
        self._swaps += 1
        about = served.model.info() | {"serving": {"swaps": self._swaps, "since": since, "offered": offered}}
        for name in taken:
            self._metrics.note_file(name, "taken")
        self.problems = {name: cause for name, cause in self.problems.items() if name not in taken}
        self.served, self._about = replace(served, stock=stock), about
        if self._swaps:
            names = " and ".join(str(self._paths[name]) for name in taken)
            log.info(f"Took up {names}: {counted(offered, 'item')} on offer.")
        for notice in notices:
            log.info(notice)


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _release(model: Callable[[], object]) -> None:
    """Give a replaced model's memory back. Some hold cycles, and glibc keeps what is freed."""
    if model() is not None:
        gc.collect()
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
