"""The models that multiply two embeddings and have no tower: MF, GMF, BPR-MF and HOP-Rec."""

from typing import Any, ClassVar, Literal

from neuralcf.core.own_code import OwnCode
from neuralcf.core.settings import Grid, Ranges, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.family import NGCF_GRID
from neuralcf.models.ncf.family import PAPER, PAPER_GRID, PAPER_TOWERS, NCFScorer, ProductSettings
from neuralcf.models.ncf.fitted import Architecture
from neuralcf.training.defaults import epochs_for
from neuralcf.training.settings import SOFTMAX, own_network, ranking_only


class MFSettings(ProductSettings):
    biases: bool = setting(
        False, "Whether to add a bias for each user, a bias for each item and a global bias."
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": PAPER | {"factors": 8}}
    grids: ClassVar[dict[str, Grid]] = {"paper": PAPER_GRID | {"factors": tuple(PAPER_TOWERS)}}
    ranges: ClassVar[Ranges] = {"layer_learning_rate": None}

    @property
    def cosine(self) -> bool:
        """Whether the embeddings are normalised, so that the score is their cosine."""
        return self.loss in SOFTMAX and not self.biases

    def lacks_vectors(self) -> str | None:
        return "biases are added to them" if self.biases else None


class MFScorer(NCFScorer[MFSettings]):
    """Matrix factorisation: a plain dot product.

    s = p_u . q_i, with biases if they are asked for. Under the softmax and bsl losses it is a cosine, in
    training and in ranking.

    Koren et al., "Matrix Factorization Techniques for Recommender Systems", IEEE Computer 2009.
    """

    name = "mf"
    Settings = MFSettings
    scores_per_sample = 20
    decay = 3.0

    @classmethod
    def resolve_settings(cls, settings: MFSettings, data: Interactions) -> MFSettings:
        return super().resolve_settings(
            settings.filled(temperature=0.12) if settings.cosine else settings, data
        )

    @property
    def architecture(self) -> Architecture:
        settings = self.settings
        return Architecture(
            settings.factors or 0, weighted=False, biases=settings.biases, cosine=settings.cosine
        )


class GMFSettings(ProductSettings):
    network: OwnCode | None = own_network()

    of_network = ("factors",)
    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": PAPER | {"factors": 8}}
    grids: ClassVar[dict[str, Grid]] = {"paper": PAPER_GRID | {"factors": tuple(PAPER_TOWERS)}}


class GMFScorer(NCFScorer[ProductSettings]):
    """Generalised matrix factorisation: a dot product with learned weights.

    s = h . (p_u * q_i) + b. With h fixed at 1, this would be plain matrix factorisation.

    He et al., "Neural Collaborative Filtering", WWW 2017.
    """

    name = "gmf"
    Settings = GMFSettings
    scores_per_sample = 20

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.settings.factors or 0)


class BPRSettings(ProductSettings):
    task: Literal["ranking"] = ranking_only()
    loss: Literal["bpr"] = setting(
        "bpr", "The loss, which is always bpr. For other losses, use the model mf."
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": PAPER
        | {"factors": 64, "loss": "bpr", "negatives": 1, "batch_size": 1024, "l2": 1e-5, "epochs": 400}
    }
    grids: ClassVar[dict[str, Grid]] = {"paper": NGCF_GRID}
    ranges: ClassVar[Ranges] = {"layer_learning_rate": None}

    def unused(self) -> dict[str, str]:
        idle = dict.fromkeys(("init", "layer_learning_rate"), "this model has only embeddings")
        return super().unused() | idle


class BPRScorer(NCFScorer[BPRSettings]):
    """Matrix factorisation under the pairwise loss.

    s = p_u . q_i, trained so that a positive outscores a sampled negative.

    Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009.

    Unlike the paper's, it trains in batches with several negatives for each positive, and has no item bias.
    The preset is the MF baseline of the NGCF paper, with the optimiser and negatives of the NCF code.
    """

    name = "bpr"
    Settings = BPRSettings
    scores_per_sample = 20
    decay = 2.0

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.settings.factors or 0, weighted=False)


class HOPRecSettings(BPRSettings):
    hops: int = setting(
        2,
        "The number of items that each random walk visits. All of them become positives.",
        ge=1,
        le=16,
        search=one_of(1, 2, 3),
    )
    margin: float = setting(
        8.0,
        "The margin. The k-th item of a walk is no longer trained against a negative that it outscores by "
        "margin / k.",
        gt=0,
        search=one_of(1, 2, 4, 8),
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": BPRSettings.presets["paper"]
        | {"hops": 3, "margin": 1.0, "negatives": 5, "sampler": "random", "schedule": "linear", "l2": 0.0025}
        | {"optimizer": "sgd", "learning_rate": 0.025 * 3 * 1024, "epochs": 100}  # 0.025 for each positive
    }
    grids: ClassVar[dict[str, Grid]] = {
        "paper": {
            ("hops", "learning_rate"): [
                (hops, round(rate * hops * 1024, 2))
                for hops in (1, 2, 3)
                for rate in (0.01, 0.015, 0.02, 0.025)
            ]
        }
    }


class HOPRecScorer(BPRScorer):
    """Factorisation that also learns from random walks.

    The k-th item of a walk from a user is a positive of weight 1/k.

    Yang et al., "HOP-Rec: High-Order Proximity for Implicit Recommendation", RecSys 2018.

    That item counts until it leads by `margin` / k. Steps are uniform, as in the authors' code, and one
    penalty serves users and items. On a large catalogue most negatives are already beyond the margin, and
    `sampler=hard` does better. The preset follows the authors' code, with the paper's length of walk.
    """

    name = "hoprec"
    Settings = HOPRecSettings
    learner_path = "ncf.learners.HOPRecLearner"
    decay = 1.2

    @classmethod
    def resolve_settings(cls, settings: BPRSettings, data: Interactions) -> BPRSettings:
        negatives = None if settings.mined else 4
        settings = settings.filled(factors=64, negatives=negatives, epochs=epochs_for(data, 1e7))
        return super().resolve_settings(settings, data)
