"""What the gradient-trained models share: running the loop, finishing on all rows, updating and state."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch

from neuralcf.core import device as devices
from neuralcf.core.errors import counted
from neuralcf.core.resources import require_memory
from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.evaluation.validation import Validation
from neuralcf.models.scoring import G, NetworkModel
from neuralcf.nn.network import Network
from neuralcf.ranking.entries import contains
from neuralcf.recommender.file import Tensors
from neuralcf.recommender.update import Before
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import POOL_ROWS, Examples
from neuralcf.training.early_stopping import EarlyStopping
from neuralcf.training.loop import train_stage
from neuralcf.training.sampling.on_device import DeviceExamples
from neuralcf.training.settings import GradientSettings, rows_per_batch
from neuralcf.training.step import Step
from neuralcf.training.trainer import Trainer

FINISH_SHARE = 0.25
"""The closing passes over all rows take this share of the examples that training took."""
FINISH_PACE = 0.25
"""They start at this share of the learning rates."""
_UPDATE_PASSES, _UPDATE_BATCHES, _UPDATE_PACE = 4, 2, 0.5
_VALIDATION_SHARE = 0.15
_POOL_COST = 1 / 32  # a shared negative, against a row's own
_BLOCK_ROWS = 2**22
_INIT_STREAM = 102


def _old_and_new(
    examples: Examples, learned: Interactions, is_new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The examples that were learned from, and the others. `is_new` is a mask of the log's events."""
    if examples.events is None:
        parts = (slice(low, low + _BLOCK_ROWS) for low in range(0, len(examples), _BLOCK_ROWS))
        is_old = np.concatenate(
            [contains(learned.matrix, examples.users[part], examples.items[part]) for part in parts]
        )
    else:
        is_old = ~is_new[examples.events]
    numbers = np.arange(len(is_old), dtype=np.min_scalar_type(len(is_old)))
    return numbers[is_old], numbers[~is_old]


def _mixed(new: np.ndarray, old: np.ndarray, sample: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.concatenate([new, rng.choice(old, sample, replace=False)]))


class GradientModel(NetworkModel[G]):
    """A subclass supplies a network, and the settings that follow the data."""

    distributes = True
    scores_per_sample: ClassVar[float] = 8
    """How many scores can be computed and ranked in the time of training on one labelled pair."""
    by_event: ClassVar[bool] = False
    """Whether it learns to rank from each event, with its time and context, and not from distinct pairs."""

    @abstractmethod
    def _build(self, users: int, items: int) -> Network:
        """The network for these settings, with its parameters not yet set."""

    def _step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        return AutogradStep(network, settings)

    def _validation_scores(self, data: Interactions) -> float:
        samples = data.matrix.nnz * (1 + (self.settings.draws or _POOL_COST * (self.settings.negatives or 0)))
        return _VALIDATION_SHARE * samples * self.scores_per_sample

    def _validation_metric(self) -> str:
        return "rmse" if self._rates else self.settings.stop_on

    # Training

    def _learn(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        self._check_memory(data, run, validation is not None)
        return self._train("train", self._start(data, run, validation), self.settings, data, run, validation)

    def _start(self, data: Interactions, run: Run, validation: Validation | None) -> Network:
        return self._fresh(self._build(*data.shape), data, run)

    def _check_memory(self, data: Interactions, run: Run, keeps_best: bool) -> None:
        with torch.device("meta"):
            network = self._build(*data.shape)
        copies = 1 + keeps_best + 2 * (self.settings.optimizer == "adam")
        numbers = copies * sum(part.numel() for part in network.parameters()) + self._working_numbers(
            network, data
        )
        remedy = "Lower factors, the other widths or batch_size, or set optimizer=row-adam."
        if run.group is None:
            require_memory(4 * numbers, f"Training {self.name}", remedy)
            return
        workers = run.group.worker.local_size
        with run.group.shared_errors():  # none allocates while another still counts what is free
            job = f"Training {self.name} with {counted(workers, 'worker')} on one machine"
            require_memory(4 * numbers * workers, job, f"Each holds the whole model. {remedy}")

    def _working_numbers(self, network: Network, data: Interactions) -> int:
        """About how many numbers a step holds."""
        s, width = self.settings, max(network.get_parameter(name).shape[1] for name in network.tables)
        rows = min(rows_per_batch(s), data.matrix.nnz)
        pool = POOL_ROWS * (s.negatives or 0) if s.shared_negatives else 0
        return (
            rows * (1 + s.draws) * 16 + 2 * width * (rows + min(rows * (1 + s.draws), len(data.items))) + pool
        )

    def _fresh(self, network: Network, data: Interactions, run: Run) -> Network:
        """Set the parameters on the CPU, so that a seed means one start, and move them to the device."""
        device = devices.choose_device(run.device)
        network.generator.manual_seed(int(run.generator(_INIT_STREAM).integers(2**62)))
        with torch.no_grad():
            network.reset_parameters()
        network.generator = torch.Generator(device)
        network.mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self._use(network.to(device).eval(), data)
        return network

    def _use(self, network: Network, data: Interactions) -> None:
        network.set_data(data)

    def _examples(self, data: Interactions, settings: GradientSettings) -> Examples:
        examples = Examples(data, settings, self.by_event, self._residuals(data) if self._rates else None)
        device = self._network.generator.device
        if devices.is_gpu(device) and not self._reads_log and DeviceExamples.fits(examples):
            return DeviceExamples(examples, device)
        return examples

    def _residuals(self, data: Interactions) -> np.ndarray:
        """Each event's rating, as the score that stands for it."""
        offset, scale = self._rating_scale(Query(data.user), data.item[:, None])
        return ((np.asarray(data.rating)[:, None] - offset) / (scale or 1))[:, 0].astype(np.float32)

    def _train(
        self,
        stage: str,
        network: Network,
        settings: GradientSettings,
        data: Interactions,
        run: Run,
        validation: Validation | None,
        judge_start: bool = False,
    ) -> int | None:
        self._network, stopping = network, None
        if validation is not None:
            metric = self._validation_metric()

            def score() -> tuple[float, float]:
                self._refresh()
                return validation.score(self._scorer, metric)

            stopping = EarlyStopping(score, metric, include_start=judge_start)
        examples, step = self._examples(data, settings), self._step(network, settings, run)
        self._trainer = Trainer(network, step, settings, run)
        try:
            return train_stage(self._trainer, stage, examples, settings.epochs or 0, early_stopping=stopping)
        finally:
            self._refresh()

    def _learn_rest(self, data: Interactions, run: Run, validation: Validation) -> None:
        """Go on from the best epoch in short passes, each over all held-out rows and some of the rest."""
        trainer, examples = self._trainer, self._examples(data, self._trainer.settings)
        old, new = _old_and_new(examples, validation.train, validation.held)
        effort = FINISH_SHARE * (epochs := sum(epoch.stage == "train" for epoch in self._report.epochs))
        # What is recent counts most for a model of events, so it sees those rows as often as the others.
        latest = self.by_event and data.time is not None and validation.by in ("time", "last")
        passes, pace = (epochs, 2 * FINISH_PACE) if latest else (math.ceil(effort), FINISH_PACE)
        sample = min(max(int(effort / passes * len(old)) - len(new), len(new)), len(old))
        self._start_newcomers(validation.train)
        self._use(self._network, data)
        try:
            train_stage(
                trainer, "finish", examples, passes, order=partial(_mixed, new, old, sample), lr_scale=pace
            )
        finally:
            self._refresh()

    def _learn_more(self, data: Interactions, run: Run, before: Before) -> None:
        """Short passes, each over all the new rows and a sample of the old, which keeps those from fading."""
        self._check_memory(data, run, keeps_best=True)  # the old network is kept, in case this fails
        kept = {name: before.users for name, index in self._network.tables.items() if index == "user"}
        self._network, earlier = self._grown(data, run, kept), len(self._network.get_parameter("items"))
        # An item that is still only a negative has earned its low scores.
        self._start_newcomers(before.data, np.flatnonzero(data.popularity[:earlier] == 0))
        if len(data) > len(before.data):
            self._train_on_new(data, run, before.data)
        self._refresh()

    def _train_on_new(self, data: Interactions, run: Run, learned: Interactions) -> None:
        examples = self._examples(data, self.settings)
        old, new = _old_and_new(examples, learned, np.arange(len(data)) >= len(learned))
        if len(new):
            passes = min(self.settings.epochs or 0, _UPDATE_PASSES)
            sample = min(max(2 * len(new), _UPDATE_BATCHES * examples.batch_rows - len(new)), len(old))
            step, run = self._step(self._network, self.settings, run), replace(run, seed=run.seed + len(data))
            trainer = Trainer(self._network, step, self.settings, run)
            train_stage(
                trainer,
                "update",
                examples,
                passes,
                order=partial(_mixed, new, old, sample),
                lr_scale=_UPDATE_PACE,
            )

    def _grown(self, data: Interactions, run: Run, kept: dict[str, np.ndarray]) -> Network:
        """A network for the new log, with what the old had learned: of some tables, only the `kept` rows."""
        network = self._fresh(self._build(*data.shape), data, run)
        state = network.state_dict()
        for name, part in self._network.named_parameters():  # a buffer follows the new log
            values = part.detach()[kept.get(name, slice(None))]
            state[name][: len(values)] = values[: len(state[name])]
        return network

    def _start_newcomers(self, trained: Interactions, spared: np.ndarray | None = None) -> None:
        """Start the ids that had no positive, but for `spared` items, at the mean of those that had."""
        known = {"user": trained.activity > 0, "item": trained.popularity > 0}
        for name, index in self._network.tables.items():
            if index in known and known[index].any():
                table, fresh = self._network.get_parameter(name).detach(), ~known[index]
                if index == "item" and spared is not None:
                    fresh[spared] = False
                rows = torch.as_tensor(known[index], device=table.device)
                table[torch.as_tensor(fresh, device=table.device)] = rows.to(table.dtype) @ table / rows.sum()

    def _tidy(self) -> None:
        self.__dict__.pop("_trainer", None)
        if not hasattr(self, "_vectors"):
            return
        was_on_gpu = devices.is_gpu(self._vectors[1].device)
        self._network.zero_grad()
        self._move(torch.device("cpu"))
        # What it took from the log has not moved with it, or may lack the held-out rows.
        if self._reads_log and (was_on_gpu or self._report.interrupted):
            self._network.set_data(self._data)
            self._refresh()

    # State

    def _state(self) -> Tensors:
        return {name: values.cpu().numpy() for name, values in self._network.state_dict().items()}

    def _restore(self, state: Tensors) -> None:
        self._load_network(state)
        if self._reads_log:
            self._network.set_data(self._data)
        self._refresh()

    def _load_network(self, state: Tensors) -> None:
        if any(array.dtype != np.float32 for array in state.values()):
            raise ValueError("dtype")
        with torch.device("meta"):  # nothing of the size that the settings claim is allocated
            self._network = self._build(*self._data.shape).eval()
        self._network.load_state_dict({name: torch.from_numpy(a) for name, a in state.items()}, assign=True)

    def _parameter_count(self) -> int:
        return sum(part.numel() for part in self._network.parameters())
