"""What each paper reports for each study, in our words, and whether our figures can be set beside its own."""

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


def comparability(figures_on: list[str], data: str, has_figures: bool, preset: str | None) -> str:
    """Say whether our figures can be compared with the paper's, which are for the sets `figures_on`."""
    if not figures_on:
        return "There are no published figures for this, so only the order of our runs can be compared."
    if not has_figures:
        return (
            f"Its figures are for the official splits of {', '.join(figures_on)}. "
            "Ours are for another split, "
            f"of {data}, so only the order of the runs can be compared."
        )
    if preset:
        return "The figures are comparable, except that the paper chose its epochs on the test rows."
    return "The data and the protocol are the paper's, but the recipes are ours, so the figures may differ."
