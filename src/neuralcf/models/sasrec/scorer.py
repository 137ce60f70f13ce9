"""SASRec's scorer: a user is the sequence of their items. It needs PyTorch even to answer."""

from dataclasses import replace

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.models.network.fitted import EncodedQuery
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.models.sasrec.sequences import START, last_tokens
from neuralcf.models.sasrec.settings import SASRecSettings, with_defaults
from neuralcf.ranking.protocols import REMOVAL, Attribution


class SASRecScorer(NetworkScorer[SASRecSettings]):
    """Self-attention over a user's latest items, to predict the next.

    The score is the logit of a softmax over the catalogue, which is trained at every position of a sequence.

    Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.
    """

    name = "sasrec"
    Settings = SASRecSettings
    uses_time = True
    learner_path = "sasrec.learner.SASRecLearner"

    @classmethod
    def resolve_settings(cls, settings: SASRecSettings, data: Interactions) -> SASRecSettings:
        if data.time is None:
            raise NeuralCFError(
                f"sasrec needs times or an order. Name their column with {option('time_col')}, "
                f"and give {option('time_format', 'order')} if it holds positions and not dates."
            )
        return with_defaults(settings, data)

    def fold_in(self, query: Query) -> EncodedQuery:
        """Encode the query as any other, since new events are just part of the user's sequence."""
        return self.encode_query(query)

    def attribute(self, query: Query, item: int) -> Attribution:
        """Attribute a score by leaving out each item of the history in turn."""
        tokens, _ = last_tokens(query.history(self.data).likes, self.settings.history_length or 0)
        items = np.setdiff1d(tokens, START)
        ablated = replace(query.repeated(1 + len(items)), target=np.append(START, items))
        scores = self.score(self.encode_query(ablated), np.array([item]))[:, 0]
        return Attribution(items, scores[0] - scores[1:], REMOVAL)

    def load_state(self, state: Tensors, data: Interactions) -> None:
        require(data.time is not None, "events.time")
        require(None not in (self.settings.history_length, self.settings.dropout), "settings")
        super().load_state(state, data)
