"""How ConvNCF, CMN and LRML are trained. The first two start from the embeddings of a BPR-MF."""

from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.models.ncf.learners import NCFLearner
from neuralcf.models.ncf.mf import BPRScorer, BPRSettings
from neuralcf.models.ncf.pairwise import CMNSettings, ConvNCFSettings, LRMLSettings, R
from neuralcf.models.ncf.pairwise_networks import ConvNetwork, MemoryNetwork, RelationNetwork
from neuralcf.models.network.learner import Learner, Pretraining
from neuralcf.nn.network import Network
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.losses import hinge_loss
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step


class RerankerLearner(Learner[R, Network]):
    def pretraining(self, data: Interactions) -> Pretraining | None:
        settings = self.settings
        if not settings.pretrain:
            return None
        of_bpr = BPRScorer.resolve_settings(BPRSettings.make({"factors": settings.factors}), data)
        bpr = NCFLearner(BPRScorer(of_bpr))

        def join(completed: bool) -> None:
            for name in self.module.tables:
                self.module.get_parameter(name)[:, : settings.factors] = bpr.module.get_parameter(name)

        return Pretraining(
            {"mf": bpr}, join, settings if settings.starts_as_bpr else None, early_stopping=False
        )


class ConvNCFLearner(RerankerLearner[ConvNCFSettings]):
    def build(self, users: int, items: int) -> Network:
        return ConvNetwork(users, items, self.settings.factors, self.settings.channels, self.settings.init)


class CMNLearner(RerankerLearner[CMNSettings]):
    reads_log = True

    def build(self, users: int, items: int) -> Network:
        settings = self.settings
        return MemoryNetwork(
            users, items, settings.factors, settings.hops, settings.neighbours, settings.init
        )


class LRMLLearner(Learner[LRMLSettings, Network]):
    def build(self, users: int, items: int) -> Network:
        settings = self.settings
        return RelationNetwork(
            users, items, settings.factors, settings.memories, settings.equations == "code"
        )

    def make_step(self, settings: GradientSettings, run: Run) -> Step:
        return AutogradStep(self.module, settings, loss=hinge_loss(self.settings.margin))
