"""The published findings of each study, in our words, and the published figures for its runs.

Each pair of figures is HR@10 and NDCG@10 for the NCF paper, and recall@20 and NDCG@20 for the NGCF paper.
"""

from typing import NamedTuple

FINDINGS = {
    "ncf": {
        "factors": "NeuMF ahead of GMF, MLP, eALS and BPR at every size and every k.",
        "pretraining": "pre-training 1% to 2% better, but a little worse at 8 factors on MovieLens.",
        "epochs": "most of the gain in ten epochs, and NeuMF's loss lowest, then MLP's, then GMF's.",
        "negatives": "3 to 6 negatives best, and the log loss then ahead of BPR.",
        "depth": "each further layer better, and MLP-0 no better than popularity.",
        "activations": "ReLU a little better than tanh, and both better than the sigmoid.",
        "loss": "the log loss apt for implicit feedback, by argument: it does not try the squared loss.",
        "embeddings": "shared embeddings limiting, by argument: it does not try them.",
        "interactions": "the product a little ahead of concatenation. It does not try the outer product.",
    },
    "ngcf": {
        "main": "NGCF ahead of all the others on each of its three data sets.",
        "sparsity": "the largest gain for the least active users.",
        "depth": "gains up to three layers, and little or none from a fourth.",
        "layer-types": "its own layer a little ahead of the other three.",
        "combinations": "concatenation simple and effective. It names the other ways, and does not try them.",
        "dropout": "node dropout better than message dropout in most cases.",
        "epochs": "NGCF converging in fewer epochs than MF, with few more parameters.",
        "embeddings": "a user's items closer together under NGCF, in a picture.",
    },
}


class PublishedFigure(NamedTuple):
    """A run's two published metrics, and who published them."""

    values: tuple[float, float]
    source: str


Published = dict[str, dict[str, PublishedFigure]]
"""Figures by data set, and then by a run's label."""
_Rows = dict[str, tuple[tuple[float, float], ...]]

_NCF_SOURCE = "He et al. 2017, as quoted by others"
_RERUN_SOURCE = "Ferrari Dacrema et al. 2021"
_NGCF_SOURCE = "Wang et al. 2019 (revised), as quoted by others"
_NCF_SETS = ("ml-1m-ncf", "pinterest")
_NGCF_SETS = ("gowalla", "yelp2018", "amazon-book")


def _table(sets: tuple[str, ...], *parts: tuple[str, _Rows]) -> Published:
    """Regroup each source's rows by data set. A row has a pair for each of `sets`, or for the first few."""
    table: Published = {name: {} for name in sets}
    for source, rows in parts:
        for label, pairs in rows.items():
            for name, pair in zip(sets, pairs, strict=False):
                table[name][label] = PublishedFigure(pair, source)
    return table


_POPULAR: _Rows = {"popular": ((0.4533, 0.2542), (0.2740, 0.1409))}
_FROM_SCRATCH: _Rows = {
    "neumf factors=8": ((0.688, 0.410), (0.869, 0.546)),
    "neumf factors=16": ((0.696, 0.420), (0.871, 0.547)),
    "neumf factors=32": ((0.701, 0.425), (0.870, 0.549)),
    "neumf factors=64": ((0.705, 0.426), (0.872, 0.551)),
}
_PRETRAINED: _Rows = {
    "pre-trained factors=8": ((0.684, 0.403), (0.878, 0.555)),
    "pre-trained factors=16": ((0.707, 0.426), (0.880, 0.558)),
    "pre-trained factors=32": ((0.726, 0.445), (0.879, 0.555)),
    "pre-trained factors=64": ((0.730, 0.447), (0.877, 0.552)),
}
_AS_CODED: _Rows = {f"as coded factors={n}": _PRETRAINED[f"pre-trained factors={n}"] for n in (8, 16)}
_MLP_2: _Rows = {
    "mlp factors=8": ((0.655, 0.383), (0.855, 0.534)),
    "mlp factors=16": ((0.674, 0.402),),
    "mlp factors=32": ((0.687, 0.410),),
    "mlp factors=64": ((0.696, 0.417),),
}
_TOWERS: _Rows = {
    "MLP-0": ((0.452, 0.253), (0.275, 0.141)),
    "MLP-1": ((0.628, 0.359), (0.848, 0.526)),
    "MLP-2": ((0.655, 0.383), (0.855, 0.534)),
    "MLP-3": ((0.671, 0.399), (0.859, 0.536)),
    "MLP-4": ((0.678, 0.406), (0.862, 0.539)),
}
_ITEMKNN: _Rows = {"itemknn": ((0.6694, 0.3979), (0.8762, 0.5628))}

NCF_FACTORS = _table(_NCF_SETS, (_NCF_SOURCE, _FROM_SCRATCH | _MLP_2), (_RERUN_SOURCE, _POPULAR | _ITEMKNN))
NCF_PRETRAINING = _table(
    _NCF_SETS, (_NCF_SOURCE, _FROM_SCRATCH | _PRETRAINED | _AS_CODED), (_RERUN_SOURCE, _POPULAR)
)
NCF_NEGATIVES = _table(
    _NCF_SETS,
    (_NCF_SOURCE, {"neumf negatives=4": _FROM_SCRATCH["neumf factors=16"]}),
    (_RERUN_SOURCE, _POPULAR),
)
NCF_DEPTH = _table(_NCF_SETS, (_NCF_SOURCE, _TOWERS), (_RERUN_SOURCE, _POPULAR))
NCF_EPOCHS = _table(
    _NCF_SETS,
    (_NCF_SOURCE, {"neumf": _FROM_SCRATCH["neumf factors=8"], "mlp": _TOWERS["MLP-2"]}),
    (_RERUN_SOURCE, _POPULAR),
)

_DEPTHS: _Rows = {
    "NGCF-1": ((0.1556, 0.1315), (0.0543, 0.0442), (0.0313, 0.0241)),
    "NGCF-2": ((0.1547, 0.1307), (0.0566, 0.0465), (0.0330, 0.0254)),
    "NGCF-3": ((0.1569, 0.1327), (0.0579, 0.0477), (0.0337, 0.0261)),
    "NGCF-4": ((0.1570, 0.1327), (0.0566, 0.0461), (0.0344, 0.0263)),
}
_MODELS: _Rows = {
    "bpr": ((0.1291, 0.1109), (0.0433, 0.0354), (0.0250, 0.0196)),
    "neumf": ((0.1399, 0.1212), (0.0451, 0.0363), (0.0258, 0.0200)),
    "cmn": ((0.1405, 0.1221), (0.0457, 0.0369), (0.0267, 0.0218)),
    "hoprec": ((0.1399, 0.1214), (0.0517, 0.0428), (0.0309, 0.0232)),
    "gcmc": ((0.1395, 0.1204), (0.0462, 0.0379), (0.0288, 0.0224)),
    "pinsage": ((0.1380, 0.1196), (0.0471, 0.0393), (0.0282, 0.0219)),
    "ngcf": _DEPTHS["NGCF-3"],
}
_LAYER_TYPES: _Rows = {
    "ngcf layer_type=ngcf": _DEPTHS["NGCF-1"],
    "ngcf layer_type=svdpp": ((0.1517, 0.1265), (0.0504, 0.0414), (0.0297, 0.0232)),
    "ngcf layer_type=gcmc": ((0.1523, 0.1307), (0.0518, 0.0420), (0.0305, 0.0234)),
    "ngcf layer_type=pinsage": ((0.1534, 0.1308), (0.0516, 0.0420), (0.0293, 0.0231)),
}

NGCF_MODELS = _table(_NGCF_SETS, (_NGCF_SOURCE, _MODELS))
NGCF_DEPTH = _table(_NGCF_SETS, (_NGCF_SOURCE, _DEPTHS))
NGCF_LAYER_TYPES = _table(_NGCF_SETS, (_NGCF_SOURCE, _LAYER_TYPES))
NGCF_COMBINATIONS = _table(_NGCF_SETS, (_NGCF_SOURCE, {"ngcf combine=concat": _DEPTHS["NGCF-3"]}))


def comparability(
    figures_on: list[str],
    data: str,
    has_figures: bool,
    preset: str | None,
    changes: str,
    own_recipes: list[str],
) -> str:
    """Say whether our figures can be compared with the paper's.

    Args:
        figures_on: The data sets for which the paper has figures.
        data: The name of the log that the study ran on.
        has_figures: Whether that log is one of those sets, with its official split.
        preset: The preset that the runs started from, if any.
        changes: The settings that the user changed in the study's runs, as `name=value`. It may be empty.
        own_recipes: The models that have a published figure, but no preset for the paper's recipe.
    """
    if not figures_on:
        return "There are no published figures for this, so only the order of our runs can be compared."
    if not has_figures:
        return (
            f"Its figures are for the official splits of {', '.join(figures_on)}. "
            f"Ours are for another split, of {data}, so only the order of the runs can be compared."
        )
    if changes:
        return f"Not comparable with the paper's figures: the recipes were changed by {changes}."
    if not preset:
        return (
            "The data and the protocol are the paper's, but the recipes are ours, so the figures may differ."
        )
    others = f" Those of {', '.join(own_recipes)} are not, as their recipes are ours." if own_recipes else ""
    return f"The figures are comparable, except that the paper chose its epochs on the test rows.{others}"
