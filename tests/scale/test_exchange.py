"""What a worker sends in a step. Its partner here is a twin, with the same gradients."""

import numpy as np
import pytest
import torch

from neuralcf.training.distributed.reducer import GradientReducer
from neuralcf.training.step import Gradient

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


@pytest.fixture
def exchange():
    tables = {name: torch.zeros(ROWS, WIDTH) for name in ("users", "items")}
    return GradientReducer(Twins(), np.arange(ROWS + 1), tables | {"idle": torch.zeros(2)}, tables, ["users"])


def step(exchange, rows):
    """Check the sums of a step that touches these items, and return the sizes of its messages."""
    exchange.group.sent.clear()
    own, rows = torch.rand(len(rows), WIDTH), torch.tensor(rows)
    gradients = {"items": Gradient(own, rows), "users": Gradient(torch.ones(1, WIDTH), torch.tensor([4]))}
    loss, whole = exchange.start(3.0, gradients, 0.5)()
    assert (loss, set(whole)) == (3.0, {"items", "users"})
    assert whole["users"].values.tolist() == [[0.5] * WIDTH]
    found, expected = torch.zeros(2, ROWS, WIDTH)
    found[slice(None) if whole["items"].rows is None else whole["items"].rows] = whole["items"].values
    expected[rows] = own
    assert torch.equal(found, expected)
    return exchange.group.sent


def test_only_the_touched_rows_travel_unless_the_last_step_touched_nearly_all(exchange):
    marks, most = ROWS + 1, list(range(ROWS - 1, 0, -1))
    assert step(exchange, [7, 2]) == [marks, 2 * WIDTH + 1]
    assert step(exchange, most) == [marks, (ROWS - 1) * WIDTH + 1]
    assert step(exchange, most) == [ROWS * WIDTH + 2 + marks + 1]
    assert step(exchange, [7, 2]) == [ROWS * WIDTH + 2 + marks + 1]
    assert step(exchange, [7, 2]) == [marks, 2 * WIDTH + 1]


def test_an_epoch_starts_the_same_whatever_came_before(exchange):
    step(exchange, list(range(ROWS)))
    exchange.begin_epoch()
    assert step(exchange, [5]) == [ROWS + 1, WIDTH + 1]
