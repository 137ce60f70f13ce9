"""How a network is trained: pre-training, early stopping, finishing on all rows, and updates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch

from neuralcf.core import device as devices
from neuralcf.core.errors import NeuralCFError, counted
from neuralcf.core.resources import require_memory
from neuralcf.core.run import Run
from neuralcf.data.catalog import Catalog
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors, UnsoundTensors
from neuralcf.data.vocabulary import Vocabulary
from neuralcf.models.network.fitted import FittedNetwork
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.models.network.torch_network import TorchNetwork
from neuralcf.nn.network import Network, changed_definition
from neuralcf.ranking.protocols import ExportedTables, UpdatePlan
from neuralcf.ranking.validation import Validation
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import POOL_ROWS, Examples
from neuralcf.training.device_batches import DeviceExamples
from neuralcf.training.early_stopping import EarlyStopping
from neuralcf.training.loop import train_stage
from neuralcf.training.settings import GradientSettings, rows_per_batch
from neuralcf.training.step import Step
from neuralcf.training.trainer import Trainer

G = TypeVar("G", bound=GradientSettings)
M = TypeVar("M", bound=Network)

_FINISH_SHARE = 0.25
"""The finishing passes over all rows take this share of the examples that training took to its best epoch."""
_FINISH_LR_SCALE = 0.25
"""They start at this share of the learning rates."""
_WHOLE_PASS_SHARE = 0.3
_OLD_FOR_EACH_NEW, _FEWEST_OLD = 12, 1_000_000
"""A pass over events replays this many old ones. Nine for each new one do as well as all, and three not."""
_UPDATE_PASSES, _UPDATE_BATCHES, _UPDATE_LR_SCALE = 4, 2, 0.5
_SMALL_UPDATE = 1 / 16  # of a batch
_FEW_USERS, _FEW_USERS_TOLERANCE = 100, 3.0  # standard errors
_COPIES_IN_TRAINING = 5  # the parameters, their gradient, Adam's two moments, and the best state
_INIT_STREAM = 102
_CPU = torch.device("cpu")


class Pretraining(NamedTuple):
    """Simpler networks that are trained first, to start another from."""

    stages: "dict[str, Learner[Any, Any]]"
    """The learner of each, by the name of its stage, in order."""
    join: Callable[[bool], object]
    """Copies their parameters into the main module. Its argument is False if Ctrl-C cut them short."""
    fine_tuning: GradientSettings | None = None
    """The settings to go on with, if the joined network is already a candidate for the best epoch."""
    early_stopping: bool = True


class Learner(ABC, Generic[G, M]):
    """Builds one model's PyTorch module and trains it. A subclass supplies `build`.

    Args:
        scorer: A copy of the model's scorer, for the learner to keep. It is fitted already unless the learner
            is to `start` afresh.
    """

    by_event: ClassVar[bool] = False
    """Whether it learns to rank from each event, with its time and context, and not from distinct pairs."""
    reads_log: ClassVar[bool] = False
    """Whether the module needs the log in order to score, as for an item's neighbours."""

    module: M
    _trainer: Trainer
    _best_epoch: int | None

    def __init__(self, scorer: NetworkScorer[G]) -> None:
        self.scorer = scorer

    @property
    def settings(self) -> G:
        return self.scorer.settings

    # What a subclass may change

    @abstractmethod
    def build(self, users: int, items: int) -> M:
        """Return the module for these settings, with its parameters not yet initialised."""

    def connect(self, data: Interactions) -> None:
        """Give the module what it takes from the log, such as the graph."""
        self.module.set_data(data)

    def make_step(self, settings: GradientSettings, run: Run) -> Step:
        """Return the function that computes a batch's loss and gradients."""
        return AutogradStep(self.module, settings)

    def make_examples(self, data: Interactions, settings: GradientSettings) -> Examples:
        """Return the training examples of a log, which are batched on the GPU where they can be."""
        examples = Examples(data, settings, self.by_event, data.rating if settings.predicts_ratings else None)
        device = self.module.generator.device
        if devices.is_gpu(device) and not self.reads_log and DeviceExamples.fits(examples):
            return DeviceExamples(examples, device)
        return examples

    def pretraining(self, data: Interactions) -> Pretraining | None:
        """Return the networks to train before this one, if there are any."""
        return None

    def working_floats(self, module: M, data: Interactions) -> int:
        """Return about how many floats a step holds, beside the parameters and the optimiser's moments."""
        settings = self.settings
        width = max(module.get_parameter(name).shape[1] for name in module.tables)
        rows = min(rows_per_batch(settings), data.matrix.nnz)
        pairs = rows * (1 + settings.draws)
        shared_logits = POOL_ROWS * (settings.negatives or 0) if settings.shared_negatives else 0
        return 16 * pairs + 2 * width * (rows + min(pairs, len(data.items))) + shared_logits

    def retained_rows(self, data: Interactions, plan: UpdatePlan) -> dict[str, np.ndarray]:
        """Return the old rows that an update keeps, for each table that is not indexed by user or by item."""
        return {}

    def copy_parameters(self, old: Tensors, retained: dict[str, np.ndarray], plan: UpdatePlan) -> None:
        """Copy each old parameter into the module's first rows: of some tables, only the `retained` rows."""
        for name, parameter in self.module.named_parameters():  # a buffer follows the new log instead
            values = old[self.module.stored_name(name)][retained.get(name, slice(None))][: len(parameter)]
            parameter.detach()[: len(values)].copy_(torch.from_numpy(values))

    def definition(self, module: M, data: Interactions) -> torch.nn.Module | None:
        """Return the module of `neuralcf.nn` that has this one's parameters and scores, if there is one."""
        return None

    def running(self, data: Interactions) -> FittedNetwork:
        """Return the network that answers by running the module as it is, on its device."""
        return TorchNetwork(self.module)

    def fitted(self, data: Interactions) -> FittedNetwork:
        """Return the network that answers from the module's present parameters."""
        return self.scorer.read_network(self.module.to_tensors(), data)

    # Training

    def start(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        """Make an untrained module, if there is memory enough to train it."""
        self.check_memory(data, run, holds_best=validation is not None)
        self._check_definition()
        self.initialise(data, run)

    def initialise(self, data: Interactions, run: Run) -> None:
        """Make an untrained module. It is initialised on the CPU, so that any device starts alike."""
        module = self.build(*data.shape)
        size = sum(values.nbytes for values in module.parameters())
        device = devices.training_device(run.device, _COPIES_IN_TRAINING * size)
        module.generator.manual_seed(int(run.generator(_INIT_STREAM).integers(2**62)))
        with torch.no_grad():
            module.reset_parameters()
        module.generator = torch.Generator(device)
        module.mixed_precision = device.type == "cuda" and torch.cuda.is_bf16_supported(
            including_emulation=False
        )
        self.module = module.to(device).eval()
        self.connect(data)

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        """Train the module that `start` made, and return the epoch that early stopping chose."""
        fine_tuning = _pretrain(self.pretraining(data), data, run, validation)
        return self.train("train", data, run, validation, fine_tuning)

    def train(
        self,
        stage: str,
        data: Interactions,
        run: Run,
        validation: Validation | None,
        fine_tuning: GradientSettings | None = None,
    ) -> int | None:
        """Run one stage's epochs with a fresh optimiser, and return the best epoch."""
        settings, early_stopping = fine_tuning or self.settings, None
        self._trainer = Trainer(self.module, self.make_step(settings, run), settings, run, self.scorer.name)
        if validation is not None:
            score = partial(self._score_with_tolerance, validation, data)
            early_stopping = EarlyStopping(score, validation.metric, include_start=fine_tuning is not None)
        examples, epochs = self.make_examples(data, settings), settings.epochs or 0
        self._best_epoch = train_stage(self._trainer, stage, examples, epochs, early_stopping=early_stopping)
        return self._best_epoch

    def _score_with_tolerance(self, validation: Validation, data: Interactions) -> tuple[float, float]:
        """Return the module's validation score, and how far below the top one it may be and still be kept.

        That is a standard error. The latest events may be those of a few users, where one lucky hit is worth
        a standard error by itself, so there it is several.
        """
        score, error = validation.score(self.scorer.with_network(self.running(data), data))
        is_thin = self.by_event and not self.settings.predicts_ratings and validation.users < _FEW_USERS
        return score, error * _FEW_USERS_TOLERANCE if is_thin else error

    def refit(self, data: Interactions, validation: Validation) -> None:
        """Go on from the best epoch in short passes, each over all the held-out rows and some of the rest."""
        _start_at_mean(self.module, validation.train)
        self.connect(data)
        examples = self.make_examples(data, self._trainer.settings)
        replay = examples.replay(validation.train, validation.held_out)
        passes, replayed, lr_scale = self._finishing_plan(len(replay.old), len(replay.new), validation)
        order = partial(replay.order, replayed)
        train_stage(self._trainer, "finish", examples, passes, order=order, lr_scale=lr_scale)

    def _finishing_plan(self, old: int, new: int, validation: Validation) -> tuple[int, int, float]:
        """Return the number of finishing passes, the old examples in each, and a factor on the rates."""
        epochs = self._trainer.epochs_done
        effort = _FINISH_SHARE * max(epochs if self._best_epoch is None else self._best_epoch, 1)
        if not self.by_event or validation.data.time is None or validation.by not in ("time", "last"):
            passes, lr_scale = math.ceil(effort), _FINISH_LR_SCALE
        elif self.settings.predicts_ratings:  # the latest rows count most, so they are seen as often as any
            passes, lr_scale = epochs, 2 * _FINISH_LR_SCALE
        else:  # a ranking of events overfits rows that are repeated, so each pass is over many others too
            useful = self._best_epoch or epochs
            lr_scale = _FINISH_LR_SCALE if useful < epochs else 2 * _FINISH_LR_SCALE
            return (
                math.ceil(_WHOLE_PASS_SHARE * useful),
                min(old, max(_OLD_FOR_EACH_NEW * new, _FEWEST_OLD)),
                lr_scale,
            )
        return passes, max(int(effort / passes * old) - new, new), lr_scale

    def update(self, data: Interactions, run: Run, plan: UpdatePlan) -> None:
        """Grow a copy of the scorer's network, and make short passes over the new rows and some old ones."""
        retained = self.retained_rows(data, plan)
        self.check_memory(data, run, holds_best=True)  # the old network stays in memory too
        self.initialise(data, run)
        for name, index in self.module.tables.items():
            if index != "token" and len(self.module.get_parameter(name)):
                retained[name] = plan.retained_users if index == "user" else plan.retained_items
        self.copy_parameters(self.scorer.network.tensors, retained, plan)
        # An item that is still only a negative has earned its low scores.
        spared_items = np.flatnonzero(data.popularity[: len(plan.retained_items)] == 0)
        _start_at_mean(self.module, plan.learned, spared_items)
        if len(data) == len(plan.learned):
            return
        settings, examples = self.settings, self.make_examples(data, self.settings)
        replay = examples.replay(plan.learned, np.arange(len(data)) >= len(plan.learned))
        if not len(replay.new):
            return
        passes = min(settings.epochs or 0, _UPDATE_PASSES)
        replayed = max(2 * len(replay.new), _UPDATE_BATCHES * examples.batch_rows - len(replay.new))
        run = replace(run, seed=run.seed + len(data))
        trainer = Trainer(self.module, self.make_step(settings, run), settings, run, self.scorer.name)
        order = partial(replay.order, replayed)
        share = len(replay.new) / (_SMALL_UPDATE * examples.batch_rows)
        own = {"user": data.user[len(plan.learned) :], "item": data.item[len(plan.learned) :]}
        with _keeping_share(self.module, share, own):
            train_stage(trainer, "update", examples, passes, order=order, lr_scale=_UPDATE_LR_SCALE)

    def check_memory(self, data: Interactions, run: Run, holds_best: bool) -> None:
        """Refuse to train if memory is short. `holds_best` adds a second copy of the parameters."""
        with torch.device("meta"):
            module = self.build(*data.shape)
        copies = 1 + holds_best + 2 * (self.settings.optimizer == "adam")
        parameters = sum(parameter.numel() for parameter in module.parameters())
        size = 4 * (copies * parameters + self.working_floats(module, data))
        remedy = "Lower factors, the other widths or batch_size, or set optimizer=row-adam."
        if run.group is None:
            require_memory(size, f"Training {self.scorer.name}", remedy)
            return
        workers = run.group.worker.local_size
        with run.group.shared_errors():  # none allocates while another still counts what is free
            job = f"Training {self.scorer.name} with {counted(workers, 'worker')} on one machine"
            require_memory(size * workers, job, f"Each holds the whole model. {remedy}")

    @torch.no_grad()
    def _check_definition(self) -> None:
        """Refuse to train a quicker form of a module of `neuralcf.nn` if that module has been edited."""
        if not self.settings.of_network or getattr(self.settings, "network", None) is not None:
            return
        data, module = _two_by_two(), self.build(2, 2).eval()
        for parameter in module.parameters():
            parameter.normal_(0, parameter.shape[-1] ** -0.5, generator=module.generator)
        module.set_data(data)
        with torch.random.fork_rng([]):
            definition = self.definition(module, data)
        users, items = torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1])
        if definition is None:
            return
        if not torch.allclose(definition.eval()(users, items), module(users, items), rtol=1e-2, atol=1e-3):
            raise changed_definition(definition)

    # A trained network as a module again

    def to_module(self) -> torch.nn.Module:
        """Return a copy of the scorer's network as a module of `neuralcf.nn`."""
        data = self.scorer.data
        with torch.random.fork_rng([]):
            definition = self.definition(self.load(self.scorer.network.tensors, data), data)
        if definition is None:
            raise NeuralCFError(f"neuralcf.nn has no module for {self.scorer.name} with these settings.")
        return definition.eval()

    def load(self, tensors: Tensors, data: Interactions, device: torch.device = _CPU) -> M:
        """Make a module around stored tensors, and allocate nothing on the word of a file's settings."""
        try:
            with torch.device("meta"):
                self.module = self.build(*data.shape).eval()
        except (RuntimeError, TypeError) as error:  # PyTorch's errors for a size that no tensor can have
            raise UnsoundTensors("the settings describe no network") from error
        self.module.load_tensors(tensors)
        self.module.to(device).generator = torch.Generator(device)
        if self.reads_log:
            self.connect(data)
        return self.module

    def read_with_torch(self, state: Tensors, data: Interactions) -> FittedNetwork:
        """Return the network of a model that PyTorch itself must run."""
        return TorchNetwork(self.load(state, data))

    def on_device(self, device: torch.device) -> TorchNetwork:
        """Return a copy of the scorer's network on a device."""
        network = self.scorer.network
        return TorchNetwork(self.load(network.tensors, self.scorer.data, device), network)

    @torch.no_grad()
    def exported_tables(self) -> ExportedTables:
        """Return the tables of a scorer whose scores follow from the two embeddings alone."""
        network = self.scorer.network
        module = self.load(network.tensors, self.scorer.data)
        factors = module.dot_product_factors(torch.from_numpy(network.users), torch.from_numpy(network.items))
        if factors is None:
            return ExportedTables(network.users, network.items, module)
        return ExportedTables(factors[0].numpy(), factors[1].numpy())


def _two_by_two() -> Interactions:
    """Return a log in which one user has both items, and the other has one."""
    ids = Vocabulary(["a", "b"])
    return Interactions(ids, Catalog(ids), np.array([0, 0, 1], np.int32), np.array([0, 1, 1], np.int32))


def _pretrain(
    pretraining: Pretraining | None, data: Interactions, run: Run, validation: Validation | None
) -> GradientSettings | None:
    """Train and join the simpler networks, if there are any, and return the settings for fine-tuning."""
    if pretraining is None:
        return None
    for learner in pretraining.stages.values():
        learner.initialise(data, run)
    completed = False
    try:
        for stage, learner in pretraining.stages.items():
            learner.train(stage, data, run, validation if pretraining.early_stopping else None)
        completed = True
    finally:  # even a run that is interrupted ends with a whole network
        with torch.no_grad():
            pretraining.join(completed)
    return pretraining.fine_tuning


@contextmanager
def _keeping_share(module: Network, share: float, spared: dict[str, np.ndarray]) -> Iterator[None]:
    """Keep only a share of what training in this block changes, but all of it for some users and items.

    An optimiser's steps are as long for a few new rows as for many, and would reshuffle everyone's list.
    """
    if share >= 1:
        yield
        return
    before = {name: parameter.detach().clone() for name, parameter in module.named_parameters()}
    yield
    for name, parameter in module.named_parameters():
        values, index = parameter.detach(), module.tables.get(name, "")
        kept = before.pop(name).lerp_(values, share)
        if index in spared and len(values):
            rows = torch.as_tensor(np.unique(spared[index]), dtype=torch.long, device=values.device)
            kept[rows] = values[rows]
        values.copy_(kept)


def _start_at_mean(module: Network, learned: Interactions, spared_items: np.ndarray | None = None) -> None:
    """Set the embeddings of the users and items with no positive in `learned` to the mean of the others."""
    trained = {"user": learned.activity > 0, "item": learned.popularity > 0}
    for name, index in module.tables.items():
        if index not in trained or not trained[index].any():
            continue
        table, untrained = module.get_parameter(name).detach(), ~trained[index]
        if index == "item" and spared_items is not None:
            untrained[spared_items] = False
        rows = torch.as_tensor(trained[index], device=table.device)
        table[torch.as_tensor(untrained, device=table.device)] = rows.to(table.dtype) @ table / rows.sum()
