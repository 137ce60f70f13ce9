"""SASRec's scorer: a user is the sequence of their items, so every query is encoded anew."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.models.network.gradient import GradientScorer
from neuralcf.models.network.replay import Replay
from neuralcf.models.network.scorer import EncodedQuery
from neuralcf.models.sasrec.network import START, SASRecNetwork
from neuralcf.models.sasrec.packing import PackedSequences
from neuralcf.models.sasrec.sequences import last_tokens
from neuralcf.models.sasrec.settings import SASRecSettings, with_defaults
from neuralcf.models.sasrec.step import NextItemStep
from neuralcf.nn.network import Network
from neuralcf.ranking.protocols import REMOVAL, Attribution
from neuralcf.training.batches import Examples
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step

_BLOCK_ROWS = 4096
_BLOCK_TOKENS = {"cpu": 4096, "cuda": 2**17}
_ACTIVATIONS_PER_FACTOR = 24  # what a block keeps of a token for the backward pass, with its gradients


class SASRecScorer(GradientScorer[SASRecSettings]):
    """Self-attention over a user's latest items, to predict the next.

    The score is the logit of a softmax over the catalogue, which is trained at every position of a sequence.

    Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.
    """

    name = "sasrec"
    Settings = SASRecSettings
    uses_time = True
    learns_users = False
    network: SASRecNetwork

    @classmethod
    def resolve_settings(cls, settings: SASRecSettings, data: Interactions) -> SASRecSettings:
        if data.time is None:
            raise NeuralCFError(
                f"sasrec needs times or an order. Name their column with {option('time_col')}, "
                f"and give {option('time_format', 'order')} if it holds positions and not dates."
            )
        return with_defaults(settings, data)

    # Fitting

    def build_network(self, users: int, items: int) -> SASRecNetwork:
        options = {"factors", "depth", "heads", "history_length", "dropout", "recency_bias"}
        return SASRecNetwork(items, **self.settings.model_dump(include=options))

    def make_step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        assert isinstance(network, SASRecNetwork)
        return NextItemStep(network, self.settings)

    def make_examples(self, data: Interactions, settings: GradientSettings, device: torch.device) -> Examples:
        return PackedSequences(data, self.settings)

    def make_replay(self, examples: Examples, learned: Interactions, is_new_event: np.ndarray) -> Replay:
        assert isinstance(examples, PackedSequences)
        return examples.replay(is_new_event)

    def working_floats(self, network: Network, data: Interactions) -> int:
        settings = self.settings
        per_token = (
            _ACTIVATIONS_PER_FACTOR * settings.factors * settings.depth
            + 2 * settings.heads * (settings.history_length or 0)
            + 2 * min(settings.negatives or 0, len(data.items))
        )
        return per_token * min(settings.batch_size or 0, len(data))

    # Scoring

    def _tokens(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        return last_tokens(query.history(self.data).likes, len(self.network.positions))

    @torch.no_grad()
    def encode_query(self, query: Query) -> EncodedQuery:
        """Encode each row's sequence. Rows that ask about the same events of the log are encoded once."""
        distinct, copies = query, None
        if query.new_events is None and query.target is None and len(query) > 1:
            likes = query.history(self.data).likes
            ends = np.where(likes.lengths > 0, likes.stop, 0)
            _, rows, copies = np.unique(ends, return_index=True, return_inverse=True)
            distinct = query[rows]
        embeddings = self.item_embeddings.new_empty(len(distinct), self.settings.factors)
        for start in range(0, len(distinct), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            embeddings[block] = self._encode_rows(distinct[block])
        return EncodedQuery(query, embeddings if copies is None else embeddings[copies])

    def _encode_rows(self, query: Query) -> Tensor:
        """Encode rows in groups of about one length, the longest first, so that little is padding."""
        tokens, lengths = self._tokens(query)
        device, waiting = self.item_embeddings.device, np.argsort(-lengths, kind="stable")
        embeddings = self.item_embeddings.new_empty(len(query), self.settings.factors)
        while len(waiting):
            width = int(lengths[waiting[0]])
            rows, waiting = np.split(waiting, [_BLOCK_TOKENS.get(device.type, _BLOCK_ROWS) // width])
            group = torch.as_tensor(tokens[rows, -width:], device=device)
            # Each token of padding is a sequence of its own, which no other token sees.
            positions = (np.arange(-width, 0) + lengths[rows, None]).clip(0)
            embeddings[rows] = self.network.encode(
                group, self.item_embeddings[group], torch.as_tensor(positions, device=device), last_only=True
            )[:, 0]
        return embeddings

    def fold_in(self, query: Query) -> EncodedQuery:
        """Just encode the query, as a fresh history goes on from the user's sequence."""
        return self.encode_query(query)

    def attribute(self, query: Query, item: int) -> Attribution:
        """Leave out in turn each item that the network reads."""
        tokens, _ = self._tokens(query)
        items = np.setdiff1d(tokens, START)
        ablated = replace(query.repeated(1 + len(items)), target=np.append(START, items))
        scores = self.score(self.encode_query(ablated), np.array([item]))[:, 0]
        return Attribution(items, scores[0] - scores[1:], REMOVAL)

    def load_state(self, state: Tensors, data: Interactions) -> None:
        require(data.time is not None, "events.time")
        require(None not in (self.settings.history_length, self.settings.dropout), "settings")
        super().load_state(state, data)
