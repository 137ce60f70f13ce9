"""The studies of the two papers, each with the fewest runs that answer its question.

A run states only what its study is about. The rest is left to the defaults or the preset, so that
studies share runs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from neuralcf.experiments.comparison.run_config import RunConfig
from neuralcf.experiments.papers import published
from neuralcf.experiments.papers.published import Published


@dataclass(frozen=True)
class PaperStudy:
    """One experiment of a paper, as a saved comparison."""

    name: str
    question: str
    data: str
    """The named data set that it runs on by default."""
    runs: list[RunConfig]
    plots: tuple[str, ...]
    """The parts of the report that bear on the question."""
    published: Published = field(default_factory=dict)


@dataclass(frozen=True)
class Paper:
    """A paper's evaluation protocol and its studies."""

    title: str
    k: int
    """The length of a list."""
    metrics: tuple[str, str]
    """The metrics of its tables. The first orders the models."""
    negatives: int | None
    """How many negatives to draw for a set that has no file of them, or None to rank every item."""
    by: str
    test_size: float | None
    """Together with `by`, how to split a set that has no official split."""
    studies: tuple[PaperStudy, ...]


def _run(model: str, label: str | None = None, **settings: Any) -> RunConfig:
    """Return a single run, labelled by default with its model's name."""
    return RunConfig(label or model, model, settings)


def _sweep(model: str, name: str, values: Iterable[Any], **fixed: Any) -> list[RunConfig]:
    """Return a run of the model for each value of one setting."""
    return [
        RunConfig(f"{model} {name}={value}", model, fixed | {name: value}, {name: value}) for value in values
    ]


def _tower(factors: int, hidden: int = 2) -> tuple[int, ...]:
    """Return an MLP's widths, which halve down to `factors`. The paper's text gives 32-16-8 for 8."""
    return tuple(factors << layer for layer in range(hidden, -1, -1))


def _size_settings(model: str, factors: int) -> dict[str, Any]:
    """Return the settings that give a model this many predictive factors, in the NCF paper's sense."""
    settings: dict[str, Any] = {} if model == "mlp" else {"factors": factors}
    if model in ("mlp", "neumf"):
        settings["layers"] = _tower(factors)
    return settings


def _factor_sweep(model: str, sizes: Iterable[int], label: str = "", **fixed: Any) -> list[RunConfig]:
    """Return a run of the model for each number of predictive factors."""
    return [
        RunConfig(
            f"{label or model} factors={size}", model, _size_settings(model, size) | fixed, {"factors": size}
        )
        for size in sizes
    ]


def _as_coded(factors: int) -> RunConfig:
    """Return pre-trained NeuMF as its authors' example runs it: with three hidden layers, and then Adam."""
    settings = {
        "factors": factors,
        "layers": _tower(factors, 3),
        "pretrain": True,
        "finetune_optimizer": "adam",
    }
    return RunConfig(f"as coded factors={factors}", "neumf", settings, {"factors": factors})


def _for_each(models: str, runs: Callable[[str], list[RunConfig]]) -> list[RunConfig]:
    """Return the runs of each model. `models` holds their names, with spaces between."""
    return [run for model in models.split() for run in runs(model)]


_FACTORS = (8, 16, 32, 64)
_NCF_STUDIES = (
    PaperStudy(
        "factors",
        "Does NeuMF beat its two halves and the baselines, at 8 to 64 factors and at every k?",
        "ml-1m-ncf",
        [*_for_each("gmf mlp neumf bpr eals", lambda m: _factor_sweep(m, _FACTORS)), _run("itemknn")],
        ("sweeps", "k"),
        published.NCF_FACTORS,
    ),
    PaperStudy(
        "pretraining",
        "Does NeuMF gain by starting from a trained GMF and MLP?",
        "ml-1m-ncf",
        [
            *_factor_sweep("neumf", _FACTORS),
            *_factor_sweep("neumf", _FACTORS, "pre-trained", pretrain=True),
            *map(_as_coded, (8, 16)),
        ],
        ("sweeps",),
        published.NCF_PRETRAINING,
    ),
    PaperStudy(
        "epochs",
        "How do the loss and the accuracy move from epoch to epoch, at 8 factors?",
        "ml-100k",
        _for_each("gmf mlp neumf", lambda m: [_run(m, **_size_settings(m, 8))]),
        ("epochs",),
        published.NCF_EPOCHS,
    ),
    PaperStudy(
        "negatives",
        "How many negatives does the log loss need, and does it then beat BPR, at 16 factors?",
        "ml-1m-ncf",
        [
            *_for_each(
                "gmf neumf", lambda m: _sweep(m, "negatives", (1, 2, 4, 7, 10), **_size_settings(m, 16))
            ),
            _run("bpr", factors=16),
        ],
        ("sweeps",),
        published.NCF_NEGATIVES,
    ),
    PaperStudy(
        "depth",
        "Is a deeper tower better, from MLP-0 to MLP-4 at 8 factors?",
        "ml-1m-ncf",
        [RunConfig(f"MLP-{n}", "mlp", {"layers": _tower(8, n)}, {"hidden layers": n}) for n in range(5)],
        ("sweeps",),
        published.NCF_DEPTH,
    ),
    PaperStudy(
        "activations",
        "Is ReLU better than tanh, and tanh better than the sigmoid?",
        "ml-100k",
        _sweep("mlp", "activation", ("relu", "tanh", "sigmoid"), **_size_settings("mlp", 8)),
        ("accuracy", "epochs"),
    ),
    PaperStudy(
        "loss",
        "Is the log loss better than the squared loss?",
        "ml-100k",
        _for_each("gmf neumf", lambda m: _sweep(m, "loss", ("log", "squared"), **_size_settings(m, 8))),
        ("accuracy",),
    ),
    PaperStudy(
        "embeddings",
        "Do NeuMF's two branches need embeddings of their own?",
        "ml-100k",
        _sweep("neumf", "embeddings", ("separate", "shared"), factors=16, layers=_tower(8)),
        ("accuracy",),
    ),
    PaperStudy(
        "interactions",
        "Should two embeddings of 32 be joined by their product, concatenation or outer product?",
        "ml-100k",
        [
            _run("gmf", "product (gmf)", factors=32),
            _run("mlp", "concatenation (mlp)", layers=_tower(16)),
            _run("convncf", "outer product (convncf)", factors=32),
        ],
        ("accuracy",),
    ),
)

_DEPTH = 3  # the paper's, where our default is 1
_BPR = {"loss": "bpr"}
_SOFTMAX = {"loss": "softmax", "sampler": "auto", "negatives": "auto"}  # a preset's negatives are for BPR


def _graph_and_loss(**settings: Any) -> list[RunConfig]:
    """Return MF and NGCF under the paper's loss, BPR, and under a softmax, to tell the two gains apart.

    `bpr` is the paper's MF with a recipe of its own. The runs labelled `mf` are NGCF's recipe with no layers.
    """
    return [
        _run("bpr", factors=64, **settings),
        _run("ngcf", "mf", depth=0, **_BPR, **settings),
        _run("ngcf", depth=_DEPTH, **_BPR, **settings),
        _run("ngcf", "mf loss=softmax", depth=0, **_SOFTMAX, **settings),
        _run("ngcf", "ngcf loss=softmax", depth=_DEPTH, **_SOFTMAX, **settings),
    ]


_NGCF_STUDIES = (
    PaperStudy(
        "main",
        "Under one loss, does NGCF beat MF, NeuMF and the other graph models, at 64 factors?",
        "gowalla",
        [
            *_graph_and_loss(),
            _run("neumf", factors=64),
            *map(_run, ("cmn", "hoprec")),
            *(_run(model, **_BPR) for model in ("gcmc", "pinsage")),
            *(_run(model, f"{model} loss=softmax", **_SOFTMAX) for model in ("gcmc", "pinsage")),
        ],
        ("accuracy", "activity"),
        published.NGCF_MODELS,
    ),
    PaperStudy(
        "sparsity",
        "Under one loss, does NGCF gain most over MF for the least active users?",
        "ml-100k",
        _graph_and_loss(),
        ("activity",),
        published.NGCF_MODELS,
    ),
    PaperStudy(
        "depth",
        "Do more propagation layers help, from 1 to 4?",
        "gowalla",
        [RunConfig(f"NGCF-{n}", "ngcf", {"depth": n}, {"depth": n}) for n in range(1, 5)],
        ("sweeps",),
        published.NGCF_DEPTH,
    ),
    PaperStudy(
        "layer-types",
        "Is one NGCF layer better than one of SVD++, GC-MC or PinSage?",
        "ml-100k",
        _sweep("ngcf", "layer_type", ("ngcf", "svdpp", "gcmc", "pinsage"), depth=1),
        ("accuracy",),
        published.NGCF_LAYER_TYPES,
    ),
    PaperStudy(
        "combinations",
        "Is concatenation the best way to combine the layers?",
        "ml-100k",
        _sweep("ngcf", "combine", ("concat", "mean", "weighted", "max", "lstm"), depth=_DEPTH),
        ("accuracy",),
        published.NGCF_COMBINATIONS,
    ),
    PaperStudy(
        "dropout",
        "Does dropout help, and is it better to drop nodes or messages?",
        "ml-100k",
        [
            _run("ngcf", "no dropout", depth=_DEPTH, message_dropout=0),
            *(
                RunConfig(
                    f"{kind} dropout={p}",
                    "ngcf",
                    {"depth": _DEPTH, "message_dropout": 0} | {name: p},
                    {"dropout": p},
                )
                for kind, name in (("node", "node_dropout"), ("message", "message_dropout"))
                for p in (0.1, 0.3, 0.6)
            ),
        ],
        ("sweeps",),
    ),
    PaperStudy(
        "epochs",
        "Does NGCF need fewer epochs than MF, and what does it add in parameters and time?",
        "ml-100k",
        _graph_and_loss(stop_on="recall@20"),
        ("accuracy", "epochs"),
        published.NGCF_MODELS,
    ),
    PaperStudy(
        "embeddings",
        "Does propagation draw a user's items closer to the user than MF does?",
        "ml-100k",
        _graph_and_loss(),
        ("map",),
        published.NGCF_MODELS,
    ),
)

PAPERS = {
    "ncf": Paper("Neural Collaborative Filtering", 10, ("hr@10", "ndcg@10"), 99, "last", None, _NCF_STUDIES),
    "ngcf": Paper(
        "Neural Graph Collaborative Filtering",
        20,
        ("recall@20", "ndcg@20"),
        None,
        "random",
        0.2,
        _NGCF_STUDIES,
    ),
}
