"""What a user can do with any model: train it, ask it, update it and save it."""

import time
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from neuralcf.core import settings as base
from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, warn
from neuralcf.core.report import TrainingReport, ValidationReport
from neuralcf.core.run import Run, whole_number
from neuralcf.core.threads import limit_threads
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import require
from neuralcf.data.vocabulary import as_ids
from neuralcf.evaluation.ratings import Biases, check_ratings
from neuralcf.evaluation.validation import Validation, best_half_life
from neuralcf.io.read import note_likes, read
from neuralcf.models.core import Core, S
from neuralcf.recommender import file
from neuralcf.recommender.explain import Explanation, explanation
from neuralcf.recommender.fit import Job
from neuralcf.recommender.predict import scored_table
from neuralcf.recommender.recommend import list_tables
from neuralcf.recommender.request import request_for
from neuralcf.recommender.similar import similar_tables
from neuralcf.recommender.update import next_log


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `model` is usable, and holds the best state reached."""

    def __init__(self, model: "Recommender[Any]") -> None:
        super().__init__()
        self.model = model


class Recommender(Core[S]):
    """A model. Give its settings to the constructor and its data to `fit`."""

    def __init__(self, *, preset: str | None = None, **settings: Any) -> None:
        self.settings = self._asked = self.Settings.make(settings, preset)  # type: ignore[assignment]
        self.preset = preset and preset.lower()
        self._fitted, self._given = False, set(map(base.setting_name, settings))

    def __repr__(self) -> str:
        changed = {name: value for name, value in self.settings if value != self.Settings.default(name)}
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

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
    ) -> Self:
        """Learn from every row of `data` (whatever `neuralcf.read` takes), forgetting any earlier fit.

        Rows are first held out (`validate_by`: time, last, random or row) to stop early and to score the
        model. With `validation=False`, exactly `epochs` are run on all rows.

        `workers` processes on this machine share the work, as do those that torchrun has started. A network
        writes its state to the file `checkpoint` after each epoch, and with `resume` goes on from there.
        """
        started = time.perf_counter()
        if validate_by and not validation:
            raise NeuralCFError("Give either --validate-by or --no-validation, not both.")
        if not validation and (idle := self._given & {"patience", "stop_on"}):
            warn(f"With no validation, {' and '.join(sorted(idle))} will have no effect.")
        check_device(device)
        job = Job(
            validation,
            validate_by,
            whole_number("seed", seed, 0),
            threads,
            device,
            progress,
            checkpoint,
            resume,
        )
        job.check(self, workers)
        job.run(self, self._usable(read(data, threads=threads)), workers)
        self._report.seconds = time.perf_counter() - started
        if self._report.interrupted:
            raise Interrupted(self)
        return self

    def _run(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        """Fit with settings that are resolved. After Ctrl-C, the model holds the best state reached."""
        self._fitted, self._report = False, TrainingReport(seed=run.seed)
        try:
            self._fit(data, run, validation)
        except KeyboardInterrupt:
            if not self._report.epochs:
                raise
            self._report.interrupted = True
            self._stand_on(data, self._biases if self._rates else None)
        finally:
            self._tidy()
        self._fitted = True

    def _try(self, data: Interactions, validation: Validation, half_life: float | None) -> None:
        """Learn from `validation.train` in a trial run: enough for `_scorer`, and for nothing else."""
        self.settings = self._resolve(self._asked, data)
        self._report = TrainingReport(seed=validation.run.seed, half_life=half_life)
        self._fit(data, validation.run, validation)

    def _usable(self, data: Interactions) -> Interactions:
        """Check a log against the task, and say what of it will go unused."""
        if self._rates:
            check_ratings(data)
        elif not data.matrix.nnz:
            raise NeuralCFError("No row counts as a like. Lower --min-rating, or check the weights.")
        else:
            note_likes(data)
        given = [name for name in data.ATTRIBUTES if getattr(data, name) is not None]
        if given and not self.uses_context:
            warn(f"{self.name} learns nothing from {' or '.join(given).replace('_', ' ')}. context-ncf does.")
        if data.item_features is None or self._uses_features(self._asked):
            return data
        return data.compact(keep_items=False)

    def _fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        run = replace(run, epochs=self._report.epochs)
        if validation is not None and not run.trial:
            validation.limit(self._validation_scores(validation.train))
        if data.time is not None and not self._rates:
            self._report.half_life = self._choose_half_life(data, run, validation)
        learned = data if validation is None else validation.train
        self._stand_on(learned, Biases.fit(learned, data) if self._rates else None)
        best_epoch = self._learn(learned, run, validation)
        if validation is None or run.trial:
            return
        metric = self._validation_metric()
        self._report.validation = ValidationReport(
            by=validation.by,
            rows=int(validation.held.sum()),
            users=validation.users,
            candidates=None if validation.candidates is None else len(validation.candidates),
            metric=metric,
            best_epoch=best_epoch,
            metrics=validation.metrics(self._scorer, metric),
            baselines={name: validation.metrics(score, metric) for name, score in self._baselines.items()},
        )
        self._stand_on(data, Biases.fit(data, data) if self._rates else None)
        self._learn_rest(data, run, validation)

    def _choose_half_life(self, data: Interactions, run: Run, validation: Validation | None) -> float:
        return self._report.half_life or best_half_life(data, run, validation)

    def update(
        self,
        data: Any = None,
        *,
        forget_user: Any = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "auto",
        progress: bool = False,
        **reading: Any,
    ) -> Self:
        """Learn new rows, users and items without starting over, or remove some users, or both.

        `data` is read with the model's own column names. Events that the model holds already count once.
        If this fails or is interrupted, the model is as it was.
        """
        started = time.perf_counter()
        check_device(device)
        seed = whole_number("seed", seed, 0)
        whole, before = next_log(self, data, forget_user, threads, reading)
        model = copy(self)
        model._data, model._report = whole, self._report.for_update(before.report)
        if before.changed:
            model._stand_on(whole, Biases.fit(whole, whole) if self._rates else None)
            with limit_threads(threads) as count:
                model._learn_more(
                    whole, Run(seed, count, device, progress, epochs=model._report.epochs), before
                )
            model._tidy()
        model._report.seconds = time.perf_counter() - started
        self.__dict__ = model.__dict__
        return self

    # Asking

    @property
    def data(self) -> Interactions:
        """The log that the model has learned from."""
        if not self._fitted:
            raise NeuralCFError("This model has not been trained. Call fit first, or use neuralcf.load.")
        return self._data

    def recommend(
        self,
        user: Any = None,
        *,
        history: Any = None,
        k: int = 10,
        at: Any = None,
        context: Mapping[str, Any] | None = None,
        seen: str = "exclude",
        only: Any = None,
        exclude: Any = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> pd.DataFrame:
        """The k best items for one user, several, or (by default) all.

        The columns are user, item, rank, score, source, and title where items have one. `seen` is exclude,
        include or only; `only` and `exclude` list item ids. An unknown user gets popular items. `at` is a
        date and time, or a weekday with a clock time; by default the end of the log, on no particular day.

        `history` lists item ids, oldest first: all that is known of a stranger, or one user's fresh events.
        """
        parts = list_tables(
            self,
            user,
            history=history,
            k=k,
            at=at,
            context=context,
            seen=seen,
            only=only,
            exclude=exclude,
            threads=threads,
            device=device,
        )
        return pd.concat(parts, ignore_index=True)

    def predict(self, pairs: Any, *, threads: int | None = None, **reading: Any) -> pd.DataFrame:
        """A table or file of users and items (and times and context), in order, with one column added.

        That is `predicted_rating` for a model of ratings. Otherwise it is `score`, which only orders one
        user's items, and which an unknown id does not get.
        """
        return scored_table(self, pairs, threads, reading)

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        *,
        history: Any = None,
        k: int = 5,
        at: Any = None,
        context: Mapping[str, Any] | None = None,
        threads: int | None = None,
    ) -> Explanation:
        """The k items of a user's history that lifted this item's score most, and what else did.

        `history`, `at` and `context` are as for `recommend`.
        """
        if user is not None and len(as_ids(user)) != 1:
            raise NeuralCFError("An explanation is for one user. Ask about each in turn.")
        with limit_threads(threads):
            return explanation(self, user, item, request_for(self, user, history, at, context), k)

    def similar(
        self,
        item: Any = None,
        *,
        user: Any = None,
        all_users: bool = False,
        k: int = 10,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """The k items most like one item, several, or (by default) each; or the users most like some users.

        The columns are item (or user), similar, rank, score, and the similar item's title if it has one.
        """
        return pd.concat(similar_tables(self, item, user, all_users, k, threads), ignore_index=True)

    def info(self) -> dict[str, Any]:
        """What the model holds and how it was trained, as plain values."""
        data = self.data
        return {
            "model": self.name,
            "preset": self.preset,
            **data.sizes,
            "shortlist": self._shortlist,
            "parameters": self._parameter_count(),
            "settings": self.settings.model_dump(mode="json"),
            "columns": data.schema.model_dump(mode="json"),
            **self._report.model_dump(mode="json"),
        }

    def _parameter_count(self) -> int:
        return sum(array.size for array in self._state().values())

    # Saving

    def save(self, path: str | Path) -> None:
        """Write one file that `neuralcf.load` can open alone. It holds every user's history."""
        header = file.Header(
            model=self.name,
            preset=self.preset,
            settings=self.settings.model_dump(mode="json"),
            columns=self.data.schema,
            training=self._report,
        )
        file.write(
            path, header, self.data, self._state() | (self._biases.to_tensors() if self._rates else {})
        )

    def export(self, path: str | Path) -> dict[str, Any]:
        """Write an ONNX file with the model's ids, and return what it holds. It needs the `onnx` extra."""
        from neuralcf.recommender.export.export import export  # here, since that folder builds on this one

        return export(self, path)

    @classmethod
    def _from_file(cls, header: file.Header, data: Interactions, state: file.Tensors) -> Self:
        model = cls()
        model.settings = model._asked = cls.Settings.model_validate(cls.Settings.defaults | header.settings)  # type: ignore[assignment]
        model.preset, model._report, model._fitted = header.preset, header.training, True
        require(model._rates <= (data.rating is not None), "ratings")
        require((header.training.half_life is None) == (data.time is None or model._rates), "half_life")
        model._stand_on(data, Biases.from_tensors(state, data.shape) if model._rates else None)
        model._restore({name: array for name, array in state.items() if not name.startswith("ratings.")})
        return model
