"""The papers' tables at full length, with `--preset paper`. The parts take from minutes to an hour each."""

import statistics
import time
import timeit
from functools import cache
from itertools import islice, pairwise

import numpy as np
from curves import Curve, TestSet, learning_curve
from harness import main, show

import neuralcf
from neuralcf.core.run import Run
from neuralcf.core.threads import limit_threads
from neuralcf.experiments.comparison.run_config import complete_configs
from neuralcf.experiments.papers.recipes import PAPERS
from neuralcf.recommender.fit import resolve_scorer
from neuralcf.training.trainer import Trainer

TO_CONVERGENCE = {"epochs": 60, "patience": 6}
TOLERANCE = 0.015
RERUN_HR = 0.709  # Ferrari Dacrema et al. 2021: pre-trained, at 64 factors


@cache
def ml_1m(final: bool) -> TestSet:
    return TestSet("ml-1m-ncf", final, k=10, sampled=True, test_size=0.006)


def ncf_study(final: bool, name: str, label_start: str, **settings: object) -> None:
    """Run those of a study's runs whose labels start so, and show each beside its published HR@10."""
    (study,) = (study for study in PAPERS["ncf"].studies if study.name == name)
    for config in complete_configs(study.runs, "ranking", "paper", TO_CONVERGENCE | settings):
        if not config.label.startswith(label_start):
            continue
        least = study.published["ml-1m-ncf"][config.label].values[0] - TOLERANCE
        if config.label == "pre-trained factors=64":
            least = RERUN_HR
        show_ncf(config.label, learning_curve(config.build(), ml_1m(final)), least if final else None)


def show_ncf(label: str, curve: Curve, least: float | None) -> None:
    users = 6040
    hr, epochs = curve.result["hr@10"], max(curve.by_stage["train"])
    chosen = f"{label}, epoch {curve.chosen_epoch} of {epochs} by validation"
    show(f"{chosen}: hr@10", hr, least, error=(hr * (1 - hr) / users) ** 0.5)
    show(f"{chosen}: ndcg@10", curve.result["ndcg@10"])
    for stage in curve.by_stage:
        epoch, metrics = curve.best("hr@10", stage)
        for metric in ("hr@10", "ndcg@10"):
            show(f"  {stage}, best epoch on the test rows, {epoch}: {metric}", metrics[metric])
    show("  seconds", curve.seconds)


def scratch(final: bool) -> None:
    """NCF's Table 2: NeuMF from scratch"""
    ncf_study(final, "pretraining", "neumf")


def pretrained(final: bool) -> None:
    """NCF's Table 2: NeuMF from a trained GMF and MLP"""
    ncf_study(final, "pretraining", "pre-trained")


def finetuned(final: bool) -> None:
    """the same, at our rate of fine-tuning in place of the preset's"""
    ncf_study(final, "pretraining", "pre-trained", finetune_learning_rate="auto")


def depth(final: bool) -> None:
    """NCF's Tables 3 and 4: MLP-0 to MLP-4 at 8 factors"""
    ncf_study(final, "depth", "MLP", patience=12)  # a narrow tower gains slowly, and for long


def grid(final: bool) -> None:
    """the MLPs and the widest NeuMF, at the point of the paper's grid that an inner split chose"""
    ncf_study(final, "depth", "MLP", batch_size=1024, learning_rate=0.005, patience=12)
    ncf_study(final, "pretraining", "neumf factors=64", batch_size=1024)


def ngcf_curve(final: bool) -> None:
    """an hour of ngcf --preset paper on Gowalla"""
    learning_curve(
        neuralcf.NGCF(preset="paper"),
        TestSet("gowalla", final, k=20, sampled=False),
        lambda epoch, metrics: print(
            f"epoch {epoch.epoch}: recall@20 {metrics['recall@20']:.4f}, ndcg@20 {metrics['ndcg@20']:.4f}",
            flush=True,
        ),
        most_seconds=3600,
    )


def matmul_rate() -> float:
    """The operations a second of one large float32 matrix product."""
    matrix = np.ones((1024, 1024), np.float32)
    return 2 * 1024**3 / timeit.timeit(lambda: matrix @ matrix, number=1)


def wide_towers(final: bool) -> None:
    """the rate of a training step's matrix products, as a share of the machine's, on one thread"""
    data, rng = neuralcf.read("ml-1m-ncf"), np.random.default_rng(0)
    for layers in ((256, 128, 64), (512, 256, 128, 64)):
        for preset, steps in (("paper", 50), (None, 1)):
            model = neuralcf.NeuMF(preset=preset, factors=64, layers=layers)
            scorer = resolve_scorer(model.scorer_class, model.requested, data)
            learner, run = scorer.learner("Timing"), Run(device="cpu")
            learner.initialise(data, run)
            trainer = Trainer(learner.module, learner.make_step(scorer.settings, run), scorer.settings, run)
            examples = learner.make_examples(data, scorer.settings)
            batches, shares = examples.batches(examples.epoch(rng), rng), []
            with limit_threads(1):
                for _ in range(15):
                    timed_batches, started = list(islice(batches, steps)), time.perf_counter()
                    for batch in timed_batches:
                        trainer.optimizer.catch_up(trainer.step.rows_read(batch))
                        trainer.optimizer.step(trainer.step(batch)[1], 1.0)
                    seconds = time.perf_counter() - started
                    operations = sum(tower_operations(layers, batch.items) for batch in timed_batches)
                    shares.append(operations / seconds / matmul_rate())
            label = f"{'-'.join(map(str, layers))}, batch {scorer.settings.batch_size:,}, with the optimiser"
            show(label, statistics.median(shares), least=0.5)
    with limit_threads(1):
        show("the machine, GFLOP/s", statistics.median(matmul_rate() for _ in range(15)) / 1e9)


def tower_operations(layers: tuple[int, ...], items: np.ndarray) -> int:
    """The operations in a step's matrix products: one forward and two backward for each weight.

    The first layer is counted as it is computed, once for each row's user and each distinct item.
    """
    first = (len(items) + len(np.unique(items))) * layers[0] // 2 * layers[1]
    later = items.size * sum(inputs * outputs for inputs, outputs in pairwise(layers[1:]))
    return 3 * 2 * (first + later)


if __name__ == "__main__":
    main(__doc__, wide_towers, scratch, pretrained, finetuned, depth, grid, ngcf_curve)
