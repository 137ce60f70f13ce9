"""`Recommender`, the public interface of every model. It holds the ids and the log, and saves the file.

Modules that read tables or train are imported inside the methods that need them, so that loading a model is
quick.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

from neuralcf.core import settings as base
from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.files import MODEL_KEY, check_replaceable
from neuralcf.core.locks import locked
from neuralcf.core.own_code import own_code
from neuralcf.core.run import Run, whole_number
from neuralcf.core.settings import RequestedSettings
from neuralcf.core.spelling import option
from neuralcf.core.threads import limit_threads
from neuralcf.data.guests import with_guests_apart
from neuralcf.data.interactions import Interactions
from neuralcf.ranking.scorer import S, Scorer
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.explain import Explanation
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.notebook import model_html
from neuralcf.recommender.ranked import as_table
from neuralcf.recommender.request import Request
from neuralcf.recommender.signature import settings_docstring, settings_signature
from neuralcf.recommender.storage import file, members

if TYPE_CHECKING:
    import pandas as pd

    from neuralcf.recommender.gate import Verdict
    from neuralcf.recommender.update import MergedLog


class Interrupted(KeyboardInterrupt):
    """Raised by Ctrl-C during training. Its `model` is usable, and holds the best state reached."""

    def __init__(self, model: Recommender[Any]) -> None:
        super().__init__()
        self.model = model


class Recommender(Generic[S]):
    """The base class of every model. Give its settings to the constructor, and its data to `fit`.

    Args:
        preset: The name of a group of settings to start from. "paper" has those of the model's paper.
        **settings: The model's settings. `help` on a model's own class lists them.

    Example:
        >>> model = neuralcf.NeuMF(factors=32).fit("purchases.csv")
        >>> model.recommend("12347", k=5)
        >>> model.save("shop.ncf")
    """

    name: ClassVar[str]
    Settings: ClassVar[type[base.Settings]]
    scorer_class: ClassVar[type[Scorer[Any]]]

    settings: S
    """The model's settings. After `fit`, those left at None hold the values chosen from the data."""
    preset: str | None
    verdict: Verdict | None = None
    """The results of the gate's checks in the latest fit or update, or None if the gate did not run."""
    _has_forgotten = False
    """Whether users were forgotten since the model was last saved, so that side files may still hold them."""

    def __init__(self, *, preset: str | None = None, **settings: Any) -> None:
        requested: RequestedSettings[Any] = RequestedSettings.parse(self.Settings, settings, preset)
        self.settings, self.preset = requested.values, requested.preset
        self._requested: RequestedSettings[Any] | None = requested
        self._fitted: FittedModel | None = None
        self._files: dict[Path, str] = {}
        """The `model_id` that each file held when this model was loaded from it or saved to it."""

    def __init_subclass__(cls) -> None:
        """Let a subclass with a constructor of its own show that, and not the settings of its base."""
        super().__init_subclass__()
        if "__init__" in vars(cls) and "__signature__" not in vars(cls):
            cls.__signature__ = None  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        changed = {name: value for name, value in self.settings if value != self.Settings.default(name)}
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    def _repr_html_(self) -> str:
        return model_html(type(self).__name__, self.settings, self._fitted)

    @property
    def data(self) -> Interactions:
        """The log that the model was trained on, with the rows of any updates."""
        return self.fitted.cached("guests apart", lambda: with_guests_apart(self.fitted.data))

    # Training

    def fit(
        self,
        data: Any,
        *,
        validation: bool = True,
        validate_by: str | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "auto",
        progress: bool = False,
        workers: int | None = None,
        checkpoint: str | Path | None = None,
        resume: bool = False,
        gate: str | Path | Recommender[Any] | None = None,
    ) -> Self:
        """Train the model on a log, replacing any earlier training.

        Some rows are first held out as validation rows, for early stopping and to score the model. The model
        then learns those rows too. If training fails, the model is left unchanged.

        Args:
            data: The log: a path, a table or anything else that `neuralcf.read` takes, or the result of
                `read`.
            validation: Whether to hold out validation rows. If False, a network trains on all rows for
                exactly the setting `epochs`.
            validate_by: Which rows to hold out: "time", "last", "random" or "row". `neuralcf.split` describes
                them and the default.
            seed: The random seed. The same seed gives the same model.
            threads: The maximum number of threads. By default, one for each CPU.
            device: Where a network is trained: "cpu", "cuda", "cuda:N", or "auto" for a GPU if one works.
            progress: Whether to show progress on standard error.
            workers: The number of processes on this machine that share the training. Leave it out under
                torchrun.
            checkpoint: A file to which a network writes its state after each epoch. If the file is from a run
                with the same data and settings, training resumes from it.
            resume: Whether to raise an error, instead of starting over, if the checkpoint is from a different
                run.
            gate: The model in service, or its file. The new model is checked against it: its log must be
                complete, and it must not be clearly less accurate.

        Returns:
            The model itself.

        Raises:
            Rejected: The new model failed a check of `gate`.

        Example:
            >>> model = neuralcf.EASE().fit("purchases.csv", validate_by="last")
        """
        from neuralcf.io.options import preset_reading
        from neuralcf.io.read import read_log
        from neuralcf.recommender.fit import usable_log
        from neuralcf.recommender.gate import judge
        from neuralcf.recommender.job import FitJob

        job = FitJob(
            kind=self.scorer_class,
            requested=self.requested,
            validation=validation,
            validate_by=validate_by,
            seed=seed,
            threads=threads,
            device=device,
            progress=progress,
            workers=workers,
            checkpoint=checkpoint,
            resume=resume,
        )
        job.check()  # it imports PyTorch, which is no part of the training time
        started = time.perf_counter()
        live = _live_model(gate)
        fitted = job.run(
            usable_log(
                job.kind, job.requested, read_log(data, threads=threads, **preset_reading(self.preset))
            )
        )
        verdict = None
        if live is not None and not fitted.report.interrupted:
            verdict = judge(
                live, fitted.data, replace(job, checkpoint=None, resume=False, progress=False).run_quietly
            )
        fitted.report.seconds = time.perf_counter() - started
        self._accept(fitted, job.requested, verdict)
        self._files = {}
        if fitted.report.interrupted:
            raise Interrupted(self)
        return self

    def update(
        self,
        data: Any = None,
        *,
        store: str | Path | None = None,
        forget_user: Any = None,
        gate: bool | str | Path | Recommender[Any] | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "auto",
        progress: bool = False,
        **reading: Any,
    ) -> Self:
        """Learn new events, users and items without training from scratch, or forget users, or do both.

        If the update fails or is interrupted, the model is left unchanged. If the gate rejects the new rows,
        the users in `forget_user` are still forgotten.

        Args:
            data: A log of new events. It is read with the column names, `where` and minimum counts that the
                model was trained with. Events that the model already holds are skipped. With no `data`, the
                option `item_features` replaces the item table, and nothing is trained.
            store: A live server's SQLite file or postgresql:// URL. The model learns the store's new events
                and items, and drops the users and items that were deleted there. The users in `forget_user`
                are deleted from the store too.
            forget_user: One user's id, or several, whose events and embeddings are to be removed.
            gate: Which checks the updated model must pass. By default, the new rows must not look like a
                broken export. True also compares accuracy with the model before the update. Another model, or
                its file, adds every check against that model. False skips all checks.
            seed: The random seed.
            threads: The maximum number of threads.
            device: Where a network is trained, as for `fit`.
            progress: Whether to show progress on standard error.
            **reading: Any option of `neuralcf.read`, such as `user_col`.

        Returns:
            The model itself.

        Raises:
            Rejected: The updated model failed a check of the gate.

        Example:
            >>> neuralcf.load("shop.ncf").update("today.csv", forget_user="12347").save("shop.ncf")
        """
        from neuralcf.recommender.update import merge_log, read_changes, update_model

        started = time.perf_counter()
        check_device(device)
        seed = whole_number("seed", seed, 0)
        changes = read_changes(
            self.fitted, data, forget_user, threads, reading, self._files, store is not None
        )
        if store is not None:
            from neuralcf.recommender.store_learning import changes_with_store

            changes = changes_with_store(self.fitted, changes, store, forget_user)
        merged = merge_log(self.fitted, changes)
        requested = self.requested  # for a file of format 1, it can only be inferred from the log as it was
        with limit_threads(threads) as count:
            fitted = update_model(self.fitted, merged, Run(seed, count, device, progress))
            verdict = _judge_update(self.fitted, merged, gate, Run(seed, count, device))
            if changes.forgotten_ids and verdict is not None and verdict.failures:
                forgetting = merge_log(self.fitted, changes._replace(new=None, table=None, stored=None))
                self._accept(update_model(self.fitted, forgetting, Run(seed, count, device)), requested, None)
        self._has_forgotten |= bool(changes.forgotten_ids)
        fitted.report.seconds = time.perf_counter() - started
        self._accept(fitted, requested, verdict)
        return self

    # Asking

    def recommend(
        self,
        user: Any = None,
        *,
        history: Any = None,
        basket: Any = None,
        k: int = 10,
        at: Any = None,
        context: Mapping[str, Any] | None = None,
        seen: str = "exclude",
        only: Any = None,
        exclude: Any = None,
        filter: str | Iterable[str] | None = None,
        max_per: Mapping[str, int] | str | Iterable[str] | None = None,
        diversity: float = 0.0,
        exclude_pairs: Any = None,
        pin: Any = None,
        boost: Mapping[str, float] | str | Iterable[str] | None = None,
        offset: int = 0,
        avoid_shown: bool = False,
        threads: int | None = None,
        device: str = "auto",
    ) -> pd.DataFrame:
        """List the best items for users, for a visitor's history, or for a cart.

        An unknown user gets popular items, with a warning.

        Args:
            user: One user's id or several. With no `user`, `history` or `basket`, every user gets a list.
            history: The item ids of a visitor whom the model does not know, oldest first. With one `user`,
                they are added to that user's history. An entry may be a dict with an `item`, and optionally
                an `event` type, a `rating` and a `time`.
            basket: The item ids in the visitor's cart. The list then holds items that go with them. It works
                with one `user` or with none.
            k: The number of items in each list. A list is shorter if too few items are allowed.
            at: The time to recommend for: a date and time, or a weekday and time such as "Sat 20:00". By
                default it is the end of the log, on no particular weekday.
            context: The values of the context columns that the model was trained with, such as `{"device":
                "phone"}`.
            seen: What to do with the items in a user's history: "exclude" leaves them out, "include" ranks
                them with the rest, and "only" lists nothing else.
            only: The ids of the only items that may be listed.
            exclude: The ids of items to leave out.
            filter: A condition on a column of the item table, such as "price<5", or a list of conditions. An
                item is listed only if it meets them all.
            max_per: The maximum number of items in a list that may share a value in a column of the item
                table, such as `{"brand": 2}`.
            diversity: How strongly to prefer items that differ from those higher in the list, from 0 to 1.
            exclude_pairs: The (user, item) pairs to leave out, as a table, a file or a list.
            pin: The ids of items to put at the top of the list, in this order. An item that is unknown, or
                that another rule excludes, is skipped.
            boost: Moves the items that meet a condition up or down, by multiplying their odds by a factor.
                Give "category=news:2", a list of such texts, or `{"category=news": 2}`.
            offset: The number of top items to skip, to get a later page of the list.
            avoid_shown: Whether to move down the items that the user was recently shown and ignored. It works
                only in `Live` with a store.
            threads: The maximum number of threads.
            device: Where to rank: "cpu", "cuda", "cuda:N" or "auto".

        Returns:
            A pandas table with a row for each listed item. Its columns are `user`, `item`, `rank` (from 1),
            `score`, `source`, and `title` if items have titles. `source` is "popular" for a list that is not
            personalised.

        Example:
            >>> model.recommend(["12347", "12348"], k=5)
            >>> model.recommend(history=["85123A", "22423"], at="Sat 20:00")
            >>> model.recommend(basket=["22697", "22699"], filter="price<5")
        """
        request = Request(
            user=user,
            history=history,
            basket=basket,
            k=k,
            at=at,
            context=context,
            seen=seen,
            only=only,
            exclude=exclude,
            filter=filter,
            max_per=max_per,
            diversity=diversity,
            exclude_pairs=exclude_pairs,
            pin=pin,
            boost=boost,
            offset=offset,
            avoid_shown=avoid_shown,
        )
        return as_table(Executor(self.fitted, threads, device).recommend(request))

    def predict(self, pairs: Any, *, threads: int | None = None, **reading: Any) -> pd.DataFrame:
        """Score given pairs of a user and an item.

        Args:
            pairs: A table or a file of users and items, and optionally times and context.
            threads: The maximum number of threads.
            **reading: Any option of `neuralcf.read`, such as `user_col`.

        Returns:
            The same rows in the same order, with one more column. A model that predicts ratings adds
            `predicted_rating`. Any other adds `score`, which can be compared only among one user's items, and
            which is NaN for an unknown user or item.

        Example:
            >>> model.predict(pd.DataFrame({"user": ["12347"], "item": ["22423"]}))
        """
        from neuralcf.recommender.tables import scored_table

        return scored_table(Executor(self.fitted, threads), pairs, reading)

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        *,
        history: Any = None,
        basket: Any = None,
        k: int = 5,
        at: Any = None,
        context: Mapping[str, Any] | None = None,
        threads: int | None = None,
    ) -> Explanation:
        """Say what counts for and against an item, with the counts from the log behind each cause.

        Args:
            user: One user's id. It may be left out if there is a history.
            item: The id of the item to explain.
            k: The maximum number of reasons.
            history: A visitor's item ids, oldest first, as for `recommend`.
            basket: The item ids in the visitor's cart.
            at: The time of the request, as for `recommend`.
            context: The values of the model's context columns.
            threads: The maximum number of threads.

        Returns:
            The score, with its `summary` and `causes`, and the `signals`, `reasons`, `inputs` and `paths`
            from which they are made. An empty history gets the reasons for a stranger.

        Example:
            >>> model.explain("12347", "22423").summary
        """
        request = Request(user=user, history=history, basket=basket, k=k, at=at, context=context)
        return Executor(self.fitted, threads).explain(item, request)

    def similar(
        self,
        item: Any = None,
        *,
        user: Any = None,
        all_users: bool = False,
        k: int = 10,
        only: Any = None,
        exclude: Any = None,
        filter: str | Iterable[str] | None = None,
        max_per: Mapping[str, int] | str | Iterable[str] | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """List the k items most similar to some items, or the users most similar to some users.

        Args:
            item: One item's id or several. By default, every item.
            user: One user's id or several, to list similar users instead.
            all_users: Whether to list similar users for every user.
            k: The number of entries in each list.
            only: The ids of the only items that may be listed.
            exclude: The ids of items to leave out.
            filter: Conditions that a listed item must meet, as for `recommend`.
            max_per: Limits on the listed items that share a value, as for `recommend`.
            threads: The maximum number of threads.

        Returns:
            A pandas table with the columns `item` (or `user`), `similar`, `rank`, `score`, and `title` if
            items have titles.

        Example:
            >>> model.similar("22423", k=5)
        """
        if (item is not None) + (user is not None) + all_users > 1:
            raise NeuralCFError("Ask about items or about users, one at a time.")
        request = Request(k=k, only=only, exclude=exclude, filter=filter, max_per=max_per)
        executor = Executor(self.fitted, threads)
        if user is not None or all_users:
            return as_table(executor.similar("user", user, request))
        return as_table(executor.similar("item", item, request))

    def audience(
        self,
        item: Any,
        *,
        k: int = 10,
        at: Any = None,
        context: Mapping[str, Any] | None = None,
        seen: str = "exclude",
        threads: int | None = None,
    ) -> pd.DataFrame:
        """List the users who are most likely to want an item, such as the recipients of a campaign.

        Args:
            item: One item's id or several. The default model can also find the audience of an item that has
                text and no events.
            k: The number of users to list for each item.
            seen: What to do with the users whose history has the item: "exclude", "include" or "only".
            at: The time of the request, as for `recommend`.
            context: The values of the model's context columns.
            threads: The maximum number of threads.

        Returns:
            A pandas table with the columns `item`, `user`, `rank` and `score`. Unlike those of `recommend`,
            the scores can be compared between users.

        Example:
            >>> model.audience("22423", k=500)
        """
        request = Request(k=k, at=at, context=context, seen=seen)
        return as_table(Executor(self.fitted, threads).audience(item, request))

    def item_vectors(self) -> pd.DataFrame:
        """Return the items' embeddings. A blend gives those of its network.

        Returns:
            A table with a row for each item, indexed by id, and a column for each dimension.

        Example:
            >>> model.item_vectors().loc["22423"]
        """
        from neuralcf.recommender.tables import vector_table

        return vector_table(self.fitted, "item")

    def user_vectors(self) -> pd.DataFrame:
        """Return the users' embeddings, as of the end of the log.

        Returns:
            A table like that of `item_vectors`, with a row for each user.

        Example:
            >>> model.user_vectors().to_numpy()
        """
        from neuralcf.recommender.tables import vector_table

        return vector_table(self.fitted, "user")

    def info(self) -> dict[str, Any]:
        """Describe the model's data, settings and training.

        Returns:
            The dict that `neuralcf info MODEL --json` prints.

        Example:
            >>> model.info()["validation"]["metrics"]["ndcg@10"]
        """
        return self.fitted.info(self.preset)

    # Saving

    def save(self, path: str | Path) -> None:
        """Save the model as one file, which `neuralcf.load` opens.

        The file holds every user's history. A new file is therefore no more readable than the log's files
        were, and is private if the log did not come from a file. If users were forgotten, saving also deletes
        the checkpoint and the other files beside the model that still held them.

        Args:
            path: The file to write. An existing model file is replaced atomically. Saving is refused if the
                path holds another kind of file, or if another process has replaced it since this model was
                loaded from it and updated.

        Example:
            >>> model.save("shop.ncf")
        """
        from neuralcf.recommender.forgetting import delete_side_files

        stored, target = members.store(self.fitted, self.preset, self._requested), Path(path).resolve()
        check_replaceable(path, MODEL_KEY)
        with locked(path):
            was, now = self._files.get(target), file.stored_id(path)
            if was and now and was != self.fitted.model_id and now not in (was, self.fitted.model_id):
                raise NeuralCFError(
                    f"{path} has changed since this model was loaded, so saving would undo that change. "
                    "Load it again, and repeat the update."
                )
            file.write(path, stored)
            if self._has_forgotten and (forgotten := self.fitted.report.forgotten):
                paths = {*self._files, target, Path(path).absolute()}
                delete_side_files(sorted(paths), forgotten, spared=paths)
        self._files, self._has_forgotten = self._files | {target: self.fitted.model_id}, False

    def export(self, path: str | Path) -> dict[str, Any]:
        """Export the model as an ONNX file that holds its user and item ids. It needs the `onnx` extra.

        Args:
            path: The file to write, whose name ends in .onnx.

        Returns:
            A dict with the model's name and task, and the file's numbers of users, items and bytes.

        Example:
            >>> model.export("shop.onnx")
        """
        from neuralcf.recommender.export.export import export

        return export(self.fitted, path)

    def to_module(self) -> Any:
        """Return a copy of the trained network as a PyTorch module: one of `neuralcf.nn`, or your own.

        Returns:
            The module, in evaluation mode. Its indices are those of `data.users` and `data.items`.

        Example:
            >>> network = neuralcf.NeuMF().fit("purchases.csv").to_module()
        """
        scorer: Any = self.fitted.algorithm
        if not getattr(scorer.settings, "of_network", ()):
            raise NeuralCFError(f"neuralcf.nn has no module for {self.name}.")
        if self.fitted.data.is_guest[: len(self.data.users)].any():
            raise NeuralCFError(
                "Cannot make a module: this model's guests are numbered among its users, so the module's "
                "user indices would not match data.users."
            )
        return scorer.learner("Making a module").to_module()

    # For the rest of this package. These are no part of the stable interface.

    @property
    def fitted(self) -> FittedModel:
        """The result of the latest fit or update."""
        if self._fitted is None:
            raise NeuralCFError("This model has not been trained. Call fit first, or use neuralcf.load.")
        return self._fitted

    @property
    def requested(self) -> RequestedSettings[Any]:
        """The settings as the user gave them, from which each fit starts."""
        from neuralcf.recommender.storage.requested import infer_requested

        return self._requested or infer_requested(self.scorer_class, self.fitted, self.preset)

    def restore(self, stored: file.StoredModel, path: str | Path | None = None) -> None:
        """Replace this model's state with that of a stored model."""
        fitted = members.restore(self.scorer_class, stored)
        if path is not None:
            self._files = {Path(path).resolve(): fitted.model_id}
        self._requested = members.restore_requested(self.scorer_class, stored.header)
        self.preset = stored.header.preset
        self._install(fitted)

    def _accept(
        self, fitted: FittedModel, requested: RequestedSettings[Any], verdict: Verdict | None
    ) -> None:
        """Install the result of a fit or an update. If it failed the gate, raise `Rejected` with a copy."""
        from neuralcf.recommender.gate import Rejected

        if verdict is not None and verdict.failures:
            rejected = copy(self)
            rejected._accept(fitted, requested, None)  # noqa: SLF001
            raise Rejected(rejected, verdict)
        self._requested, self.verdict = requested, verdict
        self._install(fitted)

    def _install(self, fitted: FittedModel) -> None:
        self._fitted, self.settings = fitted, fitted.settings  # type: ignore[assignment]

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a fitted model as the content of its file, which has no caches and no PyTorch objects."""
        stored = self._fitted and members.store(self._fitted, self.preset, self._requested)
        is_generated = type(self) is recommender_class(self.scorer_class)
        kind = self.scorer_class if is_generated else type(self)
        return _unpickle, (kind, vars(self) | {"_fitted": None}, stored)


def _judge_update(
    model: FittedModel, merged: MergedLog, gate: bool | str | Path | Recommender[Any] | None, run: Run
) -> Verdict | None:
    """Check an update against the model that it started from, and then any other that `gate` names."""
    from neuralcf.recommender.gate import judge
    from neuralcf.recommender.update import updated_with

    changes = merged.changes
    # A server has checked a store's events one by one, so alone they meet the gate only if it is asked for.
    has_input = changes.new is not None or changes.table is not None or (gate and changes.stored is not None)
    if gate is False or not has_input:
        return None
    live, added = model if gate is True else _live_model(gate), merged.report.new_events
    if live is None or live.model_id != model.model_id:
        verdict = judge(model, merged.data, None, changes.forgotten, added, changes.removed_items)
        if live is None or verdict.failures:
            return verdict
        added = 0  # another model may have held those rows all along
    fit_to = partial(updated_with, model, merged, live, run)
    return judge(live, merged.data, fit_to, changes.forgotten, added, changes.removed_items)


def _live_model(gate: str | Path | Recommender[Any] | None) -> FittedModel | None:
    """Return the model that the gate compares with, or None if its file does not exist yet."""
    if gate is None:
        return None
    if isinstance(gate, Recommender):
        return gate.fitted
    if not isinstance(gate, str | Path):
        raise NeuralCFError(f"Give {option('gate')} the model in service, or its file.")
    if not Path(gate).exists():
        log.info(f"There is no {gate} yet, so the gate has nothing to compare with.")
        return None
    return members.load_fitted(gate)


def _unpickle(kind: type, attributes: dict[str, Any], stored: file.StoredModel | None) -> Recommender[Any]:
    public_class: Any = recommender_class(kind) if issubclass(kind, Scorer) else kind
    model = object.__new__(public_class)
    vars(model).update(attributes)
    if stored is not None:
        model.restore(members.with_code(stored, own_code(model.settings)))
    return model


@cache
def recommender_class(scorer: type[Scorer[Any]]) -> type[Recommender[Any]]:
    """Return the thin subclass of `Recommender` for a scorer: `NeuMF` for `NeuMFScorer`."""
    class_name = scorer.__name__.removesuffix("Scorer") or scorer.__name__
    attributes = {
        "name": scorer.name,
        "Settings": scorer.Settings,
        "scorer_class": scorer,
        "__module__": "neuralcf",
        "__doc__": settings_docstring(scorer, class_name),
        "__signature__": settings_signature(scorer),
    }
    return type(class_name, (Recommender,), attributes)
