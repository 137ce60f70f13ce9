"""The one gradient loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.report import Epoch
from neuralcf.core.run import Run
from neuralcf.core.threads import limit_blas
from neuralcf.nn.network import Network
from neuralcf.training.batches import Batch, Examples
from neuralcf.training.checkpoint import Standing
from neuralcf.training.distributed.reducer import GradientReducer
from neuralcf.training.optimizers import Optimizer
from neuralcf.training.penalty import penalise
from neuralcf.training.progress import Bar
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step

STAGES = ("train", "finish", "gmf", "mlp", "mf", "update")


@dataclass(frozen=True)
class Judge:
    """Scores the network as it stands on validation rows."""

    score: Callable[[], tuple[float, float]]
    """The score, and its standard error."""
    metric: str
    sign: int = 1
    """1 where higher is better, -1 where lower is."""


def _named(kind: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{kind}.{name}": values for name, values in tensors.items()}


class Trainer:
    """Trains one network, and appends a record of each epoch to `history`."""

    def __init__(
        self, network: Network, step: Step, settings: GradientSettings, run: Run, history: list[Epoch]
    ) -> None:
        self.network, self.step, self.settings, self.run, self.history = network, step, settings, run, history
        self.optimizer = Optimizer(step.parameters, network.tables, settings, run.threads)
        self.epochs_done = 0
        self.tables = {name: (index, step.parameters[name]) for name, index in network.tables.items()}
        self.private = [
            name for name, index in network.tables.items() if index == "user" and network.keeps_users_apart
        ]

    def train(
        self,
        stage: str,
        examples: Examples,
        epochs: int,
        judge: Judge | None = None,
        *,
        order: Callable[[np.random.Generator], np.ndarray] | None = None,
        pace: float = 1.0,
        judge_start: bool = False,
    ) -> int | None:
        """Run up to `epochs`. With a judge, stop early, end on the best epoch's state and return its number.

        `order` gives an epoch's examples, `pace` scales the rates, and with `judge_start` the state before
        any step is a candidate, as epoch 0. Ctrl-C, too, leaves the best state in place.

        While the rate falls, later epochs are steadier, so one is preferred unless it is clearly worse.
        """
        best: dict[str, Tensor] = {}
        standing, group = self._resumed(stage, best), self.run.group
        exchange = group and GradientReducer(
            group, examples.data.matrix.indptr, self.step.parameters, self.tables, self.private
        )
        with ExitStack() as stack:
            bar = stack.enter_context(
                Bar(stage, epochs, judge.metric if judge else "", self.run.progress, len(standing.records))
            )
            stack.callback(lambda: [self.step.parameters[name].detach().copy_(v) for name, v in best.items()])
            if judge and judge_start and not standing.records:
                self._keep_if_best(0, judge, standing, best)
            while (epoch := len(standing.records) + 1) <= epochs and not self._gives_up(standing):
                started, rng = time.perf_counter(), self.run.generator(STAGES.index(stage), epoch)
                rows = (order or examples.epoch)(rng)
                if exchange:
                    rng = self.run.generator(STAGES.index(stage), epoch, group.rank)
                    exchange.begin_epoch()
                batches = examples.batches(rows, rng, self.epochs_done, exchange.own if exchange else None)
                sizes = np.diff(np.arange(0, len(rows), examples.batch_rows), append=len(rows)).tolist()
                loss = self._epoch(batches, sizes, exchange, epoch, epochs, pace, bar)
                record = Epoch(stage=stage, epoch=epoch, loss=loss, seconds=time.perf_counter() - started)
                record.exchange_seconds = exchange.seconds if exchange else None
                if judge:
                    record.validation = self._keep_if_best(epoch, judge, standing, best)
                standing.records.append(record)
                self.history.append(record)
                if self.run.checkpoint:
                    standing.steps, standing.epochs_done = self.optimizer.steps, self.epochs_done
                    self.run.checkpoint.write(stage, standing, self._state(best))
                bar.finished(record)
                self.run.callback(record)
        if self.run.checkpoint:
            self.run.checkpoint.end(stage, standing, _named("best", best or self.step.parameters))
        return standing.best_epoch

    def _gives_up(self, standing: Standing) -> bool:
        best = standing.best_epoch
        return best is not None and len(standing.records) - best >= self.settings.patience

    def _keep_if_best(self, epoch: int, judge: Judge, standing: Standing, best: dict[str, Tensor]) -> float:
        score, error = judge.score()
        if self.run.group:  # machines may round differently, and all must stop at the same epoch
            score, error = self.run.group.from_main([score, error])
        top = -math.inf if standing.best_score is None else standing.best_score
        if judge.sign * score >= top - (self.settings.schedule == "linear") * error:
            standing.best_epoch, standing.best_score = epoch, max(top, judge.sign * score)
            for name, values in self.step.parameters.items():
                if name not in best:
                    best[name] = torch.empty_like(values)
                best[name].copy_(values.detach())
        return score

    def _state(self, best: dict[str, Tensor]) -> dict[str, Tensor]:
        moments = {
            f"{name}.{n}": part
            for name, rule in self.optimizer.rules.items()
            for n, part in enumerate(rule.state)
        }
        return _named("now", self.step.parameters) | _named("best", best) | _named("moments", moments)

    def _resumed(self, stage: str, best: dict[str, Tensor]) -> Standing:
        """Take up the stage where the checkpoint left it, if it has the stage."""
        if not self.run.checkpoint or (standing := self.run.checkpoint.saved.get(stage)) is None:
            return Standing()
        if standing.ended or standing.best_epoch is not None:
            best |= {name: torch.empty_like(values) for name, values in self.step.parameters.items()}
        self.run.checkpoint.fill(stage, _named("best", best) if standing.ended else self._state(best))
        self.optimizer.steps, self.epochs_done = standing.steps, standing.epochs_done
        self.history += standing.records
        return standing

    def _epoch(
        self,
        batches: Iterator[Batch],
        sizes: list[int],
        exchange: GradientReducer | None,
        epoch: int,
        epochs: int,
        pace: float,
        bar: Bar,
    ) -> float:
        """`sizes` are the batches' numbers of examples, with those of the other workers."""
        falling, total, done, whole = self.settings.schedule == "linear", 0.0, 0, sum(sizes)
        self.network.train()
        try:
            with limit_blas(1):  # kernels call BLAS from their own threads
                steps = zip(batches, sizes, strict=True)
                coming = next(steps, None)
                while coming:
                    batch, size = coming
                    loss, gradients = self.step(batch) if len(batch.users) else (0.0, {})
                    if self.settings.l2 and gradients:
                        loss += penalise(batch, self.settings.l2, self.tables, gradients)
                    share = len(batch.users) / batch.copies / size
                    sums = exchange and exchange.start(loss, gradients, share)
                    coming = next(steps, None)  # made while the gradients travel
                    if sums:
                        loss, gradients = sums()
                    if not math.isfinite(loss):
                        raise self._diverged(epoch)
                    left = 1 - (epoch - 1 + done / whole) / epochs
                    self.optimizer.step(gradients, pace * left if falling else pace)
                    total, done = total + loss * size, done + size
                    bar.advance((epoch - 1 + done / whole) / epochs)
                    self.run.callback(None)
            self.optimizer.settle()
            if exchange:
                rules = [self.optimizer.rules[name] for name in self.private]
                exchange.pool([part for rule in rules for part in (rule.values, *rule.state)])
            self.epochs_done += 1
        finally:
            self.network.eval()
        return total / done

    def _diverged(self, epoch: int) -> NeuralCFError:
        name, rate = self.settings.rate_name, self.optimizer.table_rate
        if self.optimizer.layer_rate > rate:
            name, rate = "layer_learning_rate", self.optimizer.layer_rate
        return NeuralCFError(
            f"The loss stopped being finite in epoch {epoch}. The likely cause is too high "
            f"a {name} ({rate:g}): try a tenth of it."
        )
