"""The loop and its callbacks, with a step that moves one number by a known amount."""

import subprocess
import sys

import pytest
import torch
from logs import log_s

from neuralcf.core.run import Run
from neuralcf.nn.network import Network
from neuralcf.training.batches import Examples
from neuralcf.training.early_stopping import EarlyStopping
from neuralcf.training.loop import train_stage
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient
from neuralcf.training.trainer import Trainer


class Counter(Network):
    """A network that is its own step. At a constant rate of 1, `count` is the number of steps taken."""

    def __init__(self):
        super().__init__()
        self.tables, self.parameters = {}, {"count": torch.zeros(1)}

    def __call__(self, batch):
        return 1.0, {"count": Gradient(-torch.ones(1))}


def setup(run=None, **values):
    """Return a trainer, and examples that make one batch."""
    plain = {"optimizer": "sgd", "learning_rate": 1, "schedule": "constant", "patience": 2}
    settings, network = GradientSettings(negatives=1, batch_size=100, **plain | values), Counter()
    return Trainer(network, network, settings, run or Run()), Examples(log_s(), settings)


def scripted(scores, metric="ndcg@10", **options):
    """Return early stopping that sees these scores in turn, each with a standard error of 0.1."""
    remaining = iter(scores)
    return EarlyStopping(lambda: (next(remaining), 0.1), metric, **options)


@pytest.mark.parametrize(("metric", "best"), [("ndcg@10", 3), ("rmse", 2)])
def test_a_stage_stops_patience_epochs_after_the_best_and_returns_to_it(metric, best):
    (trainer, examples), scores = setup(), [2, 1, 4, 3, 3, 9]
    assert train_stage(trainer, "train", examples, 9, early_stopping=scripted(scores, metric)) == best
    assert [record.validation for record in trainer.run.epochs] == scores[: best + 2]
    assert trainer.parameters["count"] == best


@pytest.mark.parametrize(("schedule", "best"), [("linear", 2), ("constant", 1)])
def test_under_a_falling_rate_a_later_epoch_wins_within_a_standard_error_of_the_top(schedule, best):
    trainer, examples = setup(schedule=schedule)
    assert train_stage(trainer, "train", examples, 3, early_stopping=scripted([1, 0.93, 0.86])) == best


def test_the_start_can_be_the_best():
    trainer, examples = setup()
    stopping = scripted([5, 1, 2], include_start=True)
    assert train_stage(trainer, "train", examples, 9, early_stopping=stopping) == 0
    assert trainer.parameters["count"] == 0


def test_ctrl_c_leaves_the_best_parameters_and_only_whole_epochs():
    def interrupt_the_third_epoch(record):
        if record is None and len(trainer.run.epochs) == 2:
            raise KeyboardInterrupt

    trainer, examples = setup(Run(callback=interrupt_the_third_epoch))
    with pytest.raises(KeyboardInterrupt):
        train_stage(trainer, "train", examples, 9, early_stopping=scripted([2, 1]))
    assert trainer.parameters["count"] == 1
    assert len(trainer.run.epochs) == 2
    assert not trainer.network.training


def test_one_trainer_runs_stages_in_turn():
    reported = []
    trainer, examples = setup(Run(callback=reported.append))
    assert train_stage(trainer, "train", examples, 2) is None
    train_stage(trainer, "finish", examples, 1, lr_scale=0.25)
    records = trainer.run.epochs
    assert [(record.stage, record.epoch) for record in records] == [("train", 1), ("train", 2), ("finish", 1)]
    assert reported == [None, records[0], None, records[1], None, records[2]]
    assert (trainer.parameters["count"], trainer.optimizer.steps, trainer.epochs_done) == (2.25, 3, 3)


def test_settings_defaults_and_progress_load_no_heavy_library():
    modules = ", ".join(f"neuralcf.training.{name}" for name in ("settings", "defaults", "progress"))
    code = f"import sys, {modules}; print(*{{'torch', 'numba', 'rich'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
