"""Load the model file and the files of items, and reload them on a background thread when they change."""

import ctypes
import gc
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuralcf.core.errors import NeuralCFError, StoreUnavailable, collect_notices, counted, log
from neuralcf.core.files import Fingerprint, fingerprint
from neuralcf.core.spelling import embedded
from neuralcf.core.threads import pin_thread_limits
from neuralcf.data.interactions import Interactions
from neuralcf.io.id_lists import read_ids
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.fitted import LIST_INDEX, FittedModel
from neuralcf.recommender.item_table import ItemTable
from neuralcf.recommender.load import load
from neuralcf.recommender.request import Request
from neuralcf.serving import limits
from neuralcf.serving.encoding import escape_surrogates
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.search import SearchIndex, build_search_indexes
from neuralcf.serving.sharing import shared
from neuralcf.serving.state import ServerState
from neuralcf.serving.warmup import warm_up, warm_up_live
from neuralcf.trials.design import TRENDING, Trial
from neuralcf.trials.opponent import trending_control

if TYPE_CHECKING:
    from neuralcf.serving.store_link import StoreLink

POLL_SECONDS = 0.25
_LARGE_CATALOGUE = 100_000
"""With fewer items than this, or with an index, a second thread costs more than it saves."""


class Reloader:
    """Keeps `state` in step with the files. When a new file is bad, the last good one stays in use.

    `paths` must have the key `model`, first, and may have `against`, `only_file`, `exclude_file` and
    `item_features`.
    """

    state: ServerState
    _info: dict[str, Any]

    def __init__(
        self,
        paths: Mapping[str, Path],
        has_page: bool,
        threads: int,
        metrics: Metrics,
        image_col: str | None,
        first_exclude_file: Fingerprint,
        link: "StoreLink | None" = None,
        trial: Trial | None = None,
        workers_lock: str | None = None,
    ) -> None:
        self._link, self._trial, self._workers_lock = link, trial, workers_lock
        self._paths = paths
        self._has_page = has_page
        self._threads = threads
        self._metrics = metrics
        self._image_col = image_col
        self._first_exclude_file = first_exclude_file
        self._images: dict[str, str] = {}
        self.problems: dict[str, str] = {}
        """The reason for each file that is refused. It is replaced whole, as other threads read it."""
        self._stock_lists: dict[str, list[str]] = {}
        self._item_table: Interactions | None = None
        self._attempted: dict[str, Fingerprint] = {}
        """Each file's fingerprint when it was last loaded or refused."""
        self._fields_asked: set[str] = set()
        self._waits_for_store = False
        """Whether a new model could not be taken up only because the store was down."""
        self._swaps = 0
        self._stopping = threading.Event()

    def start(self) -> None:
        """Start the thread, and return once it has loaded the files. Raise its error if it cannot."""
        started: Future[None] = Future()
        threading.Thread(target=self._run, args=[started], name="neuralcf-reload", daemon=True).start()
        started.result()

    def stop(self) -> None:
        self._stopping.set()

    def info(self) -> dict[str, Any]:
        """Return the document of GET /info."""
        info, problems, state = self._info, self.problems, self.state
        serving = info["serving"] | {"limits": limits.REPORTED}
        if state.link is not None and state.follower is not None:
            problems = problems | ({"store": state.link.problem} if state.link.problem else {})
            serving |= {"store": state.follower.info(), "offered": state.follower.memory.offered}
        if state.trial is not None and state.opponent is not None:
            serving["trial"] = {
                "id": state.trial.id,
                **asdict(state.trial),
                "model_id": state.opponent.model.model_id,
            }
        return info | {"serving": serving | {"problems": problems}}

    def _run(self, started: Future[None]) -> None:
        try:
            self._load_all()
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        self._poll()

    def _load_all(self) -> None:
        """Load every file for the first time. Any error ends the start-up."""
        self._attempted = self._fingerprints()
        state = self._load_model(None)
        for name in self._paths:
            if name == "against":
                state = self._load_opponent(state)
            elif name != "model":
                self._load_beside_model(name, state)
        self._publish(state, list(self._paths))
        _trim_heap()

    def _poll(self) -> None:
        """Reload the files that change, until stopped."""
        previous = dict(self._attempted)
        replaced_scorer: weakref.ref[Any] | None = None
        while not self._stopping.wait(POLL_SECONDS):
            self._metrics.refresh()
            if replaced_scorer is not None:  # its last requests have had one interval to finish
                _free_memory(replaced_scorer)
            if self._waits_for_store and self._link is not None and self._link.problem is None:
                self._waits_for_store = False
                self._attempted |= dict.fromkeys({"model", "against"} & set(self.problems))
            current = self._fingerprints()
            # A file that is written in place is left alone until it has stopped changing.
            changed = {
                name: now
                for name, now in current.items()
                if now != self._attempted[name] and now == previous[name]
            }
            old_scorer = weakref.ref(self.state.model.algorithm)
            if changed:
                self._reload(changed)
            replaced_scorer = None if old_scorer() is self.state.model.algorithm else old_scorer
            previous = current

    def _fingerprints(self) -> dict[str, Fingerprint]:
        return {name: fingerprint(path) for name, path in self._paths.items()}

    def _reload(self, changed: Mapping[str, Fingerprint]) -> None:
        """Swap in those of the changed files that are good, and record why the others are not."""
        self._attempted |= changed
        state = self.state
        loaded: list[str] = []
        for name, path in self._paths.items():
            # What a line of a stock list means depends on the model's ids, so a new model reads it again.
            read_again = (
                "model" in loaded and name != "against" and fingerprint(path) == self._attempted[name]
            )
            if name not in changed and not read_again:
                continue
            try:
                if name == "model":
                    state = self._load_model(state.opponent)
                elif name == "against":
                    state = self._load_opponent(state)
                else:
                    self._load_beside_model(name, state)
                loaded.append(name)
            except Exception as error:
                self._record_problem(name, error)
                self._waits_for_store |= isinstance(error, StoreUnavailable)
        if loaded:
            self._swaps += 1
            self._publish(state, [name for name in loaded if name in changed or name in self.problems])

    def _load_model(self, opponent: ServerState | None) -> ServerState:
        """Return a state with the model loaded and warmed up, and no stock lists yet."""
        path = self._paths["model"]
        model, preset = self._shared_model("model")
        search_indexes = build_search_indexes(model.data) if self._has_page else {}
        state = self._warm_state(model, path, search_indexes)
        if self._trial is not None and self._trial.against == TRENDING:
            opponent = self._warm_state(trending_control(model), path)
        return replace(state, preset=preset, trial=self._trial, opponent=opponent)

    def _load_opponent(self, state: ServerState) -> ServerState:
        """Return a state with the opponent's file loaded and warmed up."""
        path, (model, _) = self._paths["against"], self._shared_model("against")
        if model.data.items.indices(state.model.data.items.ids).max() < 0:
            raise NeuralCFError(f"{path} shares no item with the model, so it is of another log.")
        return replace(state, opponent=self._warm_state(model, path))

    def _shared_model(self, name: str) -> tuple[FittedModel, str | None]:
        """Return a file's model and its preset. Workers share the arrays that warming it up derives, too."""
        path = self._paths[name]

        def load_for_all() -> tuple[FittedModel, str | None]:
            model = load(path)
            if self._workers_lock is not None:
                self._warm_up(ServerState(Executor(model.fitted, 1)), path)
            return model.fitted, model.preset

        return shared(f"{name} {self._attempted[name]}", load_for_all, self._workers_lock)

    def _warm_up(self, state: ServerState, path: Path) -> None:
        pin_thread_limits(state.executor.threads or 1)
        try:
            warm_up(state, self._fields_asked)
        except NeuralCFError as error:
            raise NeuralCFError(f"{path} gives no lists. {embedded(error)}") from None

    def _warm_state(
        self, model: FittedModel, path: Path, search_indexes: Mapping[str, SearchIndex] | None = None
    ) -> ServerState:
        """Return the state of one model, which follows the store if there is one."""
        is_slow = len(model.data.items) >= _LARGE_CATALOGUE and model.index(LIST_INDEX) is None
        threads = self._threads if is_slow else 1
        state = ServerState(Executor(model, threads), search_indexes=search_indexes or {})
        self._warm_up(state, path)
        if self._link is None:
            return state
        from neuralcf.recommender.live.follower import Follower

        warm_up_live(state)
        with self._link.watching():
            follower = Follower(model, self._link.store)
        return replace(state, link=self._link, follower=follower)

    def _load_beside_model(self, name: str, state: ServerState) -> None:
        """Read a stock list or the item table, and keep it if it is good."""
        path, data = self._paths[name], state.model.data
        if path.exists() and not path.is_file():
            raise NeuralCFError(f"Cannot watch {path}: it is not a regular file. Save its content in one.")
        if name == "exclude_file" and self._exclusions_were_lost(path):
            raise NeuralCFError(
                f"{path} has no bytes, as after a failed export. To exclude nothing, write one blank line."
            )
        with collect_notices():
            table, images = self._read_item_table(path, data) if name == "item_features" else (None, {})
            ids = [] if table is not None else read_ids(path, data.items, data.schema.item_col)
        if fingerprint(path) != self._attempted[name]:
            raise NeuralCFError(f"{path} changed while it was read. Write it elsewhere and then rename it.")
        known = data.items.indices(ids) >= 0 if state.follower is None else state.follower.knows(ids)
        if name == "only_file" and not known.any():
            raise NeuralCFError(f"{path} holds no item that the model knows, so every list would be empty.")
        if table is None:
            self._stock_lists[name] = ids
        elif table.item_features is None and not images:
            raise NeuralCFError(f"{path} has no column that a filter could read, such as a price.")
        else:
            self._item_table, self._images = table, images

    def _read_item_table(self, path: Path, data: Interactions) -> tuple[Interactions, dict[str, str]]:
        """Return an item table, and the address of each item's picture."""
        from neuralcf.io.feature_tables import read_item_texts  # the readers are slow to import
        from neuralcf.io.read import read_item_table

        table = read_item_table(data, threads=1, item_features=path)
        return table, read_item_texts(path, self._image_col, data) if self._image_col else {}

    def _exclusions_were_lost(self, path: Path) -> bool:
        """Return whether a file with no bytes has taken the place of the excluded items."""
        # A worker that replaces a dead one has no last list, so it can only tell that the file has changed.
        had_items = self._stock_lists.get("exclude_file", fingerprint(path) != self._first_exclude_file)
        return bool(had_items) and path.is_file() and not path.stat().st_size

    def _table_for(self, state: ServerState) -> ItemTable | None:
        if self._item_table is None or self._item_table.item_features is None:
            return None
        catalog = state.model.data.catalog.with_latest_table(self._item_table.catalog)
        return ItemTable(catalog, self._item_table.schema.item_features)

    def _share_files(self, state: ServerState, table: Interactions | None) -> None:
        """Give a trial's opponent the model's stock lists and item table, so that both arms obey the same."""
        if state.opponent is None or (follower := state.opponent.follower) is None:
            return
        data, lists = state.model.data, self._stock_lists
        if table is None and follower.model.data is not data:
            latest = data.catalog.latest_table
            features = data.catalog.features if latest is None else latest
            formats = data.schema.item_features | data.schema.item_table
            if features is not None:
                table = data.with_catalog(replace(data.catalog, features=features)).with_schema(
                    item_features=formats
                )
        with follower.lock:
            follower.memory.use_files(lists.get("only_file"), lists.get("exclude_file"), table)

    def _record_problem(self, name: str, error: Exception) -> None:
        """Report a refused file in the metrics, in GET /info and in the log."""
        cause = str(error) if isinstance(error, NeuralCFError) else f"{self._paths[name]}: {error!r}"
        self._metrics.record_file_load(name, "refused")
        self.problems = self.problems | {name: escape_surrogates(cause)}
        kind = "opponent" if name == "against" else name.replace("_", " ")
        log.warning(f"Still serving the last good {kind}. {embedded(cause)}")

    def _publish(self, state: ServerState, loaded: list[str]) -> None:
        """Apply the stock lists to `state` and make it current. `loaded` names the files that are new."""
        items, lists = state.model.data.items, self._stock_lists
        with collect_notices() as notices:
            wanted = Request(only=lists.get("only_file"), exclude=lists.get("exclude_file"))
            stock = Executor(state.model).resolver.candidates(wanted)
        offered = len(items if stock is None else stock)
        since = datetime.now(UTC).isoformat(" ", "seconds")
        info = state.model.info(state.preset)
        info["serving"] = {"swaps": self._swaps, "since": since, "offered": offered}
        for name in loaded:
            self._metrics.record_file_load(name, "taken")
        self.problems = {name: cause for name, cause in self.problems.items() if name not in loaded}
        executor = Executor(
            state.model, state.executor.threads, stock=stock, item_table=self._table_for(state)
        )
        if state.follower is not None:
            table = None if executor.resolver.item_table is state.model.item_table else self._item_table
            with state.follower.lock:
                state.follower.memory.use_files(lists.get("only_file"), lists.get("exclude_file"), table)
                state.follower.memory.executor()  # so that no request waits for it to be built
            self._share_files(state, table)
            offered = state.follower.memory.offered
            notices = []  # an item that the model lacks may come through the store
        self.state = replace(
            state,
            executor=executor,
            images=self._images,
            fields_asked=self._fields_asked,
            metrics=self._metrics,
        )
        self._info = info
        last_event = datetime.fromisoformat(info["last_event"]).timestamp() if info["last_event"] else 0
        self._metrics.record_model(info["model_id"], last_event)
        if self._swaps:
            names = " and ".join(str(self._paths[name]) for name in loaded)
            log.info(f"Took up {names}: {counted(offered, 'item')} on offer.")
        for notice in notices:
            log.info(notice)


def _free_memory(scorer: weakref.ref[Any]) -> None:
    """Give a replaced model's memory back. Some scorers hold cycles, which only the collector frees."""
    if scorer() is not None:
        gc.collect()
    _trim_heap()


def _trim_heap() -> None:
    """Return freed memory to the system, which glibc would otherwise keep."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
