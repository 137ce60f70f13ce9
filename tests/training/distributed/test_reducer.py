"""What a worker sends in a step. Its partner here is a twin, with the same gradients."""

import numpy as np
import pytest
import torch
from logs import log_of

from neuralcf.core.run import Run
from neuralcf.nn.network import PairScoringNetwork
from neuralcf.training.batches import Examples
from neuralcf.training.distributed.reducer import GradientReducer
from neuralcf.training.loop import train_stage
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient
from neuralcf.training.trainer import Trainer

ROWS, WIDTH = 20, 3


class Twins:
    rank, size, device = 0, 2, torch.device("cpu")

    def __init__(self):
        self.sent = []

    def all_reduce_max(self, values):
        self.sent.append(len(values))

    def start_all_reduce(self, values):
        self.sent.append(len(values))
        return lambda: values.mul_(2)

    def broadcast(self, values, source):
        pass


@pytest.fixture
def reducer():
    tables = {name: torch.zeros(ROWS, WIDTH) for name in ("users", "items")}
    return GradientReducer(Twins(), np.arange(ROWS + 1), tables | {"idle": torch.zeros(2)}, tables, ["users"])


def step(reducer, rows):
    """Check the sums of a step that touches these items, and return the sizes of its messages."""
    reducer.group.sent.clear()
    own, rows = torch.rand(len(rows), WIDTH), torch.tensor(rows)
    gradients = {"items": Gradient(own, rows), "users": Gradient(torch.ones(1, WIDTH), torch.tensor([4]))}
    loss, whole = reducer.start(3.0, gradients, 0.5)()
    assert (loss, set(whole)) == (3.0, {"items", "users"})
    assert whole["users"].values.tolist() == [[0.5] * WIDTH]
    found, expected = torch.zeros(2, ROWS, WIDTH)
    found[slice(None) if whole["items"].rows is None else whole["items"].rows] = whole["items"].values
    expected[rows] = own
    assert torch.equal(found, expected)
    return reducer.group.sent


def test_only_the_touched_rows_travel_unless_the_last_step_touched_nearly_all(reducer):
    mask, most = ROWS + 1, list(range(ROWS - 1, 0, -1))
    assert step(reducer, [7, 2]) == [mask, 2 * WIDTH + 1]
    assert step(reducer, most) == [mask, (ROWS - 1) * WIDTH + 1]
    assert step(reducer, most) == [ROWS * WIDTH + 2 + mask + 1]
    assert step(reducer, [7, 2]) == [ROWS * WIDTH + 2 + mask + 1]
    assert step(reducer, [7, 2]) == [mask, 2 * WIDTH + 1]


def test_an_epoch_starts_the_same_whatever_came_before():
    network, group = PairScoringNetwork(ROWS, ROWS, WIDTH), Twins()
    touched = iter([torch.arange(ROWS), torch.tensor([5])])

    def one_step(batch):
        rows = next(touched)
        return 1.0, {"items": Gradient(torch.ones(len(rows), WIDTH), rows)}

    one_step.parameters = dict(network.named_parameters())
    settings = GradientSettings(loss="bpr", negatives=1, batch_size=ROWS, optimizer="sgd", learning_rate=0.1)
    examples = Examples(log_of([(f"u{n}", f"i{n}") for n in range(ROWS)]), settings)
    train_stage(Trainer(network, one_step, settings, Run(group=group)), "train", examples, 2)
    assert group.sent == [ROWS, ROWS * WIDTH + 1, ROWS, WIDTH + 1]
