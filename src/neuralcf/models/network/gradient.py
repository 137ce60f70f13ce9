"""How a network is fitted: pre-training, early stopping, finishing on all rows, and updates."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from neuralcf.core import device as devices
from neuralcf.core.errors import counted
from neuralcf.core.resources import require_memory
from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.models.network.replay import Replay
from neuralcf.models.network.scorer import G, NetworkScorer
from neuralcf.models.ratings import RatingScale
from neuralcf.nn.network import Network
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.protocols import UpdatePlan
from neuralcf.ranking.validation import Validation
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import POOL_ROWS, Examples
from neuralcf.training.device_batches import DeviceExamples
from neuralcf.training.early_stopping import EarlyStopping
from neuralcf.training.loop import train_stage
from neuralcf.training.settings import GradientSettings, rows_per_batch
from neuralcf.training.step import Step
from neuralcf.training.trainer import Trainer

FINISH_SHARE = 0.25
"""The finishing passes over all rows take this share of the examples that training took to its best epoch."""
FINISH_LR_SCALE = 0.25
"""They start at this share of the learning rates."""
_WHOLE_PASS_SHARE = 0.3
_UPDATE_PASSES, _UPDATE_BATCHES, _UPDATE_LR_SCALE = 4, 2, 0.5
_SMALL_UPDATE = 1 / 16  # of a batch
_VALIDATION_SHARE = 0.15
_FEW_USERS, _FEW_USERS_TOLERANCE = 100, 3.0  # standard errors
_SHARED_NEGATIVE_COST = 1 / 32  # against a negative of a row's own
_COPIES_IN_TRAINING = 5  # the parameters, their gradient, Adam's two moments, and the best state
_INIT_STREAM = 102


class Pretraining(NamedTuple):
    """A simpler scorer whose network is trained first, to start this one's from."""

    stage: str
    scorer: "GradientScorer[Any]"
    early_stopping: bool = True


class GradientScorer(NetworkScorer[G]):
    """A scorer that is trained by gradient descent. A subclass supplies the network and resolves settings."""

    distributes = True
    scores_per_sample: ClassVar[float] = 8
    """How many scores can be computed and ranked in the time of training on one labelled pair."""
    by_event: ClassVar[bool] = False
    """Whether it learns to rank from each event, with its time and context, and not from distinct pairs."""

    _trainer: Trainer | None = None
    """From `fit` to `refit` alone, so that the finishing passes go on with the optimiser's moments."""
    _best_epoch: int | None = None

    # What a subclass may change

    def make_step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        """Return what computes a batch's loss and gradients."""
        return AutogradStep(network, settings)

    def make_examples(self, data: Interactions, settings: GradientSettings, device: torch.device) -> Examples:
        """Return the training examples of a log, which are batched on the GPU where they can be."""
        examples = Examples(data, settings, self.by_event, data.rating if settings.predicts_ratings else None)
        if devices.is_gpu(device) and not self.reads_log and DeviceExamples.fits(examples):
            return DeviceExamples(examples, device)
        return examples

    def make_replay(self, examples: Examples, learned: Interactions, is_new_event: np.ndarray) -> Replay:
        """Return the examples split into those of the log that was learned and those that are new."""
        return Replay.of(examples, learned, is_new_event)

    def pretraining(self, data: Interactions) -> list[Pretraining]:
        """Return the stages of pre-training, in order."""
        return []

    def load_pretrained(self, network: Network, pretrained: list[Network], completed: bool) -> None:
        """Start a network from those of the stages. `completed` is False if Ctrl-C cut them short."""
        raise NotImplementedError

    def fine_tuning_settings(self) -> GradientSettings | None:
        """Return the settings for a network that pre-training has already made a candidate, if it has."""
        return None

    def working_floats(self, network: Network, data: Interactions) -> int:
        """Return about how many floats a step holds, beside the parameters and the optimiser's moments."""
        settings = self.settings
        width = max(network.get_parameter(name).shape[1] for name in network.tables)
        rows = min(rows_per_batch(settings), data.matrix.nnz)
        pairs = rows * (1 + settings.draws)
        shared_logits = POOL_ROWS * (settings.negatives or 0) if settings.shared_negatives else 0
        return 16 * pairs + 2 * width * (rows + min(pairs, len(data.items))) + shared_logits

    def prepare_update(self, data: Interactions, plan: UpdatePlan) -> dict[str, np.ndarray]:
        """Adapt this clone to an update's log, and return the rows that stay of each table that shrinks."""
        return {
            name: plan.retained_users if index == "user" else plan.retained_items
            for name, index in self.network.tables.items()
            if index != "token" and len(self.network.get_parameter(name))
        }

    def rating_scale(self, biases: BiasScorer) -> RatingScale:
        """Learn what the biases leave of a rating, in units of its standard deviation."""
        return RatingScale(biases, biases.residual_std)

    # Fitting

    @property
    def validation_metric(self) -> str:
        return self.settings.stop_on

    def validation_budget(self, data: Interactions) -> float:
        """Allow validation a fixed share of the time of an epoch."""
        negatives = self.settings.draws or _SHARED_NEGATIVE_COST * (self.settings.negatives or 0)
        return _VALIDATION_SHARE * (data.matrix.nnz * (1 + negatives)) * self.scores_per_sample

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        self.check_memory(data, run, holds_best=validation is not None)
        network, fine_tuning = self.initial_network(data, run), self.fine_tuning_settings()
        try:
            self._pretrain(network, data, run, validation)
            self._trainer = self.make_trainer(network, fine_tuning or self.settings, run)
            self._best_epoch = self.run_stage("train", self._trainer, data, validation, bool(fine_tuning))
            return self._best_epoch
        finally:  # after Ctrl-C too, when the network holds the best state reached
            self.set_network(network, data)

    def refit(self, data: Interactions, run: Run, validation: Validation) -> None:
        """Go on from the best epoch in short passes, each over all the held-out rows and some of the rest."""
        network, trainer = self.network, self._trainer
        assert trainer is not None
        examples = self.make_examples(data, trainer.settings, network.generator.device)
        replay = self.make_replay(examples, validation.train, validation.held_out)
        passes, replayed, lr_scale = self._finishing_plan(trainer.epochs_done, replay, validation)
        _start_at_mean(network, validation.train)
        self.connect(network, data)
        try:
            train_stage(
                trainer, "finish", examples, passes, order=partial(replay.order, replayed), lr_scale=lr_scale
            )
        finally:
            self.set_network(network, data)

    def _finishing_plan(self, epochs: int, replay: Replay, validation: Validation) -> tuple[int, int, float]:
        """Return the number of finishing passes, the old examples in each, and a factor on the rates."""
        effort = FINISH_SHARE * max(epochs if self._best_epoch is None else self._best_epoch, 1)
        if not self.by_event or validation.data.time is None or validation.by not in ("time", "last"):
            passes, lr_scale = math.ceil(effort), FINISH_LR_SCALE
        elif self.settings.predicts_ratings:  # the latest rows count most, so they are seen as often as any
            passes, lr_scale = epochs, 2 * FINISH_LR_SCALE
        else:  # a ranking of events overfits rows that are repeated, so each pass is over the whole log
            useful = self._best_epoch or epochs
            lr_scale = FINISH_LR_SCALE if useful < epochs else 2 * FINISH_LR_SCALE
            return math.ceil(_WHOLE_PASS_SHARE * useful), len(replay.old), lr_scale
        return (
            passes,
            max(int(effort / passes * len(replay.old)) - len(replay.new), len(replay.new)),
            lr_scale,
        )

    def partial_fit(self, data: Interactions, run: Run, plan: UpdatePlan) -> Self:
        """Grow a copy of the network, and make short passes over the new rows and a replay of the old."""
        updated = self.clone()
        retained = updated.prepare_update(data, plan)
        updated.check_memory(data, run, holds_best=True)  # this scorer's network stays in memory too
        network = updated.initial_network(data, run)
        _copy_parameters(self.network, network, retained)
        # An item that is still only a negative has earned its low scores.
        _start_at_mean(
            network, plan.learned, np.flatnonzero(data.popularity[: len(plan.retained_items)] == 0)
        )
        if len(data) > len(plan.learned):
            updated.train_on_new_rows(network, data, run, plan.learned)
        updated.set_network(network, data)
        return updated

    def finalize(self, data: Interactions) -> None:
        # What the network took from the log does not move with it, and after Ctrl-C lacks the held-out rows.
        reconnect = devices.is_gpu(self.item_embeddings.device) or len(data) != len(self.data)
        self.data, self._trainer = data, None
        self.network.zero_grad()
        self.move_to(torch.device("cpu"))
        if self.reads_log and reconnect:
            self.connect(self.network, data)
            self.set_network(self.network, data)

    def initial_network(self, data: Interactions, run: Run) -> Network:
        """Return an untrained network. It is initialised on the CPU, so any device starts alike."""
        network = self.build_network(*data.shape)
        size = sum(values.nbytes for values in network.parameters())
        device = devices.training_device(run.device, _COPIES_IN_TRAINING * size)
        network.generator.manual_seed(int(run.generator(_INIT_STREAM).integers(2**62)))
        with torch.no_grad():
            network.reset_parameters()
        network.generator = torch.Generator(device)
        network.mixed_precision = device.type == "cuda" and torch.cuda.is_bf16_supported(
            including_emulation=False
        )
        self.connect(network.to(device).eval(), data)
        return network

    def _pretrain(
        self, network: Network, data: Interactions, run: Run, validation: Validation | None
    ) -> None:
        stages = self.pretraining(data)
        if not stages:
            return
        pretrained, completed = [stage.scorer.initial_network(data, run) for stage in stages], False
        try:
            for (stage, scorer, early_stopping), source in zip(stages, pretrained, strict=True):
                trainer = scorer.make_trainer(source, scorer.settings, run)
                scorer.run_stage(stage, trainer, data, validation if early_stopping else None)
            completed = True
        finally:  # even a run that is interrupted ends with a whole network
            with torch.no_grad():
                self.load_pretrained(network, pretrained, completed)

    def make_trainer(self, network: Network, settings: GradientSettings, run: Run) -> Trainer:
        """Return a trainer with a fresh optimiser for a network."""
        return Trainer(network, self.make_step(network, settings, run), settings, run, self.name)

    def run_stage(
        self,
        stage: str,
        trainer: Trainer,
        data: Interactions,
        validation: Validation | None,
        include_start: bool = False,
    ) -> int | None:
        """Run a stage's epochs. Early stopping scores a snapshot, so this scorer is not touched."""
        network, settings, early_stopping = trainer.network, trainer.settings, None
        if validation is not None:
            early_stopping = EarlyStopping(
                lambda: self._score_with_tolerance(validation, network, data),
                validation.metric,
                include_start=include_start,
            )
        examples = self.make_examples(data, settings, network.generator.device)
        return train_stage(trainer, stage, examples, settings.epochs or 0, early_stopping=early_stopping)

    @property
    def _ranks_events(self) -> bool:
        return self.by_event and not self.settings.predicts_ratings

    def _score_with_tolerance(
        self, validation: Validation, network: Network, data: Interactions
    ) -> tuple[float, float]:
        """Return a network's validation score, and how far below the top one it may be and still be kept.

        That is a standard error. The latest events may be those of a few users, where one lucky hit is worth
        a standard error by itself, so there it is several.
        """
        score, error = validation.score(self.with_network(network, data))
        is_thin = self._ranks_events and validation.users < _FEW_USERS
        return score, error * _FEW_USERS_TOLERANCE if is_thin else error

    def train_on_new_rows(
        self, network: Network, data: Interactions, run: Run, learned: Interactions
    ) -> None:
        """Make an update's passes, each over the rows that `learned` lacks and a replay of the others."""
        examples = self.make_examples(data, self.settings, network.generator.device)
        replay = self.make_replay(examples, learned, np.arange(len(data)) >= len(learned))
        if not len(replay.new):
            return
        passes = min(self.settings.epochs or 0, _UPDATE_PASSES)
        replayed = max(2 * len(replay.new), _UPDATE_BATCHES * examples.batch_rows - len(replay.new))
        trainer = self.make_trainer(network, self.settings, replace(run, seed=run.seed + len(data)))
        order = partial(replay.order, replayed)
        share = len(replay.new) / (_SMALL_UPDATE * examples.batch_rows)
        own = {"user": data.user[len(learned) :], "item": data.item[len(learned) :]}
        with _keeping_share(network, share, own):
            train_stage(trainer, "update", examples, passes, order=order, lr_scale=_UPDATE_LR_SCALE)

    def check_memory(self, data: Interactions, run: Run, holds_best: bool) -> None:
        """Refuse to train if memory is short. `holds_best` adds a second copy of the parameters."""
        with torch.device("meta"):
            network = self.build_network(*data.shape)
        copies = 1 + holds_best + 2 * (self.settings.optimizer == "adam")
        parameters = sum(parameter.numel() for parameter in network.parameters())
        size = 4 * (copies * parameters + self.working_floats(network, data))
        remedy = "Lower factors, the other widths or batch_size, or set optimizer=row-adam."
        if run.group is None:
            require_memory(size, f"Training {self.name}", remedy)
            return
        workers = run.group.worker.local_size
        with run.group.shared_errors():  # none allocates while another still counts what is free
            job = f"Training {self.name} with {counted(workers, 'worker')} on one machine"
            require_memory(size * workers, job, f"Each holds the whole model. {remedy}")


def _copy_parameters(old: Network, new: Network, retained: dict[str, np.ndarray]) -> None:
    """Copy each parameter into the first rows of its twin: of some tables, only the `retained` rows."""
    state = new.state_dict()
    for name, parameter in old.named_parameters():  # a buffer follows the new log instead
        values = parameter.detach()[retained.get(name, slice(None))]
        state[name][: len(values)] = values[: len(state[name])]


@contextmanager
def _keeping_share(network: Network, share: float, spared: dict[str, np.ndarray]) -> Iterator[None]:
    """Keep only a share of what training in this block changes, but all of it for some users and items.

    An optimiser's steps are as long for a few new rows as for many, and would reshuffle everyone's list.
    """
    if share >= 1:
        yield
        return
    before = {name: parameter.detach().clone() for name, parameter in network.named_parameters()}
    yield
    for name, parameter in network.named_parameters():
        values, index = parameter.detach(), network.tables.get(name, "")
        kept = before.pop(name).lerp_(values, share)
        if index in spared and len(values):
            rows = torch.as_tensor(np.unique(spared[index]), dtype=torch.long, device=values.device)
            kept[rows] = values[rows]
        values.copy_(kept)


def _start_at_mean(network: Network, learned: Interactions, spared_items: np.ndarray | None = None) -> None:
    """Set the embeddings of the users and items with no positive in `learned` to the mean of the others."""
    trained = {"user": learned.activity > 0, "item": learned.popularity > 0}
    for name, index in network.tables.items():
        if index not in trained or not trained[index].any():
            continue
        table, untrained = network.get_parameter(name).detach(), ~trained[index]
        if index == "item" and spared_items is not None:
            untrained[spared_items] = False
        rows = torch.as_tensor(trained[index], device=table.device)
        table[torch.as_tensor(untrained, device=table.device)] = rows.to(table.dtype) @ table / rows.sum()
