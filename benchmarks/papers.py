"""The papers' tables at full length, with `--preset paper`. The parts take from minutes to an hour each."""

import os
import statistics
import time
import timeit
from functools import cache
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from curves import Curve, TestSet, learning_curve
from harness import main, show, show_scores

import neuralcf
from neuralcf.core.run import Run
from neuralcf.core.threads import limit_threads
from neuralcf.experiments.comparison.run_config import complete_configs
from neuralcf.experiments.papers.recipes import PAPERS
from neuralcf.models.ncf.network import NCF
from neuralcf.recommender.fit import resolve_scorer
from neuralcf.training.trainer import StagePlan, Trainer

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


def as_coded(final: bool) -> None:
    """pre-trained NeuMF at 8 factors as the authors' example runs it: three hidden layers, and then Adam"""
    ncf_study(final, "pretraining", "as coded factors=8")


def as_coded_16(final: bool) -> None:
    """the same at 16 factors"""
    ncf_study(final, "pretraining", "as coded factors=16")


def authors_halves(final: bool) -> None:
    """fine-tuning from the authors' own GMF and MLP, which NEURALCF_DATA must hold in ncf-authors/"""
    if not final:
        print("Their halves have learned every training row, so only --final can score them.")
        return
    test, run = ml_1m(final), Run(device="cpu")
    for optimizer, epochs in (("sgd", 2), ("adam", 10)):
        model = neuralcf.NeuMF(preset="paper", optimizer=optimizer)
        learner = resolve_scorer(model.scorer_class, model.requested, test.train).learner("Fine-tuning")
        learner.initialise(test.train, run)
        learner.module.load_pretrained(
            *(authors_half(name, test.train) for name in ("gmf", "mlp")), alpha=0.5
        )
        trainer = Trainer(learner.module, learner.make_step(learner.settings, run), learner.settings, run)
        examples = learner.make_examples(test.train, learner.settings)
        for epoch in range(epochs + 1):
            if epoch:
                trainer.train_epoch(
                    StagePlan("train", examples, epochs, examples.epoch), epoch, lambda _: None
                )
            scorer = learner.scorer.with_network(learner.fitted(test.train), test.train)
            show(f"{optimizer}, epoch {epoch}: hr@10", test.metrics(scorer)["hr@10"])


def authors_half(name: str, data: neuralcf.Interactions) -> NCF:
    """The authors' GMF or MLP, with its rows in the order of the log's ids."""
    stored = np.load(Path(os.environ["NEURALCF_DATA"]) / "ncf-authors" / f"{name}.npz")
    tensors = {
        "users": stored["user_embedding_W"][data.users.ids.astype(int)],
        "items": stored["item_embedding_W"][data.items.ids.astype(int)],
        "b": stored["prediction_b"],
    }
    if name == "gmf":
        half, tensors["h"] = NCF(*data.shape, factors=8), stored["prediction_W"][:, 0]
    else:
        half = NCF(*data.shape, layers=(64, 32, 16, 8))
        first, *later = (stored[f"{layer}_W"].T for layer in ("layer1", "layer2", "layer3", "prediction"))
        tensors |= {f"weights.{n}": weight for n, weight in enumerate([*np.hsplit(first, 2), *later])}
        tensors |= {f"offsets.{n}": stored[f"layer{n + 1}_b"] for n in range(3)}
    half.load_tensors(tensors)
    return half


def ngcf_depth(final: bool) -> None:
    """NGCF's default recipe at each depth, on a random split of three small logs"""
    for name in ("ml-100k", "ml-latest-small", "online-retail"):
        train, test = neuralcf.split(neuralcf.read(name, all_likes=True), by="random", test_size=0.2)
        if not final:
            train, test = neuralcf.split(train, by="random", test_size=0.2, seed=1)
        for layers in (1, 2, 3):
            model = neuralcf.NGCF(depth=layers).fit(train, validate_by="random")
            scores = neuralcf.evaluate(model, test, k=20).to_dict()
            show_scores(f"{name}, depth {layers}", scores, {"recall@20": None, "ndcg@20": None}, final)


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
    of_ncf = wide_towers, scratch, pretrained, finetuned, as_coded, as_coded_16, authors_halves, depth, grid
    main(__doc__, *of_ncf, ngcf_depth, ngcf_curve)
